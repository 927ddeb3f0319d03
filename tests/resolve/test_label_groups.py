"""Groups that a cluster's labels choose, and the variants that they make."""

import json

import pytest

from gitopsmith import pipeline
from gitopsmith.analysis.data import deployment_data
from gitopsmith.problems.problem import Problems
from gitopsmith.system.source import Memory
from support.labelled import FILES, GROUPS, labelled_estate
from support.specs import complaints, errors, resolved

ESTATE = """
groups:
  pi: {selector: {matchLabels: {hardware: pi}}, shared: {memory: 256Mi}}
  nuc: {selector: {matchLabels: {hardware: nuc}}}
  early: {selector: {matchLabels: {wave: "1"}}}
  mesh: {selector: {matchLabels: {mesh: "true"}}}
shared: {memory: 1Gi, limit: << shared.memory >>}
clusters:
  shops: {selector: {matchLabels: {kind: shop}}}
"""


def by_variant(services, service="app", key="values", estate=ESTATE):
    rows = resolved(f"{estate}services: {services}")
    return {name: row[service].get(key) for name, row in rows.items() if service in row}


def test_the_narrower_layer_wins():
    overrides = {layer: {"values": {"by": layer}} for layer in ("early+pi", "early", "pi", "shops")}
    winners = by_variant({"app": {"overrides": overrides}})
    assert {name: values["by"] for name, values in winners.items()} == {
        "shops": "shops",
        "shops+pi": "pi",
        "shops+early": "early",
        "shops+pi+early": "early+pi",
    }


def test_on_a_named_entry_they_are_ordinary_groups():
    services = "{app: {overrides: {pi: {values: {a: 1, b: 1}}, lab: {values: {b: 2}}}}}"
    assert by_variant(services, estate=f"{ESTATE}  lab: {{groups: [pi]}}\n")["lab"] == {
        "a": 1,
        "b": 2,
    }


def test_a_service_varies_only_by_the_groups_that_change_it():
    services = "{app: {values: {m: << shared.limit >>}}, idle: , proxy: {only: [mesh]}}"
    assert by_variant(services) == {"shops": {"m": "1Gi"}, "shops+pi": {"m": "256Mi"}}
    assert list(by_variant(services, "idle")) == ["shops"]
    assert list(by_variant(services, "proxy")) == ["shops+mesh"]


def test_a_value_that_another_service_looked_up_first_still_counts():
    services = "{first: {values: {m: << shared.limit >>}}, app: {values: {m: << shared.limit >>}}}"
    assert by_variant(services)["shops+pi"] == {"m": "256Mi"}


def test_no_variant_is_made_for_labels_that_cannot_be():
    services = "{app: {overrides: {pi: {values: {a: 1}}, nuc: {values: {a: 2}}}}}"
    assert list(by_variant(services)) == ["shops", "shops+pi", "shops+nuc"]


def test_a_value_may_be_defined_only_in_groups_that_hold_every_cluster_between_them():
    estate = """
groups:
  one: {selector: {matchLabels: {wave: "1"}}, shared: {day: mon}}
  two: {selector: {matchLabels: {wave: "2"}}, shared: {day: tue}}
clusters:
  shops: {selector: {matchExpressions: [{key: wave, operator: In, values: ["1", "2"]}]}}
"""
    days = by_variant("{app: {values: {day: << shared.day >>}}}", estate=estate)
    assert days == {"shops+one": {"day": "mon"}, "shops+two": {"day": "tue"}}


def test_instances_may_be_tied_to_a_label_and_get_their_values_by_another():
    services = (
        "{app: {only: [mesh], forEach: {a: << shared.memory >>}, values: {m: << each.value >>}}}"
    )
    assert by_variant(services, "app-a") == {
        "shops+mesh": {"m": "1Gi"},
        "shops+pi+mesh": {"m": "256Mi"},
    }


def test_a_dependency_is_on_every_cluster_of_its_dependant_or_optional():
    services = "{proxy: {only: [mesh]}, app: {only: [mesh+pi], dependsOn: [proxy]}}"
    assert by_variant(services, key="dependsOn") == {"shops+pi+mesh": ["proxy"]}
    services = "{proxy: {only: [mesh]}, app: {dependsOn: [{name: proxy, optional: true}]}}"
    assert by_variant(services, key="dependsOn") == {"shops": ["proxy"]}


