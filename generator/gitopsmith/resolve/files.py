"""The value files and manifests that a layer lists. Each is read and compiled once."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith import meter
from gitopsmith.errors import GitopsmithError, Place, Problems, error
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.estate import Manifest
from gitopsmith.resolve.folders import FLEET_NAMES, KUSTOMIZATION_NAMES, own_path, refuse_sops
from gitopsmith.resolve.memo import Memo
from gitopsmith.resolve.objects import HELM_HOOK
from gitopsmith.resolve.terms import Broken, MapOnly, Scope, Term, evaluate_all
from gitopsmith.resolve.value import LIVE, Layer, Value
from gitopsmith.source import with_final_newline
from gitopsmith.spec.format import FILES
from gitopsmith.spec.model import Spec
from gitopsmith.spec.shape import Reading
from gitopsmith.yaml.read import Node, read_document, read_documents

_HOOKS = ("argocd.argoproj.io/hook", HELM_HOOK)
CLUSTER_SCOPED = re.compile(
    "Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver"
    "|(Storage|Priority|Ingress|Runtime|Gateway|VolumeSnapshot)Class|PodSecurityPolicy|FlowSchema"
    "|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)"
    "|Cluster(Role|RoleBinding|Issuer|SecretStore|ExternalSecret|Policy)"
)


class FileList(NamedTuple):
    """A layer's `valuesFiles`, `manifests` or `manifestsBefore`."""

    key: str
    term: Term


class _Entry(NamedTuple):
    path: str
    place: Place
    layer: Layer  # with the owners of the path, since they chose the file


class Files:
    def __init__(self, spec: Spec, compiler: Compiler, problems: Problems) -> None:
        self._spec, self._source = spec, spec.source
        self._compiler, self._problems, self._once = compiler, problems, Memo()

    def values(self, files: FileList, scope: Scope) -> list[Term]:
        listed = files.term.evaluate(scope)
        terms = self._once(listed, self._value_terms, files.key, listed)
        meter.charge(len(terms), listed)
        return terms

    def manifests(
        self, lists: tuple[FileList, ...], scope: Scope, namespace: str
    ) -> tuple[Manifest, ...]:
        """In order. An object that replaces another takes its place."""
        slots: list[tuple[str, Term]] = []
        for files in lists:
            listed = files.term.evaluate(scope)
            slots += self.objects(files.key, listed)
            meter.charge(len(slots), listed)
        bodies = evaluate_all((term for _, term in slots), scope)
        return self._once((bodies, namespace), _replaced, slots, bodies, namespace)

    def objects(self, key: str, listed: Value) -> list[tuple[str, Term]]:
        """Each object of one list with its slot, before any replaces another."""
        return self._once(listed, self._object_terms, key, listed)

    def _entries(self, key: str, listed: Value) -> Iterator[_Entry | Broken]:
        reading = Reading()
        if FILES.read(listed, key, reading) is None or reading.problems:
            yield from [Broken(GitopsmithError(*reading.problems))] * bool(reading.problems)
            return
        for item in listed.data if isinstance(listed.data, list) else [listed]:
            path = item.at("path")
            layer = Layer(path.layer.label, path.owners)
            try:
                if path.owners & LIVE:
                    raise error("a path cannot hold a live value", path.place)
                name = own_path(self._spec, path.text or path.data, path.place)
                if self._source.kind(name, path.place):
                    yield _Entry(name, path.place, layer)
                elif item.at("optional").data is not True:
                    raise self._source.missing(name, path.place)
                else:
                    self._check_spelling(name, listed, path.place)
            except GitopsmithError as failure:
                yield Broken(failure)

    def _check_spelling(self, absent: str, listed: Value, place: Place) -> None:
        """An optional file is skipped in silence, even if it is there as .yml or in capitals."""
        folder = posixpath.dirname(absent) or "."
        found = self._once(("spellings", folder), self._spellings, folder).get(_loosely(absent))
        if found and not any(str(leaf.data).endswith(found) for _, leaf in listed.leaves()):
            self._problems.warn(f"{found} is not read: this asks for {absent}", place, "rename it")

    def _spellings(self, folder: str) -> dict[str, str]:
        names = self._source.names(folder) if self._source.kind(folder) == "folder" else []
        paths = (posixpath.normpath(f"{folder}/{name}") for name in names)
        return {_loosely(path): path for path in paths}

    def _value_terms(self, key: str, listed: Value) -> list[Term]:
        return [
            entry if isinstance(entry, Broken) else self._value_term(entry)
            for entry in self._entries(key, listed)
        ]

    def _value_term(self, entry: _Entry) -> Term:
        try:
            node = self._once(("values", entry.path), self._document, entry)
        except GitopsmithError as failure:
            return Broken(failure)
        return MapOnly.of(self._compiler.data(node, entry.layer), "a file of values")

    def _document(self, entry: _Entry) -> Node:
        return read_document(self._read(entry.path, entry.place), entry.path, self._problems)

    def _object_terms(self, key: str, listed: Value) -> list[tuple[str, Term]]:
        slots: list[tuple[str, Term]] = []
        for entry in self._entries(key, listed):
            if isinstance(entry, Broken):
                slots.append(("", entry))
                continue
            for path in self._manifest_paths(entry):
                try:
                    nodes = self._once(("objects", path), self._objects, path, entry.place)
                except GitopsmithError as failure:
                    slots.append(("", Broken(failure)))
                    continue
                meter.charge(10 * len(nodes), entry.place)
                terms = (self._compiler.data(node, entry.layer) for node in nodes)
                slots += [(f"{path}#{index}", term) for index, term in enumerate(terms)]
        return slots

    def _manifest_paths(self, entry: _Entry) -> list[str]:
        if self._source.kind(entry.path) == "file":
            return [entry.path]
        paths = []
        for path in self._source.walk(entry.path, entry.place):
            name = posixpath.basename(path)
            if name in (*KUSTOMIZATION_NAMES, "Chart.yaml"):
                setting = "chart: {path: …}" if name == "Chart.yaml" else "kustomize"
                raise error(f"{path} is not a plain manifest", entry.place, f"use `{setting}`")
            hidden = "/." in path[len(entry.path) :] or name in FLEET_NAMES
            if name.lower().endswith((".yaml", ".yml", ".json")) and not hidden:
                paths.append(path)
        if not paths:
            self._problems.warn(f"{entry.path} holds no .yaml, .yml or .json file", entry.place)
        return paths

    def _objects(self, path: str, place: Place) -> list[Node]:
        objects: list[Node] = []
        for node in read_documents(self._read(path, place), path, self._problems):
            kind, items = node.get("kind"), node.get("items")
            is_list = kind and kind.text.endswith("List") and items and isinstance(items.data, list)
            objects += items.data if items and is_list else [node]
        self._check_repeats(objects)
        return objects

    def _check_repeats(self, objects: list[Node]) -> None:
        """A later file is meant to replace an object. In one file, a copy has kept its name."""
        seen: dict[tuple[str, ...], Node] = {}
        for node in objects:
            metadata = node.get("metadata")
            if not metadata or not (name := metadata.get("name")):
                continue
            parts = node.get("apiVersion"), node.get("kind"), metadata.get("namespace"), name
            first = seen.setdefault(tuple(each.text if each else "" for each in parts), node)
            if first is not node:
                message = f"this object replaces the one on line {first.line}, of the same name"
                self._problems.warn(message, name.place, "rename or remove one")

    def _read(self, path: str, place: Place) -> bytes:
        content = self._source.read(path, place)
        refuse_sops(path, content)
        return with_final_newline(content)


