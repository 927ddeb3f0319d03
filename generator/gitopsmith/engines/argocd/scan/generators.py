"""The rows that a set's generators give."""

import math
import posixpath
from collections.abc import Iterator, Mapping
from copy import deepcopy

from gitopsmith.base import globs
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import (
    as_go,
    at,
    is_true,
    list_at,
    map_at,
    place_of,
    scalars,
    text_at,
    texts_at,
)
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import HUB_NAME, HUB_SERVER, normalize
from gitopsmith.engines.argocd.scan import placeholders
from gitopsmith.engines.argocd.scan.model import ApplicationSet, World
from gitopsmith.engines.argocd.scan.placeholders import Unknowable, flatten, frozen
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.scanning.checks import INVALID_YAML
from gitopsmith.kube.gotemplate import decoded
from gitopsmith.kube.gotemplate.values import StringMap, to_json
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding, Rule

MAX_ROWS = 50_000  # per generator
_OUTSIDE = ("clusterDecisionResource", "plugin", "pullRequest", "scmProvider")
_KINDS = ("list", "clusters", "git", "matrix", "merge", *_OUTSIDE)


def kinds_of(generator: Node) -> list[str]:
    return [kind for kind in _KINDS if generator.get(kind)]


def generators_of(application_set: Node, kind: str) -> list[Node]:
    """A set's generators of one kind, also those inside a matrix or a merge."""
    entries = list(list_at(application_set, "spec.generators"))
    for entry in entries:  # it grows as we go
        entries += list_at(entry, "matrix.generators") + list_at(entry, "merge.generators")
    return [generator for entry in entries if (generator := entry.get(kind))]


UNMATCHED_GENERATOR = Rule(
    "unmatched-generator",
    "warning",
    "A git pattern or a merge override matches nothing.",
    """Argo CD reports no error, and deletes the Applications that the pattern used to give.
    Correct the path or key. So does `clusters:` without its `{}`.""",
)


def bare_generators(entry: Node) -> Iterator[Finding]:
    if map_at(entry).keys() == {"clusters"} and not entry.get("clusters"):
        message = "clusters with no value is no generator, so it gives no Applications and no error"
        help = "write `clusters: {}` for all clusters"
        yield UNMATCHED_GENERATOR.at(place_of(entry, "clusters"), message, help)


MERGE_LEAK = Rule(
    "merge-leak",
    "error",
    "A merge over a matrix changes rows that it does not name.",
    "The rows of a matrix share their nested maps. Override top-level keys only.",
)


