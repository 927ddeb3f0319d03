"""On real Argo CD, a cluster that lacks a live label fails alone, and keeps what it runs."""

import shutil

import pytest

from support import edit, run, write
from support.deployed import ECHO, echoed
from support.live_labels import BODY, DEFAULT, lay_out_sources
from support.preview import spec
from support.syncs import EVENTUALLY, URL
from support.tools import ARGOCD_VERSIONS, argocd_lab

PROJECT = f"project: {{name: p, repo: '{URL}', engine: argocd}}\n"
# The lab's clusters are one API server, so each needs an entry with a namespace of its own.
# They still share the service's ApplicationSet, which one template error would stop.
ENTRIES = """\
  north: {selector: {matchLabels: {side: north}}}
  south: {selector: {matchLabels: {side: south}}}
defaults:
  argocd: {syncPolicy: {retry: {backoff: {duration: 1s}}}}
"""
STORY = r"""
    objects() {
      kubectl get -n $1 configmap/till-echo configmap/identity externalsecret/till-secrets "${@:2}"
    }
    uids() { for side in north south; do objects $side -o custom-columns=:.metadata.uid; done; }
    runs() {
      objects $1 -o json | tr -d '\\ \n' > ~/objects
      local pair="{\"store\":\"$2\",\"tag\":\"$3\"}"
      grep -F "\"values.json\":\"$pair" ~/objects | grep -F "\"data\":$pair" | grep -qF /$2/$3
    }
    fails() {
      for part in "" -manifests -secrets; do
        kubectl get -n argocd application p-till-$1$part -o jsonpath={.status.conditions} |
          grep 'cluster-lacks-label-store: no such file' || return 1
      done
    }
    refresh() {
      kubectl annotate -n argocd --overwrite applications "$@" argocd.argoproj.io/refresh=hard
    }
    push() { rm -r deploy; mv $1 deploy; git add -A; git commit -qm $1; }
    label() { kubectl label -n argocd --overwrite secret lab-$1 $2; }

    kubectl annotate -n argocd applications --all argocd.argoproj.io/skip-reconcile-
    eventually 'runs north fixed v1'
    eventually 'runs south fixed v1'
    uids > ~/before

    # The worst order: the Applications see the commit before the root gives them their new spec.
    push live
    refresh p-till-{north,south}{,-manifests,-secrets}
    eventually 'test $(kubectl get -n argocd applications -o json | grep -c ComparisonError) -ge 6'
    refresh p-root
    eventually 'fails south'
    eventually 'runs north 007 v2'
    runs south fixed v1

    label south store=008
    eventually 'runs south 008 v2'

    label north store-
    eventually 'fails north'
    push third
    refresh --all
    eventually 'runs south 008 v3'
    fails north
    runs north 007 v2

    label north store=009
    eventually 'runs north 009 v3'
    uids | diff ~/before -
    echo all checks passed
"""


@pytest.mark.parametrize("version", ARGOCD_VERSIONS)
def test_a_cluster_without_the_label_fails_alone_keeps_its_objects_and_heals(tmp_path, version):
    file = lay_out_sources(tmp_path) / "gitopsmith.yaml"
    file.write_text(f"version: 1\n{PROJECT}{BODY}")
    edit(file, "  shops: {selector: {matchLabels: {kind: shop}}}\n", ENTRIES)
    edit(file, "namespace: till\n    dependsOn: [operator]", "namespace: << cluster.name >>")
    edit(file, "operator: {", "operator: {only: [north], ")

    def generate_into(folder):
        run("generate", "-f", file)
        shutil.copytree(tmp_path / "deploy", tmp_path / folder)

    edit(file, f"<< live.labels.store{DEFAULT} >>", "fixed")
    generate_into("first")
    edit(file, "store: fixed", "store: << live.labels.store >>")
    edit(file, "tag: v1", "tag: v2")
    generate_into("live")
    edit(file, "tag: v2", "tag: v3")
    generate_into("third")
    shutil.rmtree(tmp_path / "deploy")
    (tmp_path / "first").rename(tmp_path / "deploy")

    write(tmp_path, {"check.sh": EVENTUALLY + STORY})
    clusters = ["north:side=north,store=007", "south:side=south"]
    flags = ["--sync", "in-cluster", "--exec", "bash check.sh"]
    report = argocd_lab(tmp_path, URL, clusters, *flags, version=version)
    assert "all checks passed" in report["stderr"]


@pytest.mark.parametrize("version", ARGOCD_VERSIONS)
def test_annotations_empty_labels_and_ignored_files_are_no_way_round(tmp_path, version):
    shutil.copytree(ECHO, tmp_path / "echo")
    body = """
clusters: {shops: {selector: {matchLabels: {kind: shop}}}}
defaults: {chart: {path: echo}}
services:
  lax:
    values: {zone: '<< live.labels["example.com/zone"] >>', size: 1}
    argocd: {source: {helm: {ignoreMissingValueFiles: true, valueFiles: [optional.yaml]}}}
  owned: {values: {owner: << live.annotations.owner >>}}
"""
    run("generate", "-f", spec(tmp_path, PROJECT + body))
    clusters = ["empty:kind=shop,example.com/zone=", "bare:kind=shop"]
    report = argocd_lab(tmp_path, URL, clusters, errors=True, version=version)
    assert echoed(report["manifests"]["p-lax-empty"]) == {"zone": "", "size": 1}
    errors = {error.split()[1].rstrip(":"): error for error in report["errors"]}
    assert sorted(errors) == ["p-lax-bare", "p-owned-bare", "p-owned-empty"]
    assert "cluster-lacks-label-example.com_zone" in errors["p-lax-bare"]
    assert "cluster-lacks-annotation-owner" in errors["p-owned-bare"]