def _loosely(path: str) -> str:
    return re.sub(r"\.yml$", ".yaml", path.lower())


def _replaced(
    slots: list[tuple[str, Term]], bodies: tuple[Value, ...], namespace: str
) -> tuple[Manifest, ...]:
    objects: dict[tuple[str, ...], Manifest] = {}
    meter.charge(15 * len(slots))
    taken: set[str] = set()
    problems = Problems()
    for (slot, _), body in zip(slots, bodies, strict=True):
        try:
            identity = identify(body, namespace)
        except GitopsmithError as failure:
            problems.absorb(failure)
            continue
        if identity in objects:
            slot = objects[identity].slot
        else:
            slot += "+" * (slot in taken)
            taken.add(slot)
        objects[identity] = Manifest(slot, body)
    problems.raise_errors()
    return tuple(objects.values())


def identify(body: Value, namespace: str) -> tuple[str, ...]:
    """An object's API group, kind, namespace and name."""

    def text(*keys: str) -> str:
        parent = body.at(*keys[:-1])
        found = parent.data.get(keys[-1]) if isinstance(parent.data, dict) else None
        if found is None or found.data is None:
            return ""
        if not isinstance(found.data, str):
            raise error(f"{'.'.join(keys)} must be text", found.place, "put it in quotes")
        return found.data

    api, kind, name = text("apiVersion"), text("kind"), text("metadata", "name")
    if not name and any(text("metadata", "annotations", key) for key in _HOOKS):
        name = text("metadata", "generateName")  # a hook is made afresh for each run
    if not (api and kind and name and "metadata" in body.data):
        help = "every document needs apiVersion, kind and metadata.name"
        raise error("this is not a Kubernetes object", body.place, help)
    return api.rpartition("/")[0], kind, text("metadata", "namespace") or namespace, name
