"""Every key of the spec, with its shape and what an editor says about it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gitopsmith.spec.shape import (
    Count,
    Data,
    Flag,
    Layered,
    ListOf,
    MapOf,
    OneOf,
    PassThrough,
    Record,
    Shape,
    Text,
)

VERSION = 1
ENGINES = ("fleet", "argocd")


def _dns(longest: int, dots: bool = False) -> Text:
    word = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
    pattern = f"(?=.{{1,{longest}}}$){word}" + rf"(\.{word})*" * dots
    rule = f"use at most {longest} lowercase letters, digits{', dots' * dots} and inner hyphens"
    return Text("", pattern, rule)


def _a(shape: Shape, doc: str) -> Shape:
    return replace(shape, doc=doc)


DNS_LABEL = _dns(63)
RELEASE = _dns(53, dots=True)
OBJECT_NAME = _dns(253, dots=True)
_LABEL_WORD = "[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "a label has at most 63 letters, digits and inner - _ ."
LABEL_KEY = Text("", f"([a-z0-9.-]{{1,253}}/)?{_LABEL_WORD}", _LABEL_RULE)
LABEL_VALUE = Text("", f"({_LABEL_WORD})?", _LABEL_RULE)
_LABELS = MapOf("", LABEL_VALUE, LABEL_KEY)
_GROUP_NAME = Text("", "[a-z0-9][a-z0-9_.-]{0,62}", "use lowercase letters, digits and - _ .")

# Nothing that reaches git or helm may start with a hyphen, and no address may hold a password.
_ADDRESS = r"(?![^/]*:[^/]*@)[A-Za-z0-9\[][^\s<>?#\\]*"
_NO_PASSWORD = "with no password in it: name a Secret in project.credentials"
_GIT_URL = Text(
    "",
    rf"(https?://|ssh://|git://|[\w][\w.-]*@){_ADDRESS}",
    f"write it like https://host/org/repo.git or git@host:org/repo.git, {_NO_PASSWORD}",
)
_CHART_REPO = Text(
    "", rf"(https?|oci)://{_ADDRESS}", f"it starts with https:// or oci://, {_NO_PASSWORD}"
)
_GIT_REF = Text("", r"\w[\w./+@-]*", "name a branch, tag or commit")
_FILE = OneOf(
    "",
    (
        Text(),
        Record("", {"path": Text(), "optional": Flag("Skip it if it is missing.")}, ("path",)),
    ),
)
FILES = OneOf("", (Text(), ListOf("", _FILE)))

_CHART = Record(
    "{repo, name, version}, {git, path, ref}, or {path} for a chart in this repo.",
    {
        "repo": _a(_CHART_REPO, "A Helm repository or OCI registry."),
        "name": Text("The chart's name there.", r"\w[\w./-]*", "use letters, digits and - _ . /"),
        "version": Text("The chart's version.", r"[\w<>=^~*!][\w .,|+<>=^~*!-]*", "give a version"),
        "git": _a(_GIT_URL, "A git repository that holds the chart."),
        "path": Text("The chart's folder."),
        "ref": _a(_GIT_REF, "A branch, tag or commit of `git`."),
        "url": Text(
            "A packed chart to download. Fleet only.",
            rf"https?://{_ADDRESS}",
            f"it starts with https://, {_NO_PASSWORD}",
        ),
    },
)
_SECRETS = Record(
    "An ExternalSecret, deployed before the chart.",
    {
        "store": _a(OBJECT_NAME, "The ClusterSecretStore to read."),
        "keys": MapOf(
            "Each key of the Secret, with its remote key or {key, property}.",
            OneOf("", (Text(), Record("", {"key": Text(), "property": Text()}, ("key",)))),
            Text("", "[A-Za-z0-9_.-]{1,253}", "a Secret's keys hold letters, digits and - _ ."),
        ),
        "name": _a(OBJECT_NAME, "The Secret's name. Default: <release>-secrets."),
        "apiVersion": Text("Default: external-secrets.io/v1."),
        "spec": Data("Merged into the ExternalSecret's spec."),
    },
)
_SYNC = Record(
    "How the engine applies changes.",
    {
        "auto": Flag("Apply changes without being asked. Default: true."),
        "prune": Flag("Delete objects that are no longer wanted. Default: true."),
        "selfHeal": Flag("Undo changes made on the cluster. Default: false."),
        "serverSide": Flag("Use server-side apply."),
        "timeout": Count("Seconds to wait for an install."),
        "takeOwnership": Flag("Adopt objects that exist already."),
    },
)
_DRIFT = Record(
    "",
    {
        "apiVersion": Text("The object's apiVersion, such as apps/v1."),
        "kind": Text("The object's kind."),
        "name": Text(),
        "namespace": DNS_LABEL,
        "paths": ListOf("JSON pointers.", Text("", "/.*", "write it like /spec/replicas")),
    },
    ("apiVersion", "kind", "paths"),
)
_VALUES_FROM = Record(
    "",
    {
        "secret": OBJECT_NAME,
        "configMap": OBJECT_NAME,
        "key": Text("Default: values.yaml."),
        "namespace": _a(DNS_LABEL, "Default: the service's."),
    },
)
_DEPENDENCY = OneOf(
    "",
    (
        Text(),
        Record("", {"name": Text(), "optional": Flag("Only where it is deployed.")}, ("name",)),
    ),
)
_NAME_PATTERN = Text(
    "", OBJECT_NAME.pattern.replace("a-z", "*a-z"), f"{OBJECT_NAME.rule}; * is the cluster's name"
)
_KEPT_NAME = OneOf("", (_NAME_PATTERN, Record("", {"name": _NAME_PATTERN, "release": RELEASE})))

_LIST, _SCALAR = ListOf("", Shape()), Text("", "(?s).*")
_HELM = {
    **dict.fromkeys(("repo", "chart", "version"), _SCALAR),
    **dict.fromkeys(("valuesFrom", "valuesFiles"), _LIST),
    "values": Data(),
}
_FLEET = PassThrough(
    "Merged into the options of the main bundle.",
    {
        "helm": PassThrough("", _HELM),
        "kustomize": Data(),
        "diff": PassThrough("", {"comparePatches": _LIST}),
        "yaml": PassThrough("", {"overlays": _LIST}),
        "dependsOn": _LIST,
        "downstreamResources": _LIST,
        "namespaceLabels": MapOf("", _SCALAR),
    },
)
_ARGOCD = PassThrough(
    "Merged into the spec of the main Application.",
    {
        "metadata": PassThrough("", dict.fromkeys(("labels", "annotations"), Data())),
        "project": _SCALAR,
        "destination": Data(),
        "source": PassThrough("", {"helm": PassThrough("", {"valueFiles": _LIST})}),
        "sources": ListOf("", Data()),
    },
)

SETTINGS = Record(
    fields={
        "chart": _CHART,
        "manifests": _a(FILES, "Kubernetes objects, deployed after the chart."),
        "manifestsBefore": _a(FILES, "Kubernetes objects, deployed before the chart."),
        "kustomize": Text("A folder with a kustomization."),
        "values": Data("Helm values."),
        "valuesFiles": _a(FILES, "Files of Helm values, below this layer's `values`."),
        "valuesFrom": ListOf("Values read on the cluster. Fleet only.", _VALUES_FROM),
        "namespace": _a(DNS_LABEL, "Default: the project's name."),
        "release": _a(RELEASE, "The Helm release. Default: the service's name."),
        "enabled": Flag("false leaves the service out."),
        "dependsOn": ListOf("Services to wait for, as a list.", _DEPENDENCY),
        "secrets": _SECRETS,
        "sync": _SYNC,
        "skipCrds": Flag("Leave out the chart's crds/."),
        "protect": Flag("Keep the workloads when the service is removed or renamed."),
        "ignoreDrift": ListOf("Fields that may change on the cluster.", _DRIFT),
        "namespaceLabels": _a(_LABELS, "Labels for the namespace."),
        "names": Record(
            "Names of bundles or Applications that exist already, by part.",
            {
                # The chart's release is `release`, which references and `show` give.
                "chart": OneOf("", (_NAME_PATTERN, Record("", {"name": _NAME_PATTERN}))),
                **dict.fromkeys(("manifests", "manifestsBefore", "secrets"), _KEPT_NAME),
            },
        ),
        "fleet": _FLEET,
        "argocd": _ARGOCD,
    },
    extensible=True,
    elsewhere="Helm values go under `values`",
)
_LAYER = Layered("", SETTINGS, "settings")
_SERVICE = Record(
    fields={
        **SETTINGS.fields,
        "only": ListOf("The groups and clusters that get the service, as a list."),
        "except": ListOf("The groups and clusters that do not, as a list."),
        "overrides": MapOf("Settings by group or cluster.", _LAYER),
    },
    extensible=True,
    elsewhere=SETTINGS.elsewhere,
)

_REQUIREMENT = Record(
    "",
    {
        "key": LABEL_KEY,
        "operator": Text(choices=("In", "NotIn", "Exists", "DoesNotExist")),
        "values": ListOf("", LABEL_VALUE),
    },
    ("key", "operator"),
)
_SCOPE = {
    "shared": Data("Values for << shared.… >>."),
    "defaults": _a(_LAYER, "Settings that every service starts from."),
}
_CLUSTER = Record(
    fields={
        "groups": ListOf("Its groups as a list, lowest first."),
        **_SCOPE,
        "target": Text(
            "The name that the engine knows it by. Default: the entry's name.",
            r"\w[^\x00-\x1f<>]*",
            "give the cluster's name as the engine shows it",
        ),
        "selector": Record(
            "A label selector: the entry stands for every cluster that matches.",
            {"matchLabels": _LABELS, "matchExpressions": ListOf("", _REQUIREMENT)},
        ),
        "workspace": _a(DNS_LABEL, "The Fleet workspace that it is in."),
    },
    extensible=True,
    elsewhere="settings go under `defaults`, or in a service's `overrides`",
)
_PROJECT = Record(
    "The name and the address of the GitOps repo.",
    {
        "name": _a(DNS_LABEL, "It starts the name of every bundle and Application."),
        "repo": _a(_GIT_URL, "The URL that the engine pulls this repo from."),
        "branch": _a(_GIT_REF, "Default: main."),
        "path": Text(
            "The generated folder. Default: deploy.",
            r"(\./)?[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*/?",
            "name a folder of its own inside the repo, in letters, digits and - _ . /",
        ),
        "engine": Text("Default: fleet.", choices=ENGINES),
        "rootName": _a(RELEASE, "The name of the GitRepo or the root Application."),
        "credentials": Record(
            "The names of Secrets for private repos.",
            {
                "git": _a(OBJECT_NAME, "The Secret for this repo."),
                "charts": Record(
                    "The Secret for private charts, and the repos that may receive it.",
                    {
                        "secret": _a(OBJECT_NAME, "The Secret's name."),
                        "repos": ListOf(
                            "The URLs that may receive the credentials.",
                            Text("", f"{_CHART_REPO.pattern}|{_GIT_URL.pattern}", _CHART_REPO.rule),
                        ),
                    },
                    ("secret", "repos"),
                ),
            },
        ),
        "fleet": Record(
            fields={
                "values": Text("Default: configmap.", choices=("configmap", "inline")),
                "workspace": _a(DNS_LABEL, "Default: fleet-default."),
                "gitRepo": Data("Merged into the GitRepo's spec."),
                "targetLabel": _a(LABEL_KEY, "Match `target` by this label, not by name."),
            }
        ),
        "argocd": Record(
            fields={
                "namespace": _a(DNS_LABEL, "Where Argo CD runs. Default: argocd."),
                "layout": Text(
                    "Default: applicationsets.", choices=("applicationsets", "applications")
                ),
                "appProject": Data("Merged into the AppProject's spec."),
            }
        ),
    },
    ("name", "repo"),
)

SECTIONS = {
    "groups": MapOf("Layers above a cluster.", Record("", _SCOPE, extensible=True), _GROUP_NAME),
    "clusters": MapOf("The clusters, by name.", _CLUSTER, _dns(63, dots=True)),
    "services": MapOf("The services, by name.", Layered("", _SERVICE, "service"), DNS_LABEL),
}
INCLUDED = Record(fields=SECTIONS, extensible=True)
ROOT = Record(
    fields={
        "version": Count(f"Start the spec with `version: {VERSION}`."),
        "project": _PROJECT,
        "include": ListOf("Globs of more spec files, as a list."),
        **_SCOPE,
        **SECTIONS,
    },
    required=("version", "project"),
    extensible=True,
)


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gitopsmith spec",
        **ROOT.schema()["anyOf"][0],
        "definitions": {
            "settings": SETTINGS.schema(partial=True)["anyOf"][0],
            "service": _SERVICE.schema(partial=True)["anyOf"][0],
        },
    }
