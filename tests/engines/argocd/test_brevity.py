"""The generated folder is short, and still makes the Applications that the longer one made."""

import shutil
import subprocess
import sys
from collections import Counter

import pytest

from support import CASE_NAMES, ROOT, copy_case, run, tree, write
from support.applications import applications_in, export
from support.cases import SHOPS
from support.deployed import ECHO
from support.old_output import lay_out_old_output

PROJECT = 'version: 1\nproject: {name: p, repo: "https://git.example.com/p.git", engine: argocd}\n'
# Clusters and parts that differ in every way for which a set has a form.
UNEVEN = """
groups: {production: }
clusters:
  dev: {target: "https://dev.example.com"}
  eu: {groups: [production], target: europe}
  us: {groups: [production]}
  shops: {selector: {matchLabels: {kind: shop}}, groups: [production]}
  kiosks: {selector: {matchLabels: {kind: kiosk}}}
services:
  web:
    chart: {path: echo}
    manifests: map.yaml
    manifestsBefore: before.yaml
    secrets: {store: vault, keys: {token: /<< cluster.name >>/token}}
    values: {tag: v1}
    argocd: {info: [{name: "{{ a }}", value: "two\\nlines\\n"}]}
    overrides:
      production:
        labels: {tier: "007"}
        ignoreDrift: [{apiVersion: apps/v1, kind: Deployment, paths: [/spec/replicas]}]
      dev:
        protect: true
        sync: {auto: false}
        chart: {repo: "https://charts.example.com", name: web, version: "1.10"}
      eu:
        release: other
        argocd: {source: {helm: {ignoreMissingValueFiles: true, valueFiles: [optional.yaml]}}}
      shops:
        values: {store: << live.labels.kind >>}
        argocd: {project: default, metadata: {annotations: {note: "{{ b }}"}}}
      kiosks:
        sync: {selfHeal: true}
        values: {store: "<< live.labels.store | default('none') >>"}
  named:
    chart: {path: echo}
    protect: true
    names: {chart: {name: "*-kept"}}
    overrides: {us: {protect: false, names: {chart: {name: lone}}}}
"""
MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}"
CLUSTERS = export(**{name: labels for name, (labels, _) in SHOPS.items()}, kiosk={"kind": "kiosk"})


def size(folder):
    text = b"".join(tree(folder).values())
    return text.count(b"\n"), len(text)


def lay_out(name, tmp_path):
    if name != "uneven":
        return copy_case(name, tmp_path)
    files = {"gitopsmith.yaml": PROJECT + UNEVEN, "map.yaml": MAP % "a", "before.yaml": MAP % "b"}
    shutil.copytree(ECHO, tmp_path / name / "echo")
    return write(tmp_path / name, files)


def generated(repo):
    run("generate", "-f", repo, "--engine", "argocd")
    return repo / "deploy"


@pytest.mark.parametrize("name", [*CASE_NAMES, "sources", "selectors", "uneven"])
def test_an_upgrade_needs_no_flag_and_keeps_each_application_as_it_is(name, tmp_path):
    repo = lay_out(name, tmp_path)
    lay_out_old_output(name, [repo / "gitopsmith.yaml"], "argocd")
    before, root = applications_in(repo, CLUSTERS), tree(repo / "deploy/bootstrap")
    generated(repo)
    assert len(before) > 4
    assert applications_in(repo, CLUSTERS) == before
    assert tree(repo / "deploy/bootstrap") == root


def test_the_size_of_ten_services_on_three_clusters(tmp_path):
    lines, size_in_bytes = size(generated(copy_case("iot", tmp_path)))
    assert lines <= 0.6 * 2_044
    assert size_in_bytes <= 0.7 * 64_721


def test_the_size_of_a_hundred_services_on_a_hundred_clusters(tmp_path):
    command = [sys.executable, "-m", "benchmarks.workload", "100", "100", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    lines, size_in_bytes = size(generated(tmp_path))
    assert lines <= 0.35 * 175_469
    assert size_in_bytes <= 0.6 * 6_228_880


@pytest.mark.parametrize("name", [*CASE_NAMES, "sources", "selectors", "uneven"])
def test_no_line_is_long_and_no_block_stands_twice(name, tmp_path):
    for path, text in tree(generated(lay_out(name, tmp_path)) / "apps").items():
        lines = text.decode().splitlines()
        # A live value is on one line with the user's text around it.
        assert [line for line in lines if len(line) >= 120 and "(print " not in line] == []
        blocks = Counter(tuple(lines[start : start + 8]) for start in range(len(lines)))
        assert max(blocks.values()) == 1, path


def test_selectors_that_cannot_overlap_do_not_guard_against_each_other(tmp_path):
    entries = "".join(
        f"  r{region}-t{tier}: {{selector: {{matchLabels: {{r: r{region}, t: t{tier}}}}}}}\n"
        for region in range(6)
        for tier in range(6)
    )
    values = "{entry: << cluster.name >>, store: << live.labels.store >>}"
    services = f"services: {{web: {{chart: {{path: echo}}, values: {values}}}}}"
    shutil.copytree(ECHO, tmp_path / "echo")
    folder = generated(
        write(tmp_path, {"gitopsmith.yaml": f"{PROJECT}clusters:\n{entries}{services}"})
    )
    assert size(folder)[0] <= 36 * 20
    assert "taken" not in (folder / "apps/web.yaml").read_text()


def test_each_heading_of_the_project_has_a_repo_under_it(tmp_path):
    text = (generated(copy_case("iot", tmp_path)) / "apps/_project.yaml").read_text()
    sections = [part.split() for part in text.split("\n\n") if part.startswith("    #")]
    assert [words[2] for words in sections] == ["-"] * 10
