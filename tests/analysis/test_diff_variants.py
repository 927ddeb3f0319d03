"""diff with groups by label, instances, byChartVersion and holds."""

import json
import random
import re
from copy import deepcopy

import pytest

from gitopsmith import pipeline
from gitopsmith.analysis.compare.differences import Diff, possible_differences
from gitopsmith.analysis.compare.fields import Comparer
from gitopsmith.analysis.compare.focus import EVERYTHING
from gitopsmith.problems.problem import Problems
from gitopsmith.system.source import Memory
from support import edit, run
from support.labelled import FILES, GROUPS, labelled_estate
from support.preview import commit, data, refusal, spec, text

ENGINES = ["fleet", "argocd"]
SHOPS = """
    groups:
      pi: {selector: {matchLabels: {hardware: pi}}}
      early: {selector: {matchLabels: {wave: "1"}}}
      with-dns: {selector: {matchLabels: {dns: "true"}}}
    clusters:
      lab:
      shops: {selector: {matchLabels: {kind: shop}}}
    stages: [lab, early, shops]
    services:
      dns: {only: [with-dns]}
      till:
        values: {all: 1, memory: 512}
        overrides:
          pi: {values: {memory: 256}}
          early: {values: {tag: two}}
"""


@pytest.fixture
def shops(tmp_path):
    return commit(spec(tmp_path, SHOPS))


def change(root, old, new):
    path = root / "gitopsmith.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return root


def headings(root, *args):
    return re.findall(
        r"(?m)^(?:added|changed|REMOVED|RENAMED|CHANGED) .*", text(root, "diff", *args)
    )


def test_a_change_is_listed_once_where_the_variants_agree(shops):
    change(shops, "all: 1, memory: 512", "all: 2, memory: 500")
    change(shops, "tag: two", "tag: three")
    assert text(shops, "diff").split("\n\n")[:3] == [
        "changed till on lab and shops (shops is a selector, for many clusters)\n"
        "  values.all: 1 -> 2",
        "changed till on lab and shops (not in pi)\n  values.memory: 512 -> 500",
        'changed till on shops+early\n  values.tag: "two" -> "three"',
    ]


def test_json_and_markdown_join_variants_too(shops):
    change(shops, "memory: 512", "memory: 500")
    lab, in_shops = data(shops, "diff")
    assert in_shops == lab | {"cluster": "shops", "notIn": ["pi"]}
    markdown = text(shops, "diff", "--format", "markdown")
    assert "**changed** `till` on `lab and shops (not in pi)`" in markdown
    assert "2 changed, 0 removed, on 1 cluster and clusters of shops." in markdown


