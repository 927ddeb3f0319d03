"""A spec in a subfolder, and a move of its generated folder, on real Argo CD."""

import shutil

from support import edit, run, write
from support.deployed import ECHO
from support.preview import commit
from support.syncs import EVENTUALLY, SPEC, URL
from support.tools import argocd_lab

STEPS = """
    uids() { kubectl get -A applications,configmaps -o custom-columns=:.metadata.uid; }
    refresh() {
      kubectl annotate -n argocd --overwrite applications --all argocd.argoproj.io/refresh=hard
    }
    kubectl annotate -n argocd applications --all argocd.argoproj.io/skip-reconcile-
    eventually 'kubectl get -n p configmap app-echo'
    uids > ~/before
    cd infra; mv next gitops
    %s
    eventually 'kubectl get -n argocd application p-root -o json | grep "path does not exist"'
    git rm -qr deploy; git add -A; git commit -qm move; refresh
    eventually 'kubectl get -n argocd application p-app-dev -o yaml | grep " path: infra/gitops/"'
    eventually '! kubectl get -n argocd applications -o yaml | grep -E "ComparisonError|OutOfSync"'
    uids | diff ~/before -
    echo all checks passed
"""


def test_the_steps_for_a_move_within_a_monorepo_make_nothing_anew(tmp_path):
    infra = write(tmp_path / "infra", {"gitopsmith.yaml": SPEC + "  app: {values: {a: 1}}"})
    shutil.copytree(ECHO, infra / "echo")
    run("generate", "-f", commit(tmp_path) / "infra")
    commit(tmp_path)
    edit(infra / "gitopsmith.yaml", "name: p,", "name: p, path: gitops,")
    said = run("generate", "-f", infra, "--allow-removal").stderr
    step = next(line for line in said.splitlines() if "BEFORE" in line).partition("run: ")[2]
    (infra / "gitops").rename(infra / "next")
    write(tmp_path, {"check.sh": EVENTUALLY + STEPS % step})
    flags = ["--sync", "in-cluster", "--exec", "bash check.sh"]
    report = argocd_lab(tmp_path, URL, ["dev"], *flags, apply="infra/deploy/bootstrap")
    assert "all checks passed" in report["stderr"]
