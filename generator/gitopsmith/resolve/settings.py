"""Read a deployment's merged settings, and check what only the whole of them shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from gitopsmith import meter
from gitopsmith.errors import GitopsmithError, Problem, error, some
from gitopsmith.resolve.estate import Dependency, Manifest, Settings, Sync
from gitopsmith.resolve.folders import Folders
from gitopsmith.resolve.memo import Memo
from gitopsmith.resolve.plan import chart_form
from gitopsmith.resolve.terms import Scope
from gitopsmith.resolve.value import LIVE, Layer, Value, build
from gitopsmith.spec.format import SETTINGS
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.shape import Reading
from gitopsmith.trees import add_to

T = TypeVar("T")

# For each form of chart: the keys that it needs, and the others that it may have.
_CHART_KEYS = {
    "repo": (("repo", "name", "version"), ()),
    "git": (("git", "ref"), ("path",)),
    "path": (("path",), ()),
    "url": (("url",), ()),
}
_SECRET_NAME = KeyPath(("service", "secret"))


class SettingsReader:
    def __init__(self, folders: Folders) -> None:
        self._folders, self._once = folders, Memo()

    def read(self, value: Value, scope: Scope, project: str, service: str) -> Settings:
        return self._once((value, service), self._read, value, scope, project, service)

    def _read(self, value: Value, scope: Scope, project: str, service: str) -> Settings:
        meter.charge(value.size // 32, value)
        reading = Reading()
        data = SETTINGS.read(value, "", reading)
        if value.owners & LIVE:
            reading.problems = _live_settings(value) or reading.problems
        if reading.problems:
            raise GitopsmithError(*reading.problems)

        def attempt(work: Callable[..., T], *arguments: Any) -> T | None:
            try:
                return work(*arguments)
            except GitopsmithError as failure:
                reading.problems += failure.problems
                return None

        chart, kustomize, sync = data.get("chart"), data.get("kustomize"), data.get("sync", {})
        form = None if chart is None else attempt(_check_chart, chart, value.at("chart"))
        local_chart = kustomization = None
        if form == "path":
            key, place = ("chart", chart["path"]), value.at("chart", "path").place
            local_chart = attempt(self._once, key, self._folders.chart, chart["path"], place)
        if kustomize:
            key, place = ("kustomize", kustomize), value.at("kustomize").place
            kustomization = attempt(self._once, key, self._folders.kustomization, kustomize, place)
        for index, source in enumerate(data.get("valuesFrom", ())):
            meter.charge(index // 4)
            place = value.at("valuesFrom").data[index].place
            if ("secret" in source) == ("configMap" in source):
                reading.refuse("an entry of valuesFrom needs `secret` or `configMap`", place)
            elif source in data["valuesFrom"][:index]:
                # Fleet reads the repeat on some clusters, and drops it on others.
                reading.refuse("valuesFrom lists this entry twice", place, "keep the later one")
        settings = Settings(
            value=value,
            namespace=data.get("namespace", project),
            release=data.get("release", service),
            chart=chart,
            local_chart=local_chart,
            kustomize=kustomization,
            external_secret=attempt(_external_secret, data.get("secrets", {}), value, scope),
            dependencies=_dependencies(data.get("dependsOn", []), value.at("dependsOn")),
            sync=Sync(
                auto=sync.get("auto", True),
                prune=sync.get("prune", True),
                self_heal=sync.get("selfHeal", False),
                server_side=sync.get("serverSide", False),
                timeout=sync.get("timeout"),
                take_ownership=sync.get("takeOwnership", False),
            ),
            skip_crds=data.get("skipCrds", False),
            protect=data.get("protect", False),
            ignore_drift=data.get("ignoreDrift", []),
            namespace_labels=data.get("namespaceLabels", {}),
            values_from=data.get("valuesFrom", []),
            names={
                part: {"name": name} if isinstance(name, str) else name
                for part, name in data.get("names", {}).items()
            },
            fleet=data.get("fleet", {}),
            argocd=data.get("argocd", {}),
        )
        if reading.problems:
            raise GitopsmithError(*reading.problems)
        return settings


def _live_settings(value: Value) -> list[Problem]:
    help = "the engine fills live values in only inside values, manifests and secrets"
    return [
        Problem(f"{path} cannot hold a live value", leaf.place, help)
        for path, leaf in value.leaves()
        if leaf.owners & LIVE and path[:2] not in (("secrets", "keys"), ("secrets", "spec"))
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


def _dependencies(entries: list[Any], value: Value) -> tuple[Dependency, ...]:
    given = (each if isinstance(each, dict) else {"name": each} for each in entries)
    return tuple(
        Dependency(entry["name"], entry.get("optional", False), value.data[index])
        for index, entry in enumerate(given)
    )


def _external_secret(secrets: dict[str, Any], settings: Value, scope: Scope) -> Manifest | None:
    value = settings.at("secrets")
    if not _wants_secret(secrets, value):
        return None

    def text(*keys: str) -> Value:
        found = value.at(*keys)
        as_typed = Value(found.text, found.node, found.layer, "", (found,))
        return found if isinstance(found.data, str) else as_typed

    def remote(name: str, entry: str | dict[str, str]) -> dict[str, Value]:
        if isinstance(entry, str):
            return {"key": text("keys", name)}
        return {field: text("keys", name, field) for field in entry}

    name = scope.lookup(_SECRET_NAME)
    spec: dict[str, Any] = {}
    if "store" in secrets:
        spec["secretStoreRef"] = {"kind": "ClusterSecretStore", "name": text("store")}
    spec["target"] = {"name": name}
    if keys := secrets.get("keys"):
        spec["data"] = [{"secretKey": key, "remoteRef": remote(key, keys[key])} for key in keys]
    if secrets.get("spec"):
        spec = add_to(spec, _unwrapped(value.at("spec")))
    if "secretStoreRef" not in spec and _needs_store(spec):
        help = "set secrets.store to a ClusterSecretStore, here or in `defaults`"
        raise error("these secrets have no store", value.at("keys").place, help)
    target = spec.get("target")
    other = target.get("name") if isinstance(target, dict) else None
    if isinstance(other, Value) and not other.same(name):
        message = f"<< service.secret >> would name {name.data}, and not this Secret"
        raise error(message, other.place, "use secrets.name")
    api = text("apiVersion") if "apiVersion" in secrets else "external-secrets.io/v1"
    body = {"apiVersion": api, "kind": "ExternalSecret", "metadata": {"name": name}, "spec": spec}
    return Manifest("external-secret#0", build(body, value.node, Layer(value.layer.label)))


def _wants_secret(secrets: dict[str, Any], value: Value) -> bool:
    """A `spec` in `defaults` that fetches nothing is meant for the services that have keys."""
    spec = secrets.get("spec") or {}
    is_own = value.at("spec").layer.label.startswith("services.")
    return any((secrets.get("keys"), spec.get("data"), spec.get("dataFrom"), spec and is_own))


def _needs_store(spec: dict[str, Any]) -> bool:
    """An entry with a `sourceRef` names a store or a generator of its own."""
    lists = (spec[key] for key in ("data", "dataFrom") if isinstance(spec.get(key), list))
    entries = (entry for each in lists for entry in each if isinstance(entry, dict))
    return any("sourceRef" not in entry for entry in entries)


def _unwrapped(value: Value) -> Any:
    """Plain maps and lists, around leaves that still know their owners."""
    if isinstance(value.data, dict):
        return {key: _unwrapped(item) for key, item in value.data.items()}
    if isinstance(value.data, list):
        return [_unwrapped(item) for item in value.data]
    return None if value.data is None else value
