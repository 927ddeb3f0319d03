"""The value files and manifests that a layer lists. Each is read and compiled once."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith import meter
from gitopsmith.documents import read_document, read_documents
from gitopsmith.errors import GitopsmithError, Problems, error
from gitopsmith.memo import Memo
from gitopsmith.places import Place
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.folders import FLEET_NAMES, KUSTOMIZATIONS, own_path, refuse_sops
from gitopsmith.resolve.objects import HELM_HOOK
from gitopsmith.resolve.terms import Broken, MapOnly, Scope, Term, evaluate_all
from gitopsmith.resolve.value import LIVE, Layer, Value
from gitopsmith.source import is_glob, with_final_newline
from gitopsmith.spec.inputs import Inputs, refuse_conflict
from gitopsmith.spec.model import Spec
from gitopsmith.spec.settings import FILES
from gitopsmith.spec.shape import Reading
from gitopsmith.yaml.read import Node

_HOOKS = ("argocd.argoproj.io/hook", HELM_HOOK)
_NO_GLOBS = "only `include` takes globs: list each file, or name a folder of manifests"
CLUSTER_SCOPED = re.compile(
    "Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver"
    "|(Storage|Priority|Ingress|Runtime|Gateway|VolumeSnapshot)Class|PodSecurityPolicy|FlowSchema"
    "|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)"
    "|Cluster(Role|RoleBinding|Issuer|SecretStore|ExternalSecret|Policy)"
)


class Manifest(NamedTuple):
    """`slot` names the place in a file that an object comes from, alike on every cluster."""

    slot: str
    body: Value


class FileList(NamedTuple):
    """A layer's `valuesFiles`, `manifests` or `manifestsBefore`."""

    key: str
    term: Term


class _Entry(NamedTuple):
    path: str
    place: Place
    layer: Layer  # with the owners of the path, since they chose the file


class _Object(NamedTuple):
    slot: str
    term: Term
    entry: _Entry | None = None  # the file or folder that it was listed with


