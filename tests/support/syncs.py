"""Real syncs by Argo CD on an empty cluster, then a second commit."""

import shutil

from support import run, write
from support.deployed import ECHO
from support.tools import argocd_lab

URL = "https://git.example.com/p.git"
SPEC = f"""
version: 1
project: {{name: p, repo: "{URL}", engine: argocd, argocd: {{layout: applicationsets}}}}
defaults:
  chart: {{path: echo}}
  argocd: {{syncPolicy: {{retry: {{backoff: {{duration: 1s}}}}}}}}
clusters: {{dev: }}
services:
"""
EVENTUALLY = """
    set -eu
    eventually() {
      for _ in $(seq 150); do eval "$1" >/dev/null 2>&1 && return; sleep 1; done
      local columns=:.metadata.name,:.status.sync.status,:.status.operationState.message
      echo "never true: $1"; kubectl get applications -n argocd -o custom-columns=$columns; exit 1
    }
"""
HELPERS = """
    get() { kubectl get -n p "$@"; }
    push_next() {
      rm -r deploy; mv next deploy; git add -A; git commit -qm next
      kubectl annotate -n argocd --overwrite applications --all argocd.argoproj.io/refresh=hard
    }
    # From here on, only the generated policy syncs.
    kubectl annotate -n argocd applications --all argocd.argoproj.io/skip-reconcile-
"""


def sync_twice(repo, change, script, version=None):
    """The script sees the first commit synced, and can `push_next`."""
    shutil.copytree(ECHO, repo / "echo")
    run("generate", "-f", repo)
    shutil.copytree(repo / "deploy", repo / "first")
    change(repo / "gitopsmith.yaml")
    run("generate", "-f", repo, "--allow-removal")
    (repo / "deploy").rename(repo / "next")
    (repo / "first").rename(repo / "deploy")
    run_script(repo, script, version)


def run_script(repo, script, version=None):
    """The script sees `deploy` synced, and can `push_next`, which puts `next` in its place."""
    write(repo, {"check.sh": EVENTUALLY + HELPERS + script + "    echo all checks passed\n"})
    flags = ["--sync", "in-cluster", "--exec", "bash check.sh"]
    report = argocd_lab(repo, URL, ["dev"], *flags, version=version)
    assert "all checks passed" in report["stderr"]
