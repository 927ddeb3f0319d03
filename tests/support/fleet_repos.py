"""Small hand-written Fleet repos, and what lint finds in them."""

import json

from gitopsmith.engines.fleet import lint
from gitopsmith.engines.fleet.scan.repo import scan
from gitopsmith.engines.inventory import read_inventory
from gitopsmith.problems.rule import select
from gitopsmith.system.source import WorkTree
from support import write

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"
OTHER = MAP.replace("settings", "other")
ROLE = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: read}\n"
KUSTOMIZATION = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
REMOTE = "helm:\n  repo: https://charts.example.com\n  chart: app\n  version: 1.2.3\n"
CHART = {"a/Chart.yaml": "name: a\n", "a/templates/x.yaml": "a: {{ .Values.a }}\n{{- end }}"}
PROD = "clusterSelector: {matchLabels: {env: prod}}"
PROD_EU = "clusterSelector: {matchLabels: {env: prod, region: eu}}"


def gitrepo(spec="paths: [a]", targets="[{clusterSelector: {}}]", name="shop", repo="shop"):
    return (
        f"apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {{name: {name}}}\nspec:\n"
        f"  repo: https://git.example.com/{repo}\n  targets: {targets}\n  {spec}\n"
    )


def raw(options="", **files):
    named = {f"a/{name}.yaml": text for name, text in files.items()}
    return {"a/fleet.yaml": options, "a/map.yaml": MAP} | named


def remote(more="", **files):
    return {"a/fleet.yaml": REMOTE + more} | {f"a/{name}.yaml": x for name, x in files.items()}


def two(a, b=""):
    return raw(a) | {"b/fleet.yaml": b, "b/map.yaml": OTHER}


def customized(*entries):
    return "targetCustomizations:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries)


def findings(root, files, clusters=()):
    export = "\n---\n".join(map(json.dumps, clusters)).encode()
    inventory = read_inventory(export, "clusters.yaml") if clusters else None
    return select(lint.check(scan(WorkTree(write(root, files)), inventory)))


def found(root, files, clusters=()):
    return [
        f"{each.rule.name} {each.place.file.name}:{each.place.line}"
        for each in findings(root, files, clusters)
    ]


FROM = "  valuesFrom: [{configMapKeyRef: {name: settings, key: KEY}}]\n"
AFTER_B = "dependsOn: [{name: shop-b}]\n"
BOTH = {"repo.yaml": gitrepo("paths: [a, b]")}
VALUES = "helm: {values: {a: 1}}"
