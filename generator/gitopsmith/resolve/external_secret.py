"""The ExternalSecret that a service's `secrets` stands for."""

from gitopsmith.base.trees import Map, add_to
from gitopsmith.problems.problem import error
from gitopsmith.resolve.files import Manifest
from gitopsmith.resolve.terms import Scope
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.references import KeyPath

_SECRET_NAME = KeyPath(("service", "secret"))


def external_secret(secrets: Map, settings: Value, scope: Scope) -> Manifest | None:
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
    spec: Map = {}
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
    return Manifest("external-secret#0", build(body, value.node, value.layer.varying_by(0)))


def _wants_secret(secrets: Map, value: Value) -> bool:
    """A `spec` in `defaults` that fetches nothing is meant for the services that have keys."""
    spec = secrets.get("spec") or {}
    is_own = value.at("spec").layer.kind in ("service", "override")
    return any((secrets.get("keys"), spec.get("data"), spec.get("dataFrom"), spec and is_own))


def _needs_store(spec: Map) -> bool:
    """An entry with a `sourceRef` names a store or a generator of its own."""
    lists = (spec[key] for key in ("data", "dataFrom") if isinstance(spec.get(key), list))
    entries = (entry for each in lists for entry in each if isinstance(entry, dict))
    return any("sourceRef" not in entry for entry in entries)


def _unwrapped(value: Value) -> object:
    """Plain maps and lists, around leaves that still know their varies_by."""
    if isinstance(value.data, dict):
        return {key: _unwrapped(item) for key, item in value.data.items()}
    if isinstance(value.data, list):
        return [_unwrapped(item) for item in value.data]
    return None if value.data is None else value
