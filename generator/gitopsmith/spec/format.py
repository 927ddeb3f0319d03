"""Every key of the spec, with its shape and what an editor says about it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Protocol

from gitopsmith.base.trees import Json, Map
from gitopsmith.spec import names
from gitopsmith.spec.settings import SettingsTable, shapes_of
from gitopsmith.spec.shape import (
    Count,
    Layered,
    ListOf,
    MapOf,
    OneOf,
    PassThrough,
    Record,
    Shape,
    SharedData,
    Text,
)

VERSION = 1


class EngineFormat(Protocol):
    """An engine's own part of the spec: the key of its name, in `project` and among settings."""

    project_shape: Record = Record()
    project_defaults: ClassVar[Mapping[str, Json]] = {}
    settings_shape: PassThrough = PassThrough()

    def workspace(self, options: Map, target: str | None, given: str | None) -> str:
        """A cluster entry's workspace. Entries in different ones never stand for one cluster."""
        return ""

    def has_own_source(self, options: Map) -> bool:
        """Whether a service's options say what to deploy, should it have nothing else."""
        return False

    def target_label(self, options: Map) -> str | None:
        """The cluster label that holds a `target`, if that is not the cluster's name."""
        return None


_REQUIREMENT = Record(
    "",
    {
        "key": names.LABEL_KEY,
        "operator": Text(choices=("In", "NotIn", "Exists", "DoesNotExist")),
        "values": ListOf("", names.LABEL_VALUE),
    },
    ("key", "operator"),
)
_SELECTOR = Record("", {"matchLabels": names.LABELS, "matchExpressions": ListOf("", _REQUIREMENT)})
_PATH = Text(
    "The generated folder. Default: deploy.",
    r"(\./)?[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*/?",
    "name a folder of its own inside the repo, in letters, digits and - _ . /",
)
_REPO_URL = Text("", f"{names.CHART_REPO.pattern}|{names.GIT_URL.pattern}", names.CHART_REPO.rule)
_CHART_CREDENTIALS = Record(
    "The Secret for private charts, and the repos that may receive it.",
    {
        "secret": names.OBJECT_NAME.about("The Secret's name."),
        "repos": ListOf("The URLs that may receive the credentials.", _REPO_URL),
    },
    ("secret", "repos"),
)
_CREDENTIALS = Record(
    "The names of Secrets for private repos.",
    {"git": names.OBJECT_NAME.about("The Secret for this repo."), "charts": _CHART_CREDENTIALS},
)
_ADDRESSING = {
    "target": Text(
        "The name that the engine knows it by. Default: the entry's name.",
        r"\w[^\x00-\x1f<>]*",
        "give the cluster's name as the engine shows it",
    ),
    "selector": _SELECTOR.about(
        "A label selector: the entry stands for every cluster that matches."
    ),
    "yieldsTo": ListOf("Earlier selector entries that may take its clusters, as a list."),
    "workspace": names.DNS_LABEL.about("The Fleet workspace that it is in."),
}

_CHECK = Record(
    "What the clusters have from elsewhere, for `check`.",
    {
        "schemas": ListOf("Files or folders with CRDs, as a list."),
        "provided": ListOf(
            "API groups whose kinds are not checked, as a list.",
            Text("", r"[a-z0-9*.-]+", "name an API group, such as cert-manager.io"),
        ),
    },
)
_KIND = Text(
    "",
    r"[A-Za-z][A-Za-z0-9]*(\.[a-z0-9.-]+)?",
    "name a kind with its API group, such as Cluster.postgresql.cnpg.io",
)
_DATA = Record(
    "Which kinds of object hold data, so that deleting one needs --allow-removal.",
    {
        "kinds": ListOf("More kinds that hold data, each as KIND.GROUP, as a list.", _KIND),
        "except": ListOf("Kinds that hold none, each as KIND.GROUP, as a list.", _KIND),
    },
)
_BUILD_PRODUCTS = ListOf("Files or folders that git ignores and that may be deployed, as a list.")
_PARAGRAPH = Text("", r"\s*\S[\s\S]*", "it cannot be empty")
_RULE = Record(
    fields={
        "only": ListOf("The groups and clusters where it holds, as a list."),
        "except": ListOf("The groups and clusters where it does not, as a list."),
        "kinds": ListOf(
            "It runs on each `object` of these kinds, as a list. Default: once for a deployment.",
            Text("", "[A-Za-z][A-Za-z0-9]*", "name a kind, such as Deployment"),
        ),
        "assert": _PARAGRAPH.about("A CEL expression that must be true."),
        "message": _PARAGRAPH.about("What a finding says."),
        "severity": Text("Default: error.", choices=("error", "warning")),
    },
    required=("assert",),
    extensible=True,
)
_INSTALLED_AS = "The name in its generated files, bundles and Applications. `rename` sets it."
_INSTALLATION = Text("The name of the installation that it belongs to.")
_CONTEXT = Text("The kubectl context that `status` uses.", r"\w[^\x00-\x1f]*", "name a context")
_RULE_NAME = Text("", "[A-Za-z0-9][A-Za-z0-9_-]{0,62}", "use letters, digits and - _")