class Generators:
    def __init__(self, app_set: ApplicationSet, world: World) -> None:
        self._set, self._world = app_set, world

    def rows(self, entry: Node, kind: str, outer: Map | None = None) -> list[Map]:
        """The rows of an entry of `generators`, which holds its generator under `kind`.

        The second child of a matrix may use the first's row, `outer`.
        """
        filled = entry
        if outer:
            filled = placeholders.filled_tree(self._set, entry, outer, (kind, "values"))
        if kind in _OUTSIDE:
            message = f"a {kind} generator asks a service outside the repo"
            raise Unknowable(Problem(message, place_of(entry, kind)))
        make = {"list": self._list_rows, "clusters": self._clusters_rows, "git": self._git_rows}
        make |= {"matrix": self._matrix_rows, "merge": self._merge_rows}
        selector = Selector.of(as_go(entry.get("selector")))
        rows = []
        for count, row in enumerate(make[kind](filled.data[kind])):
            if count == MAX_ROWS:
                message = f"this generator is over the limit of {MAX_ROWS:,} rows"
                raise Unknowable(Problem(message, entry.place))
            if not selector.requirements or selector.matches(flatten(row)):
                rows.append(row)
        return rows

    def _child_rows(self, entry: Node, outer: Map | None = None) -> list[Map]:
        if len(kinds := kinds_of(entry)) != 1:
            message = f"this entry holds {len(kinds)} generators"
            raise frozen(message, entry.place, "give each generator a list entry of its own")
        return self.rows(entry, kinds[0], outer)

    def _list_rows(self, generator: Node) -> Iterator[Map]:
        for element in list_at(generator, "elements"):
            row = _row_of(element, nulls=False)
            yield row if self._set.is_go else _old_style_row(element)
        if more := generator.get("elementsYaml"):
            yield from map(_row_of, list_at(placeholders.read_embedded(more.text, more)))

    def _clusters_rows(self, generator: Node) -> Iterator[Map]:
        if not self._world.clusters:
            message = "its clusters are not known: pass an export of them with --clusters"
            raise Unknowable(Problem(message, generator.place, kind="clusters"))
        selector = Selector.of(as_go(generator.get("selector")))
        chosen = [cluster for cluster in self._world.clusters if selector.matches(cluster.labels)]
        rows = [self._cluster_row(cluster) for cluster in chosen]
        if not selector.requirements and all(cluster.server != HUB_SERVER for cluster in chosen):
            hub = {"name": HUB_NAME, "nameNormalized": HUB_NAME, "server": HUB_SERVER}
            rows.append(hub | {"project": ""})
        rows = [self._with_values(row, generator) for row in rows]
        yield from [{"clusters": rows}] if is_true(generator, "flatList") else rows

    def _cluster_row(self, cluster: LiveCluster) -> Map:
        row: Map = {"name": cluster.name, "nameNormalized": normalize(cluster.name)}
        row |= {"server": cluster.server, "project": cluster.project}
        parts = {"labels": cluster.labels, "annotations": cluster.annotations}
        row["metadata"] = {key: StringMap(part) for key, part in parts.items() if part}
        return row if self._set.is_go else flatten(row)

    def _with_values(self, row: Map, generator: Node) -> Map:
        given = map_at(generator, "values").items()
        if not given:
            return row
        texts = {key: placeholders.filled_text(self._set, node, row) for key, node in given}
        values = {"values": StringMap(texts)}
        return row | (values if self._set.is_go else flatten(values))

    def _git_rows(self, generator: Node) -> Iterator[Map]:
        url, revision = texts_at(generator, "repoURL", "revision")
        of_folders = bool(list_at(generator, "directories"))
        patterns = list_at(generator, "directories" if of_folders else "files")
        if not patterns:
            raise frozen("this git generator is empty", generator.place, "add directories or files")
        if not self._world.is_home(url, revision):
            message = f"it reads {url} at {revision or 'HEAD'}, which is not this checkout"
            raise Unknowable(Problem(message, place_of(generator, "repoURL")))
        included: set[str] = set()
        excluded: set[str] = set()
        for entry in patterns:
            pattern = text_at(entry, "path")
            matched = self._matching(pattern, of_folders)
            if is_true(entry, "exclude"):
                excluded.update(matched)
            else:
                included.update(matched)
                # A match is a sign that this address means the checkout.
                self._world.ballot.add(url, revision, pattern, bool(matched))
                if not matched:
                    self._note_unmatched(entry, of_folders)
        for path in sorted(included - excluded):
            where = self._path_parameters(path, of_folders, text_at(generator, "pathParamPrefix"))
            rows = [{}] if of_folders else self._file_rows(path, generator)
            yield from (self._with_values(row | where, generator) for row in rows)

    def _matching(self, pattern: str, of_folders: bool) -> list[str]:
        if of_folders:
            return [path for path in self._world.folders if globs.by_folder(pattern, path)]
        pattern = posixpath.normpath(pattern)
        below = f"{pattern}/"
        files = self._world.reader.files()
        return [path for path in files if globs.crossing(pattern, path) or path.startswith(below)]

    def _note_unmatched(self, entry: Node, of_folders: bool) -> None:
        pattern = text_at(entry, "path")
        if pattern not in entry.file.text:
            return  # one that was filled in from a row may well match for some rows only
        files = self._world.reader.files()
        # Argo CD can be switched to a newer globbing of files, under which it may match.
        if of_folders or not any(globs.double_star(pattern, path) for path in files):
            message = f"{pattern} matches nothing, so it gives no Applications and no error"
            place = place_of(entry, "path")
            self._set.faults.append(UNMATCHED_GENERATOR.at(place, message, "correct the path"))

    def _path_parameters(self, path: str, is_folder: bool, prefix: str) -> Map:
        folder = path if is_folder else posixpath.dirname(path) or "."
        names = {"basename": posixpath.basename(folder)}
        names |= {} if is_folder else {"filename": posixpath.basename(path)}
        names |= {f"{key}Normalized": normalize(name) for key, name in names.items()}
        if self._set.is_go:
            parameters = {"path": {"path": folder, **names, "segments": folder.split("/")}}
            return {prefix: parameters} if prefix else parameters
        key = f"{prefix}.path" if prefix else "path"
        steps = {f"{key}[{depth}]": step for depth, step in enumerate(folder.split("/"))}
        return {key: folder} | flatten(names, f"{key}.") | steps

    def _file_rows(self, path: str, generator: Node) -> list[Map]:
        parsed = self._world.reader.parse(path)
        self._set.files.append(path)
        if parsed.is_beyond_us:
            raise Unknowable(Problem(f"{path} cannot be read here", generator.place))
        if failure := parsed.failure:
            place = failure.place or generator.place
            raise placeholders.Frozen(INVALID_YAML.at(place, failure.message, failure.help))
        if not parsed.documents:
            return [{}]
        first = parsed.documents[0]
        rows = list(map(_row_of, first.data)) if isinstance(first.data, list) else [_row_of(first)]
        return rows if self._set.is_go else [flatten(row) for row in rows]

    def _matrix_rows(self, generator: Node) -> Iterator[Map]:
        children = list_at(generator, "generators")
        if len(children) != 2:
            message = f"a matrix takes two generators, and this has {len(children)}"
            raise frozen(message, generator.place, "nest a matrix in it to combine three")
        for first in self._child_rows(children[0]):
            for second in self._child_rows(children[1], first):
                if self._set.is_go:
                    yield _overlay(dict(second), first)
                    continue
                for key in first.keys() & second.keys():
                    if first[key] != second[key]:
                        message = f"both generators of this matrix give {key}, with other values"
                        help = "rename one; for git generators, set pathParamPrefix"
                        raise frozen(message, generator.place, help)
                yield first | second

    def _merge_rows(self, generator: Node) -> Iterator[Map]:
        children = list_at(generator, "generators")
        keys = [key.text for key in list_at(generator, "mergeKeys")]
        if len(children) < 2 or not keys:
            message = "a merge takes mergeKeys and at least two generators"
            raise frozen(message, generator.place, "add what is missing")
        rows, *overrides = (_by_key(self._child_rows(child), keys, child) for child in children)
        # Rows of a matrix share their nested maps, here as in Argo CD, so an override can leak.
        intended = {key: deepcopy(row) for key, row in rows.items()}
        for child, override in zip(children[1:], overrides, strict=True):
            for key, row in override.items():
                if key in rows:
                    _overlay(intended[key], deepcopy(row))
                    _overlay(rows[key], row)
                elif at(child, "list") and at(children[0], "list"):
                    message = f"no row of the first generator has {key}, so its override is dropped"
                    help = "correct the key, or add the row"
                    self._set.faults.append(UNMATCHED_GENERATOR.at(child.place, message, help))
        changed_unasked = [key for key in rows if rows[key] != intended[key]]
        for key in changed_unasked:
            message = f"an override of a nested key for another row also changes the row {key}"
            help = "override top-level keys only: the rows of a matrix share their nested maps"
            self._set.faults.append(MERGE_LEAK.at(generator.place, message, help))
        yield from rows.values()


