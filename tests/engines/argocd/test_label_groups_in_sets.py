"""Groups that labels choose, and live values of named entries, as our scanner reads the sets."""

import json
import os
import shutil

import pytest
import yaml

from gitopsmith.engines.argocd.lint import check
from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.system.source import WorkTree
from support import edit, generated, run, write
from support.applications import REGISTERED, applications_in, export
from support.deployed import ECHO, exactly, shown
from support.labelled import labelled_estate

SEEDS = int(os.environ.get("LABEL_SEEDS", "10"))
HEAD = """\
version: 1
project: {name: p, repo: "https://git.example.com/p.git", engine: argocd}
defaults: {chart: {path: echo}}
"""
GROUPS = """\
groups:
  pi: {selector: {matchLabels: {hardware: pi}}}
  early: {selector: {matchLabels: {wave: "1"}}}
  pilot: {selector: {matchLabels: {wave: "2", gpu: a}}}
clusters:
  shops: {selector: {matchLabels: {kind: shop}}}
services:
"""
SHOPS = {
    "plain": {"kind": "shop"},
    "pi": {"kind": "shop", "hardware": "pi", "wave": "2"},
    "both": {"kind": "shop", "hardware": "pi", "wave": "1"},
    "pilot": {"kind": "shop", "wave": "2", "gpu": "a"},
    "office": {"hardware": "pi"},
}


def generate(folder, body, code=0):
    shutil.copytree(ECHO, folder / "echo", dirs_exist_ok=True)
    return run("generate", "-f", write(folder, {"gitopsmith.yaml": HEAD + body}), code=code)


def generators(folder, service):
    application_set = yaml.safe_load((folder / f"deploy/apps/{service}.yaml").read_text())
    return application_set["spec"]["generators"]


def values_of(application):
    _, spec = application
    _, values = spec["sources"][0]
    return values


def values_by_name(folder, clusters):
    applications = applications_in(folder, clusters)
    del applications["p-root"]
    return {name: values_of(application) for name, application in applications.items()}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_cluster_gets_the_applications_of_its_written_out_twin(tmp_path, seed):
    estate = labelled_estate(seed)
    labelled = estate.write(tmp_path / "labelled", engine="argocd")
    twin = estate.write(tmp_path / "twin", is_twin=True, engine="argocd")
    run("generate", "-f", labelled)
    run("generate", "-f", twin)
    clusters = export(**estate.clusters)
    actual, wanted = applications_in(labelled, clusters), applications_in(twin, clusters)
    assert actual.keys() == wanted.keys()
    for cluster, services in shown(twin).items():
        for service, deployment in services.items():
            name = f"p-{service}-{cluster}"
            assert exactly(values_of(actual[name])) == exactly(deployment["values"]), name
            for manifest in deployment["manifests"]:
                # A generated chart's values have another shape for other readers.
                values = values_of(actual[f"{name}-manifests"])
                assert json.dumps(manifest["data"]["size"]) in json.dumps(values), name
                values.clear()
                values_of(wanted[f"{name}-manifests"]).clear()
    assert exactly(actual) == exactly(wanted)


@pytest.mark.parametrize(
    ("tie", "clusters", "is_plain"),
    [
        ("only: [pi]", ["pi", "both"], True),
        ("except: [pi, early]", ["plain", "pilot"], True),
        ("only: [pi], except: [early]", ["pi"], True),
        ("only: [early], except: [pilot]", ["both"], True),
        ("except: [pilot]", ["plain", "pi", "both"], False),
        ("only: [pi, pilot]", ["pi", "both", "pilot"], False),
    ],
)
def test_an_add_on_has_one_generator_and_a_plain_selector_if_that_can_say_it(
    tmp_path, tie, clusters, is_plain
):
    generate(tmp_path, f"{GROUPS}  app: {{{tie}}}\n")
    assert set(values_by_name(tmp_path, export(**SHOPS))) == {f"p-app-{name}" for name in clusters}
    [generator] = generators(tmp_path, "app")
    assert ("{{" not in json.dumps(generator)) == is_plain


def test_an_ejected_folder_follows_the_labels_too(tmp_path):
    service = """\
  app:
    names: {chart: {name: "old-*"}}
    values: {size: 1}
    manifests: map.yaml
    overrides:
      pi: {values: {size: 2}, sync: {selfHeal: true}, labels: {note: small}}
      early+pi: {sync: {auto: false}, argocd: {info: [{name: "{{ a }}", value: '"b"'}]}}
"""
    write(tmp_path, {"map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"})
    generate(tmp_path, GROUPS + service)
    before = applications_in(tmp_path, export(**SHOPS))
    assert before["old-both"][1]["info"] == [{"name": "{{ a }}", "value": '"b"'}]
    assert before["old-pi"][0]["labels"] == {"note": "small"}
    run("eject", "-f", tmp_path)
    assert applications_in(tmp_path, export(**SHOPS)) == before


