"""fleet.yaml and a GitRepo's spec, read as leniently as Fleet reads them, noting each lenience."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gitopsmith.errors import Problem, nearest
from gitopsmith.yaml.nodes import with_data
from gitopsmith.yaml.read import Node
from gitopsmith.yaml.scalars import loses_spelling, spell
from gitopsmith.yaml.write import double_quoted

# A shape is a type, a list of one shape, or a map of key to shape, where `*` is any key.
# `object` takes anything, and `dict` any map.
Shape = Any


class _Bent(str):
    """The shape of text that may be typed as a number or a boolean: Go spells that anew."""


def _keys(shape: Shape, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


def _selector(text: type) -> Shape:
    expression = _keys(text, "key operator") | {"values": [text]}
    return {"matchLabels": {"*": text}, "matchExpressions": [expression]}


def _target(text: type) -> dict[str, Shape]:
    selectors = _keys(_selector(text), "clusterSelector clusterGroupSelector")
    return _keys(text, "name clusterName clusterGroup") | selectors


_DRIFT = _keys(bool, "enabled force keepFailHistory")
_HELM = {
    **_keys(str, "chart repo version releaseName"),
    **_keys(int, "timeoutSeconds maxHistory"),
    **_keys(bool, "force atomic takeOwnership waitForJobs skipSchemaValidation"),
    **_keys(bool, "disablePreProcess disableDNS disableDependencyUpdate"),
    "values": dict,
    "valuesFiles": [str],
    "valuesFrom": [_keys(_keys(str, "name namespace key"), "configMapKeyRef secretKeyRef")],
    "templateValues": {"*": str},
}
_COMPARE_PATCH = {
    **_keys(str, "apiVersion kind name namespace"),
    "jsonPointers": [str],
    "operations": [_keys(str, "op path value")],
}
OPTIONS = {
    **_keys(str, "defaultNamespace namespace serviceAccount"),
    **_keys(bool, "createNamespace keepResources deleteNamespace deleteCRDResources"),
    **_keys({"*": str}, "namespaceLabels namespaceAnnotations"),
    "helm": _HELM,
    "kustomize": {"dir": str},
    "yaml": {"overlays": [str]},
    "diff": {"comparePatches": [_COMPARE_PATCH]},
    "ignore": {"conditions": [{"*": str}]},
    "correctDrift": _DRIFT,
    "downstreamResources": [_keys(str, "kind name")],
    "forceSyncGeneration": int,
}
_CUSTOMIZATION = {
    **OPTIONS,
    **_target(_Bent),
    **_keys({"*": _Bent}, "namespaceLabels namespaceAnnotations"),
    "doNotDeploy": bool,
}
FLEET_YAML = {
    **OPTIONS,
    **_keys(str, "name targetCustomizationMode"),
    **_keys({"*": str}, "labels annotations"),
    "paused": bool,
    "dependsOn": [{"name": str, "selector": _selector(str), "acceptedStates": [str]}],
    "targetCustomizations": [_CUSTOMIZATION],
    "targets": [OPTIONS | _target(str) | {"doNotDeploy": bool}],
    "overrideTargets": [_target(_Bent)],
    "imageScans": [dict],
    "rolloutStrategy": {
        **_keys(object, "maxUnavailable maxUnavailablePartitions autoPartitionSize"),
        **_keys(int, "autoPartitionThreshold maxNew"),
        "partitions": [_target(str) | {"maxUnavailable": object}],
    },
}
GITREPO_SPEC = {
    **_keys(str, "repo branch revision targetNamespace serviceAccount caBundle"),
    **_keys(str, "clientSecretName helmSecretName helmSecretNameForPaths helmRepoURLRegex"),
    **_keys(str, "ociRegistrySecret webhookSecret pollingInterval imageScanInterval"),
    **_keys(bool, "paused keepResources deleteNamespace disablePolling insecureSkipTLSVerify"),
    "paths": [str],
    "bundles": [_keys(str, "base options")],
    "targets": [_target(str)],
    "correctDrift": _DRIFT,
    "forceSyncGeneration": int,
    "imageScanCommit": dict,
}
_NOUNS = {str: "text", int: "a whole number", bool: "true or false", dict: "a map", list: "a list"}


class Decoder:
    """Keeps what Fleet keeps of a document, so the rest of the scan can trust its shape."""

    def __init__(self, root: Shape, *, any_case: bool) -> None:
        self._root, self._any_case = root, any_case
        self.mistakes: list[Problem] = []

    def decode(self, document: Node) -> Node:
        return self._value(document, self._root, "") or with_data(document, {})

    def _value(self, node: Node, shape: Shape, path: str) -> Node | None:
        if node.data is None:
            return None
        if shape is _Bent and not isinstance(node.data, dict | list):
            if node.bare and loses_spelling(node.text, node.data):
                message = f"{node.text} is read as {spell(node.data)}"
                self._note("retyped-scalar", node, message, f"write {double_quoted(node.text)}")
            return with_data(node, spell(node.data))
        expected = str if shape is _Bent else shape if isinstance(shape, type) else type(shape)
        if expected is not object and type(node.data) is not expected:
            is_scalar = expected is str and not isinstance(node.data, dict | list)
            help = f"write {double_quoted(node.text) if is_scalar else _NOUNS[expected]}"
            message = f"{path or 'the file'} must be {_NOUNS[expected]}, so Fleet refuses the file"
            self._note("wrong-type", node, message, help)
            return with_data(node, node.text) if is_scalar else None
        if isinstance(shape, list):
            items = (self._value(item, shape[0], f"{path}[]") for item in node.data)
            return with_data(node, [item for item in items if item])
        return self._map(node, shape, path) if isinstance(shape, dict) else node

    def _map(self, node: Node, shape: dict[str, Shape], path: str) -> Node:
        kept = with_data(node, {})
        kept.keys = {}
        spellings = {name.lower(): name for name in shape} if self._any_case else {}
        for typed, child in node.data.items():
            name = typed if "*" in shape else spellings.get(typed.lower(), typed)
            if name not in shape and "*" not in shape:
                self._unknown(node.keys[typed], shape, path)
            elif value := self._value(child, shape.get(name, shape.get("*")), _below(path, name)):
                kept.data[name], kept.keys[name] = value, node.keys[typed]
        return kept

    def _unknown(self, key: Node, shape: dict[str, Shape], path: str) -> None:
        line = "".join(key.file.lines[key.line - 1 : key.line])
        if key.text.startswith(("x-", ".", "_")) or ": &" in line:
            return  # a place for anchors
        message = f"Fleet ignores {_below(path, key.text)}"
        homes = [home for home in _paths(self._root) if home.split(".")[-1] == key.text]
        # The home that the fewest steps lead to from here.
        homes.sort(key=lambda home: len({*home.split(".")} ^ {*path.split(".")} - {""}))
        if homes:
            where = homes[0].rpartition(".")[0]
            help = f"move it {f'under {where}' if where else 'to the top level'}"
            self._note("misplaced-key", key, f"{message}: the key belongs elsewhere", help)
        else:
            match = nearest(key.text, shape)
            help = f"did you mean {match}?" if match else "remove it"
            self._note("unknown-key", key, f"{message}: there is no such key", help)

    def _note(self, kind: str, node: Node, message: str, help: str) -> None:
        self.mistakes.append(Problem(message, node.place, help, kind=kind))


def _below(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _paths(shape: Shape, path: str = "") -> Iterator[str]:
    if isinstance(shape, list):
        yield from _paths(shape[0], f"{path}[]")
    elif isinstance(shape, dict):
        for key, child in shape.items():
            yield _below(path, key)
            yield from _paths(child, _below(path, key))
