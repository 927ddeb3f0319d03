"""What real Argo CD does to claims after each change that the guard refuses."""

import shutil

from support import losing, run, write
from support.syncs import URL, run_script

HOOK = "pre-install"
PROJECT = f"""
version: 1
project: {{name: p, repo: "{URL}", engine: argocd}}
defaults:
  argocd: {{syncPolicy: {{retry: {{backoff: {{duration: 1s}}}}}}}}
"""
# No pod runs, so nothing binds a claim, and a sync would wait for a hook to be healthy.
SCRIPT = """
    field() { get "$1" "$2" --ignore-not-found -o "jsonpath={.metadata.$3}"; }
    is_gone() { [ -z "$(field "$1" "$2" uid)" ] || [ -n "$(field "$1" "$2" deletionTimestamp)" ]; }
    for claim in LOST kept hooked; do eventually "get pvc $claim"; done
    eventually "kubectl get -n shared pvc orders"
    eventually "kubectl get namespace shared -o yaml | grep tracking-id.*p-owner"
    bound='{"status": {"phase": "Bound"}}'
    kubectl patch -n p pvc hooked --subresource=status --type=merge -p "$bound"
    eventually "get configmap hook"
    kept=$(field pvc kept uid) hooked=$(field pvc hooked uid)

    push_next
    for claim in LOST; do eventually "is_gone pvc $claim"; done
    eventually "is_gone namespace shared"
    eventually 'is_gone pvc hooked || [ "$(field pvc hooked uid)" != "$hooked" ]'
    if is_gone pvc kept || [ "$(field pvc kept uid)" != "$kept" ]; then exit 1; fi
""".replace("LOST", " ".join(losing.LOST))


def test_the_refused_changes_would_have_deleted_claims(tmp_path):
    # Both services start at once, and the one that only creates the Namespace may overwrite it.
    services = losing.SERVICES.replace("takeOwnership: true", "selfHeal: true")
    repo = write(tmp_path / "repo", losing.FILES | {"gitopsmith.yaml": PROJECT + services})
    run("generate", "-f", repo)
    shutil.copytree(losing.second_state(repo, tmp_path, HOOK), repo / "next")
    losing.make_hook(repo / "deploy", HOOK)
    run_script(repo, SCRIPT)