def test_a_namespace_gets_the_labels_of_just_the_services_that_are_there():
    services = "{proxy: {only: [mesh], namespaceLabels: {a: x}}, app: {namespaceLabels: {b: x}}}"
    assert by_variant(services, key="namespaceLabels") == {
        "shops": {"b": "x"},
        "shops+mesh": {"a": "x", "b": "x"},
    }


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("services: {app: {overrides: {pi: {namespace: a}}}}", "`namespace` cannot depend on"),
        ("services: {app: {overrides: {pi: {names: {chart: a}}}}}", "`names` cannot depend on"),
        ("services: {app: {release: 'r<< shared.limit | lower >>'}}", "`release` cannot depend on"),
        (
            "services: {app: {forEach: ['<< shared.memory | lower >>']}}",
            "the instance app-1gi cannot depend on a label",
        ),
        (
            "services: {proxy: {only: [mesh]}, app: {dependsOn: [proxy]}}",
            "proxy is not on every cluster that this service is on",
        ),
        (
            "services: {a: {only: [pi], release: r}, b: {only: [nuc], release: r}}",
            "the release r in the namespace p is taken by a",
        ),
        ("  tills: {selector: {}, groups: [pi]}", "a selector entry cannot list pi"),
        ("stages: [shops, early]", "the stage early is skipped"),
    ],
)
def test_a_mistake_is_located(more, message):
    said = errors(f"{ESTATE}{more}\n")
    assert said.startswith("gitopsmith.yaml:")
    assert message in said


def test_a_group_that_no_labels_can_match_is_refused():
    terms = "{matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}"
    said = errors(f"groups: {{g: {{selector: {terms}}}}}")
    assert said.startswith("gitopsmith.yaml:1:14: error: no labels can match the selector of g")


def test_past_the_limit_of_variants_the_groups_are_named():
    def spec(count):
        groups = {f"g{at}": {"selector": {"matchLabels": {f"l{at}": "x"}}} for at in range(count)}
        services = {"app": {"overrides": {name: {"values": {name: 1}} for name in groups}}}
        return f"groups: {groups}\nclusters: {{all: {{selector: {{}}}}}}\nservices: {services}"

    assert len(resolved(spec(8))) == 256
    assert "g7 and g8 make more than 256 variants on all" in errors(spec(9))


CROSSING = """
clusters:%s
  meshed: {selector: {matchLabels: {mesh: "true"}}}
  logged: {selector: {matchLabels: {logs: "true"}}%s}
services: {proxy: {only: [meshed]}, logs: {%s}}
"""


def test_crossing_selectors_are_refused_where_a_cluster_would_lose_a_service():
    said = errors(CROSSING % ("", "", "only: [logged]"))
    assert "matches both meshed and logged would belong to meshed alone, and lose logs" in said
    assert "yieldsTo: [meshed]" in said


@pytest.mark.parametrize(
    "parts",
    [
        ("", ", yieldsTo: [meshed]", "only: [logged]"),
        ("", "", ""),
        ('\n  both: {selector: {matchLabels: {mesh: "true", logs: "true"}}}', "", "only: [logged]"),
    ],
)
def test_crossing_selectors_pass_if_meant_or_harmless(parts):
    assert complaints(CROSSING % parts) == ""


def estate_of(spec):
    files = FILES | {"gitopsmith.yaml": json.dumps(spec)}
    source = Memory({name: text.encode() for name, text in files.items()})
    return pipeline.resolve(source, "gitopsmith.yaml", Problems())


def gets(deployments):
    """What some deployments hold. One waits for an optional service only where that is too."""
    data = {name: deployment_data(deployment) for name, deployment in deployments.items()}
    for held in data.values():
        held["dependsOn"] = [name for name in held["dependsOn"] if name in data]
    return data


@pytest.mark.parametrize("seed", range(60))
def test_each_cluster_gets_what_its_written_out_twin_gets(seed):
    given = labelled_estate(seed, clusters=20)
    estate, twin = estate_of(given.spec), estate_of(given.twin)
    for form in (estate, estate.joined(), estate.split_by(list(GROUPS))):
        for name, labels in given.clusters.items():
            entry = form.spec.entries.get(name) or form.spec.entries[labels["kind"] + "s"]
            variant = entry.variant([group for group in GROUPS if GROUPS[group][1](labels)])
            assert gets(form.on(variant)) == gets(twin.clusters[name])
