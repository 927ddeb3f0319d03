"""`status` on an Argo CD that has synced what the sets give, before and after a relabelling."""

import base64
import json
import os
import shutil

import pytest

from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory
from gitopsmith.system.source import WorkTree
from support import run, write
from support.applications import export
from support.deployed import ECHO
from support.preview import commit, git

SPEC = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git", engine: argocd}
defaults: {chart: {path: echo}}
groups:
  pi: {selector: {matchLabels: {hardware: pi}}}
  with-dns: {selector: {matchLabels: {dns: "true"}}}
  with-logs: {selector: {matchLabels: {logs: "true"}}}
clusters:
  depot:
  shops: {selector: {matchLabels: {kind: shop}}}
services:
  till:
    overrides:
      pi: {values: {size: small}}
      depot: {values: {zone: '<< live.labels.zone | default("main") >>'}}
  dns: {only: [with-dns]}
  logs: {only: [with-logs]}
"""
LABELS = {
    "depot": {"zone": "007"},
    "one": {"kind": "shop", "hardware": "pi", "dns": "true"},
    "two": {"kind": "shop"},
}


@pytest.fixture
def status(tmp_path, monkeypatch):
    """Gives the states when clusters have the labels `now`, and Argo CD has synced for `synced`."""
    repo = write(tmp_path / "repo", {"gitopsmith.yaml": SPEC})
    shutil.copytree(ECHO, repo / "echo")
    git(repo, "init", "-q", "-b", "main")
    run("generate", "-f", repo)
    head = git(commit(repo), "rev-parse", "HEAD").strip()
    write(tmp_path, {"bin/kubectl": f'#!/bin/sh\nexec cat {tmp_path}/answers/"$2"\n'})
    (tmp_path / "bin/kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def look(now, synced):
        applications = scan(WorkTree(repo), Inventory(tuple(export(**synced)))).applications
        answers = {
            "applications.argoproj.io": [_synced(app, head) for app in applications],
            "applicationsets.argoproj.io": [],
            "secrets": [_secret(name, labels) for name, labels in now.items()],
        }
        for kind, items in answers.items():
            write(tmp_path, {f"answers/{kind}": json.dumps({"items": items}).encode()})
        rows = json.loads(run("status", "-f", repo, "--format", "json", code=None).stdout)
        return sorted(
            (row["service"], row["cluster"], row.get("target", ""), row["state"]) for row in rows
        )

    return look


def _synced(application, revision):
    manifest = application.manifest
    owners = [{"kind": "ApplicationSet", "name": application.set_name}]
    metadata = manifest["metadata"] | {"ownerReferences": owners if application.set_name else []}
    compared = {"sources": manifest["spec"].get("sources", [])}
    sync = {"status": "Synced", "revision": revision, "comparedTo": compared}
    state = {"sync": sync, "health": {"status": "Healthy"}}
    if "cluster-lacks-" in str(manifest):
        state["conditions"] = [{"type": "ComparisonError", "message": "no such file"}]
    return {"metadata": metadata, "spec": manifest["spec"], "status": state}


def _secret(name, labels):
    data = {"name": base64.b64encode(name.encode()).decode()}
    return {"metadata": {"name": name, "labels": labels}, "data": data}


def test_each_cluster_is_judged_by_its_variant_and_an_unasked_add_on_is_not_missing(status):
    assert status(now=LABELS, synced=LABELS) == [
        ("dns", "shops+with-dns", "one", "ready"),
        ("till", "depot", "", "ready"),
        ("till", "shops", "two", "ready"),
        ("till", "shops+pi", "one", "ready"),
    ]


def test_new_labels_show_until_argo_cd_has_followed_them(status):
    relabelled = LABELS | {"depot": {"zone": "008"}, "one": {"kind": "shop", "logs": "true"}}
    assert status(now=relabelled, synced=LABELS) == [
        ("dns", "shops", "one", "leftover"),
        ("logs", "shops+with-logs", "one", "missing"),
        ("till", "depot", "", "behind"),
        ("till", "shops", "one", "behind"),
        ("till", "shops", "two", "ready"),
    ]


def test_an_entry_without_clusters_is_missing_once_and_without_its_add_ons(status):
    assert status(now={"other": {}}, synced={"other": {}}) == [
        ("till", "depot", "", "missing"),
        ("till", "shops", "", "missing"),
    ]