@pytest.mark.parametrize("engine", ENGINES)
def test_a_new_selector_moves_clusters_between_variants(shops, engine):
    change(shops, "hardware: pi", "hardware: pi5")
    assert text(shops, "diff", "--engine", engine).split("\n\n")[:3] == [
        'changed the project\n  groups.pi.selector: "hardware=pi" -> "hardware=pi5"',
        "changed till on shops (formerly in pi)\n  values.memory: 256 -> 512",
        "changed till on shops+pi\n  values.memory: 512 -> 256",
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_selector_that_can_take_a_service_away_uninstalls_as_generate_says(tmp_path, engine):
    run("generate", "-f", spec(tmp_path, SHOPS), "--engine", engine)
    change(commit(tmp_path), 'dns: "true"', 'dns: "true", tier: big')
    shown = text(tmp_path, "diff", "--engine", engine)
    assert shown.startswith("REMOVED dns on shops (no longer in with-dns)\n")
    [removal] = data(tmp_path, "diff", "--engine", engine)[1]["uninstalls"]
    assert f"UNINSTALLS:\n- {removal}\n" in shown
    assert removal in run("generate", "-f", tmp_path, "--engine", engine, code=1).stderr


def test_a_wider_selector_only_adds(shops):
    wider = "{matchExpressions: [{key: dns, operator: Exists}]}"
    change(shops, '{matchLabels: {dns: "true"}}', wider)
    assert headings(shops) == [
        "added dns on shops+with-dns (newly in with-dns)",
        "changed the project",
    ]


def test_a_renamed_group_changes_no_deployment(shops):
    change(change(shops, "with-dns", "dns-on"), " pi: {", " small: {")
    [project] = data(shops, "diff")
    assert {field["key"] for field in project["fields"]} == {
        f"groups.{name}.selector" for name in ("with-dns", "dns-on", "pi", "small")
    }
    assert "uninstalls" not in project


def test_a_group_that_goes_gives_its_clusters_the_plain_variant(shops):
    change(shops, "  pi: {selector: {matchLabels: {hardware: pi}}}\n", "")
    change(shops, "      pi: {values: {memory: 256}}\n", "")
    assert "changed till on shops+pi\n  values.memory: 256 -> 512" in text(shops, "diff")


@pytest.mark.parametrize(
    ("cluster", "wanted"),
    [
        ("lab", []),
        ("shops", ["changed till on shops+early", "changed till on shops+pi"]),
        ("shops+pi", ["changed till on shops+pi (not in early)"]),
        ("early", ["changed till on shops+early", "changed till on shops+pi+early"]),
    ],
)
def test_cluster_takes_an_entry_a_variant_or_a_stage(shops, cluster, wanted):
    change(change(shops, "memory: 256", "memory: 128"), "tag: two", "tag: three")
    assert headings(shops, "--cluster", cluster) == wanted


def test_an_unknown_cluster_is_refused_and_one_that_is_gone_is_not(shops):
    assert "did you mean shops?" in refusal(shops, "diff", "--cluster", "shosp")
    change(change(shops, "  lab:\n", ""), "[lab, ", "[")
    assert headings(shops, "--cluster", "lab")[0] == "REMOVED till on lab"


def test_a_new_instance_is_shown_with_its_values(tmp_path):
    body = "services: {app: {forEach: {%s}, values: {size: << each.value.size >>, password: %s}}}"
    commit(spec(tmp_path, body % ("a: {size: 1}", "x7Kq9mPz2LwV")))
    shown = text(spec(tmp_path, body % ("a: {size: 1}, b: {size: 2}", "x7Kq9mPz2LwV")), "diff")
    assert shown.split("\n")[:4] == [
        "added app-b on a",
        "+ app 1.0.0, in p",
        "+ values.size: 2",
        '+ values.password: "(hidden)"',
    ]


def test_what_a_chart_version_brings_shows_as_values(tmp_path):
    body = """
        services:
          app:
            chart: {version: %s}
            values: {logs: 1}
            byChartVersion: {">=2": {values: {logs: !unset , log: 1}}}
    """
    [app] = data(spec(commit(spec(tmp_path, body % "1.0.0")), body % "2.0.0"), "diff")
    assert {field["key"] for field in app["fields"]} == {
        "chart.version",
        "values.logs",
        "values.log",
    }


def test_a_hold_shows_and_is_no_upgrade(tmp_path):
    run("generate", "-f", spec(tmp_path, SHOPS))
    change(commit(tmp_path), "early: {values", "early: {hold: INC-1, values")
    assert run("diff", "-f", tmp_path).output == (
        'changed only the hold of till on shops+early\n  hold: null -> "INC-1"\n\n'
        "No deployment changes against HEAD. 1 hold changes, which upgrades nothing.\n"
    )


def test_manifests_are_compared_for_each_variant(tmp_path):
    body = SHOPS + "    defaults: {manifests: m.yaml, chart: null}"
    body = re.sub(r"(?s)    services:.*(?=    defaults)", "    services: {app: }\n", body)
    body = (
        body.replace("hardware: pi}}", "hardware: pi}}, shared: {size: 1}")
        + "\n    shared: {size: 9}"
    )
    commit(spec(tmp_path, body, {"m.yaml": FILES["objects/size.yaml"]}))
    edit(tmp_path / "gitopsmith.yaml", "size: 1", "size: 2")
    assert text(tmp_path, "diff", "--manifests").startswith(
        'changed app on shops+pi\n  manifests["ConfigMap/app-size"].data.size: "is 1" -> "is 2"\n'
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("edited", [("memory: 256", "memory: 1"), ("[with-dns]", "[pi]")])
def test_leaving_out_the_same_services_changes_no_answer(tmp_path, monkeypatch, engine, edited):
    body = (
        SHOPS
        + """
      screen: {values: {memory: << services.dns.release | default("none") >>}}
      other: {overrides: {pi: {values: {v: 1}}}}
    """
    )
    run("generate", "-f", spec(tmp_path, body), "--engine", engine)
    change(commit(tmp_path), *edited)
    quick = run("diff", "-f", tmp_path, "--engine", engine).output
    monkeypatch.setattr("gitopsmith.analysis.compare.sides.may_differ", lambda old, new: None)
    assert quick == run("diff", "-f", tmp_path, "--engine", engine).output
    assert "on shops+pi" in quick


def resolved(document):
    files = FILES | {"gitopsmith.yaml": json.dumps(document)}
    source = Memory({name: content.encode() for name, content in files.items()})
    return pipeline.resolve(source, "gitopsmith.yaml", Problems())


@pytest.mark.parametrize("seed", range(12))
def test_each_real_cluster_is_told_just_what_changes_on_it(seed):
    """The new spec has other selectors under the same names, or is another spec altogether."""
    choose = random.Random(seed)
    estate = labelled_estate(seed, clusters=25)
    document = deepcopy(estate.spec if seed % 3 else labelled_estate(seed + 100).spec)
    for name in choose.sample(list(document["groups"]), 2):
        document["groups"][name]["selector"] = {"matchLabels": {"hardware": "nuc"}}
        if choose.random() < 0.5:
            document["groups"][name]["selector"] = GROUPS["mesh"][0]
    old, new = resolved(estate.spec), resolved(document)
    changes = [it for it in possible_differences(old, new, EVERYTHING) if it.matters]
    rows = Diff(old, new, changes).as_data()
    comparer = Comparer(old, new)
    compared = 0
    for labels in estate.clusters.values():
        entry = labels["kind"] + "s"
        was, now = (side.spec.entries[entry].variant_for(labels) for side in (old, new))
        before, after = old.on(was), new.on(now)
        for service in before | after:
            told = [
                row
                for row in rows
                if row["service"] == service and holds(row, entry, was, now, new.spec.groups)
            ]
            if service in before and service in after:
                fields = comparer.fields(before[service], after[service])
                wanted = [field.as_data() for field in fields]
                assert all(row["fields"] == wanted for row in told)
                assert bool(told) == bool(wanted)
            else:
                assert {row["change"] for row in told} == {
                    "added" if service in after else "removed"
                }
            compared += len(told)
    assert compared or not any(row["service"] for row in rows)


def holds(row, entry, was, now, groups_today):
    """Whether a row of the JSON is for a cluster that was in one variant, and is in another."""
    name, *inside = row["cluster"].split("+")
    is_in = {*now.chosen, *(group for group in was.chosen if group not in groups_today)}
    return (
        name == entry
        and is_in.issuperset(inside)
        and is_in.isdisjoint(row.get("notIn", ()))
        and set(was.chosen).issuperset(row.get("wasIn", ()))
        and set(was.chosen).isdisjoint(row.get("wasNotIn", ()))
    )


def test_a_narrowed_diff_does_not_say_that_another_variant_stays_the_same(tmp_path):
    body = "    shared: {size: 1}" + SHOPS.replace("all: 1", "all: << shared.size >>")
    body = body.replace("tag: two", "tag: 'of << shared.size >>'")
    root = change(commit(spec(tmp_path, body)), "size: 1", "size: 2")
    result = run("diff", "-f", root, "--cluster", "shops+pi")
    assert "values.all: 1 -> 2" in result.stdout
    assert result.stderr == ""
