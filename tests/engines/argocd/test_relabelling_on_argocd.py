"""Clusters are relabelled on real Argo CD. Each version is started once, for all of the story."""

import shutil

import pytest

from support import run, write
from support.deployed import ECHO, assert_deploys, from_lab, shown
from support.labelled import labelled_estate
from support.syncs import EVENTUALLY, URL
from support.tools import ARGOCD_VERSIONS, argocd_lab

# The lab's clusters are one API server, so each entry has a namespace of its own.
SPEC = f"""
version: 1
project: {{name: edge, repo: "{URL}", engine: argocd}}
defaults:
  chart: {{path: echo}}
  namespace: << cluster.name >>
  argocd: {{syncPolicy: {{retry: {{backoff: {{duration: 1s}}}}}}}}
groups:
  pi: {{selector: {{matchLabels: {{hardware: pi}}}}}}
  pilot: {{selector: {{matchLabels: {{hardware: nuc, wave: "1"}}}}}}
  with-dns: {{selector: {{matchLabels: {{dns: "true"}}}}}}
  with-logs: {{selector: {{matchLabels: {{logs: "true"}}}}}}
clusters:
  depot: {{target: big-depot}}
  annex: {{target: "https://annex.example.com"}}
  hub: {{target: in-cluster}}
  stores: {{selector: {{matchLabels: {{role: store}}}}}}
services:
  till:
    values: {{size: any, zone: '<< live.labels.zone | default("main") >>'}}
    overrides:
      pi: {{values: {{size: small}}}}
      pilot: {{values: {{size: new}}}}
  dns: {{only: [with-dns]}}
  logs: {{only: [with-logs]}}
  steady: {{only: [stores], except: [pi+with-logs]}}
"""
CLUSTERS = [
    "one:role=store,hardware=pi,dns=true",
    "big-depot:role=store,zone=007",
    "far:zone=west",
]
STORY = r"""
    holds() {
      kubectl get -n $1 configmap till-echo -o jsonpath='{.data.values\.json}' |
        grep -F "{\"size\":\"$2\",\"zone\":\"$3\"}"
    }
    uids() {
      local columns=:.metadata.name,:.metadata.uid,:.metadata.deletionTimestamp
      for namespace in stores depot annex hub argocd; do
        kubectl get -n $namespace configmaps,applications,applicationsets -o custom-columns=$columns
      done | grep -v 'dns\|logs'
    }
    ours=$(kubectl get -n argocd applications -o name | grep /edge-)
    kubectl annotate -n argocd $ours argocd.argoproj.io/skip-reconcile-
    eventually 'holds stores small main'
    eventually 'holds depot any 007'
    eventually 'holds annex any west'
    eventually 'holds hub any main'
    eventually 'kubectl get -n stores configmap dns-echo steady-echo'
    uids > ~/before

    kubectl label -n argocd --overwrite secret lab-one hardware=nuc wave=1 dns- logs=true
    kubectl label -n argocd --overwrite secret lab-big-depot zone=008
    eventually 'holds stores new main'
    eventually 'holds depot any 008'
    eventually 'kubectl get -n stores configmap logs-echo'
    eventually '! kubectl get -n stores configmap dns-echo'
    eventually '! kubectl get -n argocd application edge-dns-one'
    uids | diff ~/before -

    # Without its Secret, the named entry keeps its Application, and the set goes on for others.
    kubectl get -n argocd secret lab-big-depot -o yaml | grep -v 'uid:\|resourceVersion:' > ~/secret
    kubectl delete -n argocd secret lab-big-depot
    kubectl label -n argocd secret lab-one zone=north
    eventually 'holds stores new north'
    holds depot any 008
    uids | diff ~/before -
    sed 's/zone: "008"/zone: "009"/' ~/secret | kubectl create -f -
    eventually 'holds depot any 009'
    uids | diff ~/before -
    echo all checks passed
"""
SEED = 8
TWIN_URL = "https://git.example.com/random.git"


@pytest.mark.parametrize("version", ARGOCD_VERSIONS)
def test_a_new_label_changes_values_in_place_and_swaps_an_add_on(tmp_path, version):
    repo = write(tmp_path / "repo", {"gitopsmith.yaml": SPEC, "check.sh": EVENTUALLY + STORY})
    shutil.copytree(ECHO, repo / "echo")
    run("generate", "-f", repo)

    # A random estate comes along. It is only rendered, and held against its twin.
    estate = labelled_estate(SEED, clusters=3)
    labelled = estate.write(tmp_path / "random", engine="argocd", repo=TWIN_URL)
    twin = estate.write(tmp_path / "twin", is_twin=True, engine="argocd")
    for folder in labelled, twin:
        shutil.rmtree(folder / "charts/app")
        shutil.copytree(ECHO, folder / "charts/app")
    run("generate", "-f", labelled)
    shutil.copy(labelled / "deploy/bootstrap/root.yaml", repo / "random-root.yaml")
    registered = [
        f"{name}:{','.join(map('='.join, labels.items()))}"
        for name, labels in estate.clusters.items()
    ]

    flags = ["--apply", "random-root.yaml", "--mirror", f"{TWIN_URL}={labelled}"]
    flags += ["--server", "far=https://annex.example.com"]
    flags += ["--sync", "in-cluster", "--exec", "bash check.sh"]
    report = argocd_lab(repo, URL, CLUSTERS + registered, *flags, version=version)
    assert_deploys(from_lab(report)["p"], shown(twin))
    assert "all checks passed" in report["stderr"]
