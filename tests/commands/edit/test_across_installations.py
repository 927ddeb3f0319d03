"""Releases that cross installations, with real Helm and charts that are served on loopback."""

import json

import pytest

from support import edit, run, tree, write
from support.editing import Repo
from support.helm import home, server  # noqa: F401

SPEC = """\
version: 1
project: {name: acme, repo: "https://git.example.com/acme.git", engine: argocd}
installations:
  hub: {}
  edge: {engine: fleet}
groups:
  all:
  early: {selector: {matchLabels: {wave: "1"}}}
clusters:
  staging: {installation: hub}
  office: {installation: hub, groups: [all]}
  shops: {installation: edge, groups: [all], selector: {matchLabels: {kind: shop}}}
stages: [staging, early, all]
services:
  proxy:
    chart: {repo: "REPO", name: proxy, version: 40.0.0}
    values: {logs: {level: DEBUG}}
"""
RANGE = """\
    byChartVersion:
      ">=41":
        values: {logs: !unset, log: {level: DEBUG}}
"""
TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: proxy}
data: {runs: "{{ .Chart.Version }} {{ .Values.KEY.level }}"}
"""
EVERYWHERE = "staging", "shops+early", "shops", "office"


def published(server, folder, is_strict):  # noqa: F811
    """The spec of a chart whose version 41 has renamed `logs` to `log`."""
    for version, key in ("40.0.0", "logs"), ("41.0.0", "log"):
        metadata = {"apiVersion": "v2", "name": "proxy", "version": version}
        schema = {"properties": {key: {}}, "additionalProperties": not is_strict}
        files = {
            "Chart.yaml": json.dumps(metadata),
            "values.yaml": f"{key}: {{level: INFO}}",
            "values.schema.json": json.dumps(schema),
            "templates/a.yaml": TEMPLATE.replace("KEY", key),
        }
        write(folder / version, files)
        server.publish(folder / version)
    return SPEC.replace("REPO", server.helm_repo)


def repo_with(root, spec):
    write(root, {"gitopsmith.yaml": spec})
    return Repo(root)


def majors(repo):
    """The major version that each stage renders, where it still has the spec's level."""
    renders = (run("render", "proxy", "--cluster", name, "-f", repo.spec) for name in EVERYWHERE)
    return [
        major for result in renders for major in (40, 41) if f"{major}.0.0 DEBUG" in result.stdout
    ]


def test_a_release_with_renamed_values_goes_through_two_installations_and_back(tmp_path, server):  # noqa: F811
    repo = repo_with(tmp_path / "repo", published(server, tmp_path / "charts", is_strict=True))
    repo.commit()
    repo.edit("set", "proxy", "chart.version=41.0.0", "--on", "staging")
    refusal = repo.refuses("promote", "--to", "early")
    assert "helm cannot render this chart" in refusal
    assert 'byChartVersion:\n            ">=41.0.0":' in refusal
    assert "OLD_NAME: !unset" in refusal
    edit(repo.spec, "    overrides:", RANGE + "    overrides:")
    repo.edit("generate")

    steps = [
        (["promote", "--to", "early"], [41, 41, 40, 40]),
        (["promote", "--to", "all"], [41, 41, 41, 41]),
        (["rollback", "proxy", "--on", "all", "--installation", "edge"], [41, 41, 40, 41]),
        (["rollback", "proxy", "--on", "office"], [41, 41, 40, 40]),
        (["rollback", "proxy", "--on", "early"], [41, 40, 40, 40]),
        (["rollback", "proxy", "--on", "staging"], [40, 40, 40, 40]),
    ]
    for command, wanted in steps:
        repo.commit()
        assert "not checked" not in repo.edit(*command).stderr
        assert majors(repo) == wanted


def test_a_rollback_that_would_ignore_a_value_is_refused_unless_unchecked(tmp_path, server):  # noqa: F811
    repo = repo_with(tmp_path / "repo", published(server, tmp_path / "charts", is_strict=False))
    repo.commit()
    edit(repo.spec, "40.0.0", "41.0.0")
    edit(repo.spec, "{logs:", "{log:")
    repo.edit("generate")
    repo.commit()
    refusal = repo.refuses("rollback", "proxy", "--on", "early")
    assert "the chart never reads log" in refusal
    assert '"<41.0.0":' in refusal
    repo.edit("rollback", "proxy", "--on", "early", "--no-check")


@pytest.mark.parametrize(("version", "is_checked"), [("41.0.0", True), ("42.0.0", False)])
def test_an_old_fault_or_a_missing_chart_stops_nothing(tmp_path, server, version, is_checked):  # noqa: F811
    spec = published(server, tmp_path / "charts", is_strict=False) + RANGE
    repo = repo_with(tmp_path / "repo", spec.replace("{logs: {", "{unread: 1, logs: {"))
    repo.edit("set", "proxy", f"chart.version={version}", "--on", "staging")
    said = repo.edit("promote", "--to", "early").stderr
    assert ("proxy was not checked: cannot fetch" not in said) == is_checked


def test_installation_narrows_a_promotion_and_places_a_new_cluster(tmp_path):
    repo = repo_with(tmp_path, SPEC.replace("REPO", "https://charts.example.com"))
    repo.edit("set", "proxy", "chart.version=40.1.0", "--on", "staging")
    promote = "promote", "--from", "staging", "--to"
    edge = tree(tmp_path / "deploy/edge")
    said = repo.edit(*promote, "all", "--installation", "hub").stdout
    assert said == 'proxy on office: chart.version: "40.0.0" -> "40.1.0"\n'
    assert tree(tmp_path / "deploy/edge") == edge
    assert "no cluster in the installation" in repo.refuses(
        *promote, "office", "--installation=edge"
    )
    assert "did you mean hub?" in repo.refuses(*promote, "all", "--installation", "hup")
    assert "add --installation" in repo.refuses("add", "cluster", "depot")
    repo.edit("add", "cluster", "depot", "--installation", "edge")
    assert tree(tmp_path / "deploy/edge") != edge


def test_an_old_fault_of_one_variant_hides_no_new_one_of_another(tmp_path, server):  # noqa: F811
    spec = published(server, tmp_path / "charts", is_strict=True)
    spec = spec.replace("  all:\n", "  all:\n  pi: {selector: {matchLabels: {hardware: pi}}}\n")
    spec += "    overrides: {staging: {chart: {version: 41.0.0}}, pi: {values: {stray: 1}}}\n"
    refusal = repo_with(tmp_path / "repo", spec).refuses("promote", "--to", "early")
    assert "helm cannot render this chart" in refusal
    assert "on shops+early" in refusal
