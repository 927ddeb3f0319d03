"""The value files and manifests that a layer lists. Each is read and compiled once."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import OF_FILES, TAGS
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.kube.object import HELM_HOOK, ObjectId
from gitopsmith.problems.documents import read_document, read_documents
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import GitopsmithError, Problems, error, some
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.folders import FLEET_NAMES
from gitopsmith.resolve.paths import Paths
from gitopsmith.resolve.terms import Broken, MapOnly, Scope, Term, evaluate_all
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.settings import FILES
from gitopsmith.spec.shape import Reading
from gitopsmith.system.source import Source, with_final_newline

_HOOKS = ("argocd.argoproj.io/hook", HELM_HOOK)
_NOTES = re.compile(r"(?i)readme.*|.*\.md|fleet\.ya?ml")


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
    layer: Layer  # with the varies_by of the path, since they chose the file
    matches: list[str] | None  # if the path is a glob
    is_optional: bool


class _Object(NamedTuple):
    slot: str
    term: Term
    entry: _Entry | None = None  # the file or folder that it was listed with


class ListedFiles:
    def __init__(
        self, source: Source, paths: Paths, compiler: Compiler, problems: Problems
    ) -> None:
        self._source, self._paths, self._inputs = source, paths, paths.inputs
        self._compiler, self._problems, self._once = compiler, problems, Memo()
        self.values_files: dict[File, Node] = {}  # the root of each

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
        bodies = evaluate_all([listed.term for listed in objects], scope, None)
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
            is_optional = item.at("optional").data is True
            try:
                name, matches = self._paths.find(path, is_optional)
            except GitopsmithError as failure:
                yield Broken(failure)
                continue
            if matches == []:
                self._paths.check_absent(name, listed, path.place)
                continue
            yield _Entry(
                name, path.place, path.layer.varying_by(path.varies_by), matches, is_optional
            )

    def _value_terms(self, key: str, listed: Value) -> list[Term]:
        terms: list[Term] = []
        for entry in self._entries(key, listed):
            if isinstance(entry, Broken):
                terms.append(entry)
            else:
                terms += (self._value_term(path, entry) for path in entry.matches or [entry.path])
        return terms

    def _value_term(self, path: str, entry: _Entry) -> Term:
        try:
            node = self._once(("values", path), self._document, path, entry.place)
        except GitopsmithError as failure:
            return Broken(failure)
        return MapOnly.of(self._compiler.data(node, entry.layer), "a file of values")

    def _document(self, path: str, place: Place) -> Node:
        root = read_document(self._read(path, place), path, self._problems, TAGS)
        self.values_files[root.file] = root
        return root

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
        if entry.matches or self._source.kind(entry.path) == "file":
            return entry.matches or [entry.path]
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
        if not paths and not entry.is_optional:
            self._report_no_manifests(entry, visible)
        ignored = self._inputs.ignored_in(entry.path, paths, entry.place)
        left_out = [path for path in ignored if path not in named]
        self._inputs.warn_left_out(left_out, entry.place)
        return sorted(set(paths) - set(ignored))

    def _report_no_manifests(self, entry: _Entry, files: list[str]) -> None:
        """A folder that is only kept for later is harmless. Other files were meant to deploy."""
        message = f"{entry.path} holds no .yaml, .yml or .json file"
        way_out = f"write {{path: {entry.path}, optional: true}}"
        passed_over = [path for path in files if not _NOTES.fullmatch(posixpath.basename(path))]
        if passed_over:
            help = f"rename {some(passed_over)}, or {way_out} if nothing is to be deployed"
            self._compiler.mistakes.refuse("no-manifests", message, entry.place, help)
        else:
            self._problems.warn(message, entry.place, f"if that is meant, {way_out}")

    def _objects(self, path: str, place: Place) -> list[Node]:
        objects: list[Node] = []
        for node in read_documents(self._read(path, place), path, self._problems, OF_FILES):
            kind, items = node.get("kind"), node.get("items")
            is_list = kind and kind.text.endswith("List") and items and isinstance(items.data, list)
            objects += items.data if items and is_list else [node]
        return objects

    def _replaced(
        self, objects: list[_Object], bodies: tuple[Value, ...], namespace: str
    ) -> tuple[Manifest, ...]:
        manifests: dict[ObjectId, Manifest] = {}
        entries: dict[ObjectId, _Entry | None] = {}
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
                if entries[identity] is entry and not earlier.body.same(body):
                    self._refuse_copy(earlier.body, body)
            else:
                if slot in taken:
                    slot += "+"
                taken.add(slot)
            manifests[identity], entries[identity] = Manifest(slot, body), entry
        problems.raise_errors()
        return tuple(manifests.values())

    def _refuse_copy(self, first: Value, copy: Value) -> None:
        """A later entry is meant to replace an object. Within one, a copy has kept its name."""
        where = f"on line {first.place.line}"
        if first.place.file is not copy.place.file:
            where += f" of {first.place.file.name}"
        message = f"this object replaces the one {where}, of the same name"
        place = copy.at("metadata", "name").place
        self._compiler.mistakes.refuse_unless_allowed(
            "duplicate-object", message, place, "rename or remove one"
        )

    def _read(self, path: str, place: Place) -> bytes:
        return with_final_newline(self._paths.read(path, place))


def identify(body: Value, namespace: str) -> ObjectId:
    """A manifest's identity in a release of that namespace. Raises if it is no object."""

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
    return ObjectId.of(api, kind, text("metadata", "namespace") or namespace, name)