class Files:
    def __init__(self, spec: Spec, compiler: Compiler, problems: Problems) -> None:
        self._spec, self._source = spec, spec.source
        self._compiler, self._problems, self._once = compiler, problems, Memo()
        self._inputs = Inputs(spec.source, problems)

    def values(self, files: FileList, scope: Scope) -> list[Term]:
        listed = files.term.evaluate(scope)
        terms = self._once(("value terms", listed), self._value_terms, files.key, listed)
        meter.charge(len(terms), listed)
        return terms

    def manifests(
        self, lists: tuple[FileList, ...], scope: Scope, namespace: str
    ) -> tuple[Manifest, ...]:
        """In order. An object that replaces another takes its place."""
        objects: list[_Object] = []
        for files in lists:
            listed = files.term.evaluate(scope)
            objects += self._listed_objects(files.key, listed)
            meter.charge(len(objects), listed)
        bodies = evaluate_all((each.term for each in objects), scope)
        return self._once((bodies, namespace), self._replaced, objects, bodies, namespace)

    def objects(self, key: str, listed: Value) -> list[tuple[str, Term]]:
        """Each object of one list with its slot, before any replaces another."""
        return [(each.slot, each.term) for each in self._listed_objects(key, listed)]

    def _listed_objects(self, key: str, listed: Value) -> list[_Object]:
        return self._once(("object terms", listed), self._object_terms, key, listed)

    def _entries(self, key: str, listed: Value) -> Iterator[_Entry | Broken]:
        reading = Reading()
        if FILES.read(listed, key, reading) is None or reading.problems:
            if reading.problems:
                yield Broken(GitopsmithError(*reading.problems))
            return
        for item in listed.data if isinstance(listed.data, list) else [listed]:
            path = item.at("path")
            layer = path.layer.owned_by(path.owners)
            try:
                if path.owners & LIVE:
                    raise error("a path cannot hold a live value", path.place)
                name = own_path(self._spec, path.text or path.data, path.place)
                kind = self._source.kind(name, path.place)
                if kind == "file":
                    self._inputs.check_named(name, path.place)
                if kind:
                    yield _Entry(name, path.place, layer)
                elif item.at("optional").data is True:
                    self._check_absent(name, listed, path.place)
                elif is_glob(name):
                    raise error(f"{name} does not exist", path.place, _NO_GLOBS)
                else:
                    raise self._source.missing(name, path.place)
            except GitopsmithError as failure:
                yield Broken(failure)

    def _check_absent(self, path: str, listed: Value, place: Place) -> None:
        """An optional path is skipped in silence, unless it looks meant to find something."""
        if is_glob(path):
            self._problems.warn(f"{path} is taken as it is, and finds nothing", place, _NO_GLOBS)
        for found in self._spelt_like(path):
            if found == path:
                self._inputs.warn_dangling(path, place)
            elif not any(str(leaf.data).rstrip("/").endswith(found) for _, leaf in listed.leaves()):
                message = f"{found} is not read: this asks for {path}"
                self._problems.warn(message, place, "rename it")

    def _spelt_like(self, path: str) -> list[str]:
        """The paths that differ at most in letter case, or in .yml for .yaml."""
        found = ["."]
        for step in map(_loosely, path.split("/")):
            listings = [self._once(("spellings", each), self._spellings, each) for each in found]
            found = [each for listing in listings for each in listing.get(step, ())]
            meter.charge(len(found))
        return found

    def _spellings(self, folder: str) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for name in self._source.names(folder) if self._source.kind(folder) == "folder" else []:
            paths.setdefault(_loosely(name), []).append(posixpath.normpath(f"{folder}/{name}"))
        return paths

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

    def _object_terms(self, key: str, listed: Value) -> list[_Object]:
        objects: list[_Object] = []
        entries = list(self._entries(key, listed))
        named = {entry.path for entry in entries if isinstance(entry, _Entry)}
        for entry in entries:
            if isinstance(entry, Broken):
                objects.append(_Object("", entry))
                continue
            for path in self._manifest_paths(entry, named):
                try:
                    nodes = self._once(("objects", path), self._objects, path, entry.place)
                except GitopsmithError as failure:
                    objects.append(_Object("", Broken(failure)))
                    continue
                meter.charge(10 * len(nodes), entry.place)
                for index, node in enumerate(nodes):
                    term = self._compiler.data(node, entry.layer)
                    objects.append(_Object(f"{path}#{index}", term, entry))
        return objects

    def _manifest_paths(self, entry: _Entry, named: set[str]) -> list[str]:
        if self._source.kind(entry.path) == "file":
            return [entry.path]
        found = self._source.walk(entry.path, entry.place)
        visible = [path for path in found if "/." not in path[len(entry.path) :]]
        paths = []
        for path in self._inputs.readable(visible, entry.place):
            name = posixpath.basename(path)
            if name in (*KUSTOMIZATIONS, "Chart.yaml"):
                setting = "chart: {path: …}" if name == "Chart.yaml" else "kustomize"
                raise error(f"{path} is not a plain manifest", entry.place, f"use `{setting}`")
            if name.lower().endswith((".yaml", ".yml", ".json")) and name not in FLEET_NAMES:
                paths.append(path)
        if not paths:
            self._problems.warn(f"{entry.path} holds no .yaml, .yml or .json file", entry.place)
        ignored = self._inputs.ignored_in(entry.path, paths, entry.place)
        help = "to deploy a file, commit it or list it by name"
        left_out = [path for path in ignored if path not in named]
        self._inputs.warn_left_out(left_out, entry.place, help)
        return sorted(set(paths) - set(ignored))

    def _objects(self, path: str, place: Place) -> list[Node]:
        objects: list[Node] = []
        for node in read_documents(self._read(path, place), path, self._problems):
            kind, items = node.get("kind"), node.get("items")
            is_list = kind and kind.text.endswith("List") and items and isinstance(items.data, list)
            objects += items.data if items and is_list else [node]
        return objects

    def _replaced(
        self, objects: list[_Object], bodies: tuple[Value, ...], namespace: str
    ) -> tuple[Manifest, ...]:
        manifests: dict[tuple[str, ...], Manifest] = {}
        entries: dict[tuple[str, ...], _Entry | None] = {}
        meter.charge(15 * len(objects))
        taken: set[str] = set()
        problems = Problems()
        for (slot, _, entry), body in zip(objects, bodies, strict=True):
            try:
                identity = identify(body, namespace)
            except GitopsmithError as failure:
                problems.absorb(failure)
                continue
            if earlier := manifests.get(identity):
                slot = earlier.slot
                if entries[identity] is entry:
                    self._warn_of_copy(earlier.body, body)
            else:
                if slot in taken:
                    slot += "+"
                taken.add(slot)
            manifests[identity], entries[identity] = Manifest(slot, body), entry
        problems.raise_errors()
        return tuple(manifests.values())

    def _warn_of_copy(self, first: Value, copy: Value) -> None:
        """A later entry is meant to replace an object. Within one, a copy has kept its name."""
        where = f"on line {first.place.line}"
        if first.place.file is not copy.place.file:
            where += f" of {first.place.file.name}"
        message = f"this object replaces the one {where}, of the same name"
        self._problems.warn(message, copy.at("metadata", "name").place, "rename or remove one")

    def _read(self, path: str, place: Place) -> bytes:
        content = self._source.read(path, place)
        refuse_sops(path, content)
        refuse_conflict(path, content)
        return with_final_newline(content)


def _loosely(path: str) -> str:
    return re.sub(r"\.yml$", ".yaml", path.lower())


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
