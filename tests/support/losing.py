"""Changes that delete claims. Each is refused, and is then pushed to an engine all the same."""

import shutil

from support import edit, run, write
from support.guarded import CHARTS, SETTINGS, chart
from support.objects import documents, named
from support.preview import commit

_STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
}
SERVICES = """
clusters: {dev: }
services:
  switch: {chart: {path: db}, values: {claim: switched-off, persist: true}}
  swap: {chart: {path: db}, values: {claim: swapped, persist: true}}
  prefix: {kustomize: k}
  late: {manifests: [late.yaml, late-map.yaml]}
  kept: {manifests: [kept.yaml, kept-map.yaml]}
  hook: {chart: {path: hooked}, values: {tag: one}}
  owner: {manifests: namespace.yaml, namespace: shared, sync: {takeOwnership: true}}
  orders: {manifests: orders.yaml, namespace: shared, protect: true, dependsOn: [owner]}
"""
LOST = ["switched-off", "swapped", "prefixed", "late"]


def claim(name, annotations=None):
    body = named("v1", "PersistentVolumeClaim", name, spec=_STORAGE)
    body["metadata"]["annotations"] = annotations or {}
    return documents(body)


FILES = CHARTS | chart("hooked", claim=claim("hooked"), settings=SETTINGS)
FILES |= {
    "k/kustomization.yaml": "resources: [claim.yaml]\n",
    "k/claim.yaml": claim("prefixed"),
    "late.yaml": claim("late"),
    "kept.yaml": claim("kept", KEEP),
    "late-map.yaml": documents(named("v1", "ConfigMap", "late")),
    "kept-map.yaml": documents(named("v1", "ConfigMap", "kept")),
    "namespace.yaml": documents(named("v1", "Namespace", "shared")),
    "orders.yaml": claim("orders"),
}


def make_hook(deploy, event):
    """Turn the claim `hooked` into a hook, in the generated copy, as `generate` would not."""
    [copy] = (path for path in deploy.glob("**/claim.yaml") if "hooked" in path.read_text())
    copy.write_text(claim("hooked", {"helm.sh/hook": event}))


def second_state(first, folder, event):
    """Make the changes in a clone of `first`, see each refused, and give their output."""
    repo = commit(shutil.copytree(first, folder / "clone"))
    spec = repo / "gitopsmith.yaml"
    edit(spec, "switched-off, persist: true", "switched-off, persist: false")
    edit(spec, "swap: {chart: {path: db}", "swap: {chart: {path: web}")
    edit(repo / "k/kustomization.yaml", "resources", "namePrefix: x-\nresources")
    write(repo, {"late.yaml": claim("late", KEEP)})  # the annotation is never deployed
    edit(spec, "late.yaml, ", "")
    edit(spec, "kept.yaml, ", "")
    edit(spec, "tag: one", "tag: two")
    said = run("generate", "-f", repo, code=1).stderr
    assert all(f"the PersistentVolumeClaim {name} of" in said for name in LOST), said
    assert "kept" not in said

    edit(spec, ", dependsOn: [owner]", "")
    edit(spec, "  owner:", "  #")
    said = run("generate", "-f", repo, "--allow-removal", code=1).stderr
    assert "the Namespace shared of owner, and with it the objects of orders" in said

    run("generate", "-f", repo, "-o", folder / "unguarded")
    make_hook(folder / "unguarded/deploy", event)
    write(repo, {"hooked/templates/claim.yaml": claim("hooked", {"helm.sh/hook": event})})
    assert "deletes the PersistentVolumeClaim hooked" in run("generate", "-f", repo, code=1).stderr
    return folder / "unguarded/deploy"