def _row_of(element: Node, nulls: bool = True) -> Map:
    if not isinstance(element.data, dict):
        raise frozen("a row must be a map", element.place, "write it as key: value")
    for _, node in scalars(element):
        if isinstance(node.data, float) and not math.isfinite(node.data):
            raise frozen(f"a row is JSON, which has no {node.text}", node.place, "put it in quotes")
    row: Map = decoded(as_go(element, nulls))
    return row


def _old_style_row(element: Node) -> Map:
    for key, node in map_at(element).items():
        values = map_at(node).values() if key == "values" else [node]
        for value in values:
            if not isinstance(value.data, str | None):
                message = f"without goTemplate a row holds only text, and {key} is not text"
                raise frozen(message, value.place, "put it in quotes, or set goTemplate: true")
    return flatten(as_go(element, nulls=False))


def _by_key(rows: list[Map], keys: list[str], generator: Node) -> dict[str, Map]:
    keyed: dict[str, Map] = {}
    for row in rows:
        key = to_json({name: row.get(name) for name in keys}, raw=True)
        if keyed.setdefault(key, row) is not row:
            help = "use mergeKeys that tell the rows apart; with goTemplate they cannot be nested"
            raise frozen(f"two rows have the merge key {key}", generator.place, help)
    return keyed


def _overlay(base: Map, top: Mapping[str, object]) -> Map:
    """Merge in place, as the library mergo does."""
    for key, value in list(top.items()):
        if isinstance(value, dict) and isinstance(base.get(key), dict) and base[key]:
            _overlay(base[key], value)
        else:
            base[key] = value
    return base
