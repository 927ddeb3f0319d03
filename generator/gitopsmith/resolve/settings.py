"""Read a deployment's merged settings, and check what only the whole of them shows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from gitopsmith.base import meter
from gitopsmith.base.trees import Map, find
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import GitopsmithError, Problem, error, some
from gitopsmith.resolve.external_secret import external_secret
from gitopsmith.resolve.files import Manifest
from gitopsmith.resolve.folders import Folders, LocalChart, LocalKustomization
from gitopsmith.resolve.plan import chart_form
from gitopsmith.resolve.scalars import Scalars
from gitopsmith.resolve.terms import Scope
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.model import Spec
from gitopsmith.spec.settings import SettingsTable
from gitopsmith.spec.shape import Reading
from gitopsmith.spec.table import fields_from, shown

T = TypeVar("T")

# For each form of chart: the keys that it needs, and the others that it may have.
_CHART_KEYS = {
    "repo": (("repo", "name", "version"), ()),
    "git": (("git", "ref"), ("path",)),
    "path": (("path",), ("ref",)),
    "url": (("url",), ()),
}


ALWAYS_LISTED = ("namespace", "release", "chart", "dependsOn", "values", "manifests", "sync")
_LISTED_FIRST = (*ALWAYS_LISTED, "manifestsBefore", "externalSecret")


class Dependency(NamedTuple):
    name: str
    optional: bool
    entry: str  # empty for the service's own
    value: Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings(SettingsTable):
    """The merged settings, and what they lead to. Deployments that agree share one instance."""

    value: Value  # as merged, for the place of each setting
    local_chart: LocalChart | None
    kustomization: LocalKustomization | None
    external_secret: Manifest | None
    dependencies: tuple[Dependency, ...]
    engine: str  # the project's
    engine_options: Map  # under that name
    options_by_engine: dict[str, Map]
    has_own_source: bool  # those options say what to deploy, should there be nothing else

    @cached_property
    def listed(self) -> Map:
        """As the commands list them, less what only a deployment has."""
        given = dict.fromkeys(_LISTED_FIRST) | shown(self) | self.options_by_engine
        return given | {
            "dependsOn": [],
            "values": {},
            "manifests": [],
            "sync": shown(self.sync),
            "manifestsBefore": [],
            "externalSecret": self.external_secret and self.external_secret.body,
            "kustomize": self.kustomization and self.kustomization.path,
        }


class SettingsReader:
    def __init__(self, spec: Spec, folders: Folders, scalars: Scalars) -> None:
        self._spec, self._folders, self._once = spec, folders, Memo()
        self._scalars = scalars

    def read(self, value: Value, scope: Scope, service: str) -> Settings:
        return self._once((value, service), self._read, value, scope, service)

    def _read(self, value: Value, scope: Scope, service: str) -> Settings:
        meter.charge(value.size // 32, value)
        value = self._with_settled_data(value, service)
        format, project, reading = self._spec.format, self._spec.project, Reading()
        data = format.settings.read(value, "", reading)
        if value.varies_by & LIVE:
            reading.problems = _live_settings(value) or reading.problems
        if reading.problems:
            raise GitopsmithError(*reading.problems)

        def attempt(work: Callable[..., T], *arguments: object) -> T | None:
            try:
                return work(*arguments)
            except GitopsmithError as failure:
                reading.problems += failure.problems
                return None

        chart, kustomize = data.get("chart"), data.get("kustomize")
        form = None if chart is None else attempt(_check_chart, chart, value.at("chart"))
        local_chart = kustomization = None
        if form == "path":
            key: tuple[object, ...] = "chart", chart["path"], chart.get("ref")
            local_chart = attempt(self._once, key, self._local_chart, chart, value.at("chart"))
        if kustomize:
            key, place = ("kustomize", kustomize), value.at("kustomize").place
            kustomization = attempt(self._once, key, self._folders.kustomization, kustomize, place)
        _check_values_from(data.get("valuesFrom", []), value, reading)

        for key in data.get("labels", ()):
            if key.startswith("gitopsmith/"):
                reading.refuse(f"the label {key} is generated", value.at("labels", key).place)
        settings = Settings(
            **fields_from(SettingsTable, {"namespace": project.name, "release": service} | data),
            value=value,
            local_chart=local_chart,
            kustomization=kustomization,
            external_secret=attempt(external_secret, data.get("secrets", {}), value, scope),
            dependencies=_dependencies(data.get("dependsOn", []), value.at("dependsOn")),
            engine=project.engine,
            engine_options=data.get(project.engine, {}),
            has_own_source=format.engines[project.engine].has_own_source(
                data.get(project.engine, {})
            ),
            options_by_engine={name: data.get(name, {}) for name in format.engines},
        )
        if reading.problems:
            raise GitopsmithError(*reading.problems)
        return settings

    def _with_settled_data(self, settings: Value, service: str) -> Value:
        """Settle the scalars of the settings that hold free data. All others have a shape."""
        if spec := find(settings, ("secrets", "spec")):
            self._scalars.checked(spec, service=service)
        engine = self._spec.project.engine
        if engine not in settings.data:
            return settings
        options = self._scalars.checked(settings.data[engine], service=service)
        return Value(settings.data | {engine: options}, settings.node, settings.layer)

    def _local_chart(self, chart: dict[str, str], given: Value) -> LocalChart:
        if "ref" not in chart:
            return self._folders.chart(chart["path"], given.at("path").place)
        from gitopsmith.resolve.pins import pinned_chart  # most specs never start git

        return pinned_chart(self._spec, chart["path"], chart["ref"], given.at("ref").place)


def _check_values_from(sources: list[dict[str, str]], settings: Value, reading: Reading) -> None:
    for index, source in enumerate(sources):
        meter.charge(index // 4)
        place = settings.at("valuesFrom").data[index].place
        if ("secret" in source) == ("configMap" in source):
            reading.refuse("an entry of valuesFrom needs `secret` or `configMap`", place)
        elif source in sources[:index]:
            # Fleet reads the repeat on some clusters, and drops it on others.
            reading.refuse("valuesFrom lists this entry twice", place, "keep the later one")


def _live_settings(value: Value) -> list[Problem]:
    help = "the engine fills live values in only inside values, manifests and secrets"
    return [
        Problem(f"{path} cannot hold a live value", leaf.place, help)
        for path, leaf in value.leaves()
        if leaf.varies_by & LIVE and path[:2] not in (("secrets", "keys"), ("secrets", "spec"))
    ]


def _check_chart(chart: dict[str, str], value: Value) -> str:
    form = chart_form(chart)
    help = "a chart is {repo, name, version}, {git, path, ref} or {path}"
    if form is None:
        raise error("this chart does not say where it comes from", value.place, help)
    needed, optional = _CHART_KEYS[form]
    if missing := [key for key in needed if key not in chart]:
        raise error(f"this chart needs {some(missing)}", value.place, help)
    for key in chart:
        if key not in needed + optional:
            raise error(f"a chart with `{form}` has no {key}", value.at(key).place, help)
    if form == "repo" and "/" in chart["name"] and not chart["repo"].startswith("oci://"):
        help = f"write {chart['name'].rpartition('/')[2]}, without your alias for the repo"
        raise error("a chart's name has no slash", value.at("name").place, help)
    if form == "git" and {"..", ""} & set(chart.get("path", ".").rstrip("/").split("/")):
        raise error("this path must stay inside the chart's repo", value.at("path").place)
    return form


def _dependencies(entries: list[str | Map], value: Value) -> tuple[Dependency, ...]:
    given: list[Map] = [each if isinstance(each, dict) else {"name": each} for each in entries]
    return tuple(
        Dependency(each["name"], each.get("optional", False), each.get("entry", ""), value.data[at])
        for at, each in enumerate(given)
    )