class Format:
    """The whole format, for some engines by name. The first is the default."""

    def __init__(self, engines: Mapping[str, EngineFormat]) -> None:
        self.engines = engines
        self.default_engine = next(iter(engines))
        engine_settings = {name: engine.settings_shape for name, engine in engines.items()}
        self.settings = Record(
            fields=shapes_of(SettingsTable) | engine_settings,
            extensible=True,
            elsewhere="Helm values go under `values`",
        )
        layer = Layered("", self.settings, "settings")
        service_keys = {
            "only": ListOf("The groups and clusters that get the service, as a list."),
            "except": ListOf("The groups and clusters that do not, as a list."),
            "overrides": MapOf("Settings by group, by cluster, or by GROUP+GROUP.", layer),
            "extends": OneOf("A template, or a list of them, lowest first.", (Text(), ListOf())),
            "forEach": Shape("A map, or a list of names: each key makes the service NAME-KEY."),
            "installedAs": names.DNS_LABEL.about(_INSTALLED_AS),
        }
        self._service = replace(self.settings, fields={**self.settings.fields, **service_keys})
        scope: dict[str, Shape] = {
            "shared": SharedData("Values for << shared.… >>."),
            "defaults": layer.about("Settings that every service starts from."),
        }
        group = Record(
            fields={
                "selector": _SELECTOR.about("It holds each selected cluster whose labels match."),
                **scope,
                "installation": _INSTALLATION,
                "kubernetes": names.KUBERNETES,
            },
            extensible=True,
        )
        cluster = Record(
            fields={
                "groups": ListOf("Its groups as a list, lowest first."),
                **scope,
                **_ADDRESSING,
                "installation": _INSTALLATION,
                "installedAs": names.CLUSTER_NAME.about(_INSTALLED_AS),
                "kubernetes": names.KUBERNETES,
            },
            extensible=True,
            elsewhere="settings go under `defaults`, or in a service's `overrides`",
        )
        service = Layered("", self._service, "service")
        self.sections = {
            "groups": MapOf("Layers above a cluster.", group, names.GROUP_NAME),
            "clusters": MapOf("The clusters, by name.", cluster, names.CLUSTER_NAME),
            "templates": MapOf("What services can extend, by name.", service, names.GROUP_NAME),
            "services": MapOf("The services, by name.", service, names.DNS_LABEL),
            "rules": MapOf("Your own rules for `check`, by name.", _RULE, _RULE_NAME),
        }
        self.included = Record(fields={"shared": scope["shared"], **self.sections}, extensible=True)
        project = self._project_shape()
        installation = self._installation_shape(project)
        self.root = Record(
            fields={
                "version": Count(f"Start the spec with `version: {VERSION}`."),
                "project": project,
                "installations": MapOf(
                    "Several installations of an engine, by name. Each has a folder of its own.",
                    installation,
                    names.DNS_LABEL,
                ),
                "include": ListOf("Globs of more spec files, as a list."),
                "stages": ListOf("The groups and clusters that a release goes through, as a list."),
                **scope,
                **self.sections,
            },
            required=("version", "project"),
            extensible=True,
        )

    def _project_shape(self) -> Record:
        fields = {
            "name": names.DNS_LABEL.about("It starts the name of every bundle and Application."),
            "repo": names.GIT_URL.about("The URL that the engine pulls this repo from."),
            "branch": names.GIT_REF.about("Default: main."),
            "path": _PATH,
            "engine": Text(f"Default: {self.default_engine}.", choices=tuple(self.engines)),
            "rootName": names.RELEASE.about("The name of the GitRepo or the root Application."),
            "credentials": _CREDENTIALS,
            "check": _CHECK,
            "data": _DATA,
            "buildProducts": _BUILD_PRODUCTS,
            **{name: engine.project_shape for name, engine in self.engines.items()},
        }
        return Record("The name and the address of the GitOps repo.", fields, ("name", "repo"))

    def _installation_shape(self, project: Record) -> Record:
        docs = {
            "engine": "Its engine. Default: the project's.",
            "path": "Its generated folder. Default: NAME below the project's.",
            "rootName": "The name of its GitRepo or root Application. Default: the project's.",
            **{key: f"Merged over project.{key}." for key in ("credentials", *self.engines)},
        }
        fields = {key: project.fields[key].about(doc) for key, doc in docs.items()}
        return Record(fields=fields | {"context": _CONTEXT}, extensible=True)

    def json_schema(self) -> Json:
        return {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "gitopsmith spec",
            **self.root.schema()["anyOf"][0],
            "definitions": {
                "settings": self.settings.schema(partial=True)["anyOf"][0],
                "service": self._service.schema(partial=True)["anyOf"][0],
            },
        }
