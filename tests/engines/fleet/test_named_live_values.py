"""Live values on named entries. Fleet runs no template on a cluster that has no labels."""

import pytest

from support import edit, run, write
from support.deployed import on_fleet
from support.labelled import FILES
from support.tools import fleet_cluster

SPEC = """\
version: 1
project: {name: p, repo: "https://git.example.com/p.git", fleet: {values: configmap}}
clusters:
  full:
  other:
  bare:
services:
  app:
    chart: {path: charts/app}
    values: VALUES
"""
CLUSTERS = [
    fleet_cluster("full", {"store": "007"}),
    fleet_cluster("other", {"unrelated": "x"}),
    fleet_cluster("bare", {}),
]
MODES = pytest.mark.parametrize("mode", ["configmap", "inline"])


def spec(root, values, mode="configmap"):
    text = SPEC.replace("VALUES", values).replace("configmap", mode)
    return write(root, FILES | {"gitopsmith.yaml": text})


def values_on(repo, name):
    deployed = on_fleet(repo, CLUSTERS, "--cluster", name, warnings=True)
    return deployed[name]["p", "app"].values


@MODES
def test_a_missing_label_stops_just_that_cluster(tmp_path, mode):
    repo = spec(tmp_path, "{store: << live.labels.store >>, name: << live.name >>}", mode)
    run("generate", "-f", repo)
    assert values_on(repo, "full") == {"store": "007", "name": "full"}
    for name in ("other", "bare"):
        with pytest.raises(AssertionError, match="cluster-lacks-label-store"):
            values_on(repo, name)


@MODES
@pytest.mark.parametrize("count", [1, 6], ids=["in place", "in a file"])
def test_a_default_arrives_even_on_a_cluster_with_no_labels(tmp_path, mode, count):
    items = ", ".join(["""'at << live.labels.store | default("none") >>'"""] * count)
    repo = spec(tmp_path, f"{{stores: [{items}], plain: 1}}", mode)
    run("generate", "-f", repo)
    deployed = on_fleet(repo, CLUSTERS, warnings=True)
    for name, text in ("full", "at 007"), ("other", "at none"), ("bare", "at none"):
        assert deployed[name]["p", "app"].values == {"stores": [text] * count, "plain": 1}


@pytest.mark.parametrize(
    "values",
    [
        "{name: << live.name >>}",
        """{owner: '<< live.annotations.owner | default("none") >>'}""",
        """{path: '${HOME}/<< live.labels.store | default("none") >>'}""",
    ],
)
def test_a_template_that_might_not_run_is_refused(tmp_path, values):
    said = run("generate", "-f", spec(tmp_path, values), code=1).stderr
    assert said.startswith("gitopsmith.yaml:10:")
    assert "as text if" in said
    assert not (tmp_path / "deploy").exists()


def test_a_target_label_ensures_that_templates_run(tmp_path):
    file = spec(tmp_path, "{name: << live.name >>}") / "gitopsmith.yaml"
    edit(file, "fleet: {", "fleet: {targetLabel: site, ")
    run("generate", "-f", file)
    deployed = on_fleet(tmp_path, [fleet_cluster("c-1", {"site": "full"})])
    assert deployed["c-1"]["p", "app"].values == {"name": "c-1"}