def test_variants_share_the_file_of_what_their_entry_sets(tmp_path):
    overrides = "{shops: {values: {a: 1}}, pi: {values: {b: 2}}, early: {values: {c: 3}}}"
    generate(tmp_path, f"{GROUPS}  app: {{overrides: {overrides}}}\n")
    files = sorted(path.stem for path in tmp_path.glob("deploy/values/app/*.yaml"))
    assert files == ["cluster-shops", "group-early", "group-pi"]
    assert values_by_name(tmp_path, export(**SHOPS))["p-app-both"] == {"a": 1, "b": 2, "c": 3}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("overrides: {", "overrides: {early: {values: {tag: 1}}, "),
        ("{hardware: pi}", "{hardware: nuc}"),
    ],
)
def test_a_commit_that_moves_clusters_to_another_variant_stops_their_old_spec(tmp_path, old, new):
    generate(tmp_path, GROUPS + "  app: {values: {tag: 2}, overrides: {pi: {values: {a: 1}}}}\n")
    before = set(tmp_path.glob("deploy/values/app/stamps/*"))
    edit(tmp_path / "gitopsmith.yaml", old, new)
    run("generate", "-f", tmp_path, "--allow-removal")
    assert len(before) == 2
    assert before.isdisjoint(tmp_path.glob("deploy/values/app/stamps/*"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  lab: {", "  lab: {defaults: {hold: INC-1}, "),
        ("  shops: {", "  shops: {defaults: {hold: INC-1}, "),
        ("  live: {", "  live: {defaults: {hold: INC-1}, "),
        ("  pi: {", "  pi: {defaults: {hold: INC-1}, "),
        ("  pilot: {", "  pilot: {defaults: {hold: INC-1}, "),
        ("overrides: {", "overrides: {early+pi: {hold: INC-1}, "),
    ],
)
def test_a_hold_changes_no_generated_byte(tmp_path, old, new):
    body = GROUPS.replace("clusters:\n", "  live: {}\nclusters:\n  lab: {groups: [live, pi]}\n")
    body += "  app: {values: {a: << cluster.name >>}, overrides: {pi: {values: {b: 2}}}}\n"
    body += "  add-on: {only: [early]}\n  everywhere: {values: {a: 1}}\n"
    generate(tmp_path, body)
    before = generated(tmp_path / "deploy")
    edit(tmp_path / "gitopsmith.yaml", old, new)
    run("generate", "-f", tmp_path)
    assert generated(tmp_path / "deploy") == before


def _ignoring(rule):
    return f"applicationSet: {{ignoreApplicationDifferences: [{rule}]}}"


@pytest.mark.parametrize(
    ("options", "on_pi", "said"),
    [
        ("applicationSet: {syncPolicy: {applicationsSync: create-only}}", "", "with create-only"),
        (_ignoring("{jsonPointers: [/spec/sources]}"), "", "with /spec/sources, a relabelled"),
        (_ignoring("{jqPathExpressions: ['.spec.sources[0].helm']}"), "", "would keep what"),
        (_ignoring("{jsonPointers: [/spec/syncPolicy]}"), "sync: {auto: false}", "would keep"),
        ("", "argocd: {destination: {namespace: null}}", "destination.namespace cannot depend"),
        ("", "argocd: {source: {helm: {namespace: b}}}", "helm.namespace cannot depend"),
        ("", "argocd: {applicationSet: {preservedFields: {labels: [a]}}}", "cannot vary"),
        (_ignoring("{jsonPointers: [/spec/syncPolicy]}"), "", ""),
        ("applicationSet: {syncPolicy: {applicationsSync: create-update}}", "", ""),
    ],
)
def test_what_keeps_a_relabelling_from_working_in_place_is_refused(tmp_path, options, on_pi, said):
    service = (
        f"  app: {{argocd: {{{options}}}, overrides: {{pi: {{values: {{a: 1}}, {on_pi}}}}}}}\n"
    )
    result = generate(tmp_path, GROUPS + service, code=1 if said else 0)
    assert said in result.stderr
    assert ("gitopsmith.yaml:11:" in result.stderr) == bool(said)
    assert (tmp_path / "deploy").exists() != bool(said)


def test_a_label_group_guarantees_its_labels_to_live_values(tmp_path):
    values = "{values: {at: << live.labels.hardware >>, wave: << live.labels.wave >>}}"
    generate(tmp_path, f"{GROUPS}  app: {{overrides: {{pi: {values}}}}}\n")
    assert values_by_name(tmp_path, export(**SHOPS))["p-app-pi"] == {"at": "pi", "wave": "2"}
    text = (tmp_path / "deploy/apps/app.yaml").read_text()
    assert "cluster-lacks-label-wave" in text
    assert "cluster-lacks-label-hardware" not in text


NAMED = """\
clusters:
  eu: {target: Prod_EU}
  eu-too: {target: Prod_EU}
  by-url: {target: "https://url.example.com/"}
  hub: {target: in-cluster}
  shops: {selector: {matchLabels: {kind: shop}}}
services:
  app:
    namespace: << cluster.name >>
    values:
      at: << live.name >>/<< live.labels.zone | default("main") >>
"""


def test_named_entries_read_their_clusters_and_keep_their_names(tmp_path):
    generate(tmp_path, NAMED)
    clusters = export(Prod_EU={"zone": "007", "kind": "shop"}, url={"zone": "b"}, one=SHOPS["pi"])
    # Two Secrets for one server, which no entry names, must not stop the set.
    clusters += [
        LiveCluster("argocd", name, labels=REGISTERED, server="https://a") for name in "ab"
    ]
    assert values_by_name(tmp_path, clusters) == {
        "p-app-eu": {"at": "Prod_EU/007"},
        "p-app-eu-too": {"at": "Prod_EU/007"},
        "p-app-by-url": {"at": "url/b"},
        "p-app-hub": {"at": "in-cluster/main"},
        "p-app-one": {"at": "one/main"},
    }
    _, by_url = applications_in(tmp_path, clusters)["p-app-by-url"]
    assert not by_url["destination"].get("name")


def test_a_named_entry_without_its_secret_keeps_its_application_which_stops(tmp_path):
    generate(tmp_path, NAMED)
    applications = scan(WorkTree(tmp_path), Inventory(tuple(export(other={})))).applications
    is_stopped = {app.name: "cluster-lacks-secret" in str(app.manifest) for app in applications}
    stopped = dict.fromkeys(["p-app-eu", "p-app-eu-too", "p-app-by-url"], True)
    assert is_stopped == stopped | {"p-app-hub": False, "p-root": False}


def test_a_new_live_value_of_a_named_entry_renames_its_stamp(tmp_path):
    generate(tmp_path, NAMED)
    before = set(tmp_path.glob("deploy/values/app/stamps/*"))
    generate(tmp_path, NAMED.replace("main", "other"))
    assert len(before) == 5
    assert before.isdisjoint(tmp_path.glob("deploy/values/app/stamps/*"))


def test_plain_applications_refuse_a_live_value(tmp_path):
    shutil.copytree(ECHO, tmp_path / "echo")
    head = HEAD.replace("engine: argocd", "engine: argocd, argocd: {layout: applications}")
    body = "clusters: {dev: }\nservices:\n  app: {values: {at: << live.labels.zone >>}}\n"
    result = run("generate", "-f", write(tmp_path, {"gitopsmith.yaml": head + body}), code=1)
    assert "a live value needs an ApplicationSet" in result.stderr
    assert "gitopsmith.yaml:6:" in result.stderr
    assert not (tmp_path / "deploy").exists()


def test_the_most_variants_with_the_longest_names_lint_clean(tmp_path):
    names = [f"group-{index}-{'x' * 40}" for index in range(8)]
    groups = {name: {"selector": {"matchLabels": {name: "1"}}} for name in names}
    # Only the variant in all groups has this value, and only its entry's own layer can hold it.
    overrides = {name: {"values": {name: 1}} for name in names}
    overrides["+".join(["shops", *names])] = {"values": {"all": True}}
    body = {"groups": groups, "clusters": {"shops": {"selector": {}}}}
    generate(tmp_path, yaml.safe_dump(body | {"services": {"app": {"overrides": overrides}}}))
    clusters = export(one=dict.fromkeys(names, "1"))
    wanted = dict.fromkeys(names, 1) | {"all": True}
    assert values_by_name(tmp_path, clusters) == {"p-app-one": wanted}
    assert list(check(scan(WorkTree(tmp_path), Inventory(tuple(clusters))))) == []


def test_the_names_that_rows_carry_are_filled_in_for_each_variant(tmp_path):
    body = GROUPS.replace("clusters:\n", "clusters:\n  lab:\n")
    overrides = "{lab: {names: {chart: {name: old}}}, pi: {values: {a: 1}}}"
    generate(tmp_path, f"{body}  app: {{overrides: {overrides}}}\n")
    clusters = export(lab=SHOPS["pi"], Big_One=SHOPS["pi"], two=SHOPS["plain"])
    wanted = {"old": {}, "p-app-big-one": {"a": 1}, "p-app-two": {}}
    assert values_by_name(tmp_path, clusters) == wanted
