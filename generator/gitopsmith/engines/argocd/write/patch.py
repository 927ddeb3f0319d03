"""An ApplicationSet's `templatePatch`: one Application, in which each thing is said once.

Where the rows differ, a short value comes from the row. Anything else is a branch of the template.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import Verbatim, compact
from gitopsmith.engines.addresses import missing_name
from gitopsmith.engines.argocd.write.apps import AS_SOURCE, own_repo
from gitopsmith.engines.argocd.write.rows import (
    LiveText,
    SetRow,
    SetRows,
    action,
    are_disjoint,
    has_field,
    live_values,
    live_variables,
    negated,
    text_with_actions,
    wrapped_action,
    yaml_lines,
)
from gitopsmith.engines.gotext import go_string
from gitopsmith.engines.layers import common_start
from gitopsmith.resolve.value import LiveField
from gitopsmith.spec.model import Project

Lines = list[str]
PatchPath = tuple[str, ...]  # from the top of the patch; a list's item counts as one

_DEPTH_IN_SET = 2
_SHORT = 40  # characters of a value that a row may repeat
_PART = action(".part")


class ValueFiles(NamedTuple):
    """A source's `valueFiles`, in their order. The row's layers are read from `folder`."""

    lacking: tuple[LiveField, ...]  # each stops a cluster that does not have it
    folder: tuple[str, str]  # the service's, and the template of the part's within that
    others: tuple[Any, ...]  # those that the spec lists
    stamp: tuple[str, ...]


def template_patch(project: Project, location: str, rows: SetRows) -> str:
    variables, stamp = _stamp_of_row(rows)
    variables += live_variables([row.app for row in rows])
    patches = _patches(rows, project, location, stamp)
    return "\n".join([*variables, *_Writer(rows).entries(rows, patches, ()), ""])


def _stamp_of_row(rows: SetRows) -> tuple[Lines, str]:
    """The lines that look a row's stamp up, and the template of the stamp's name."""
    stamped = [row for row in rows if row.app.stamp]
    stamps = [row.app.stamp for row in stamped if row.app.stamp]
    if len(set(stamps)) <= 1:
        return [], stamps[0].name if stamps else ""
    holders = [stamp.holder for stamp in stamps]
    holder = ".cluster"
    if holders != [row.cluster for row in stamped]:
        holder = "." + rows.add_field(("stamp",), stamped, holders)
    pairs = [f'{go_string(stamp.holder)} "{stamp.name}"' for stamp in dict.fromkeys(stamps)]
    lines = wrapped_action(["$stamps := dict", *pairs], indent=2 * _DEPTH_IN_SET)
    return lines, action(f"get $stamps {holder}")


class _Writer:
    """Writes the patch. Each method takes some rows, and a column of what each has at one path."""

    def __init__(self, rows: SetRows) -> None:
        self._rows = rows

    def entries(self, rows: list[SetRow], maps: list[Map], path: PatchPath) -> Lines:
        if _are_alike(maps):  # as most are, which saves a look at each row
            columns = {key: [item] * len(rows) for key, item in maps[0].items()}
        else:
            keys = dict.fromkeys(chain.from_iterable(maps))
            columns = {key: [entries.get(key) for entries in maps] for key in keys}
        lines = []
        for key, column in columns.items():
            lines += self._entry(rows, column, (*path, key))
        return lines

    def _entry(self, rows: list[SetRow], column: list[Any], path: PatchPath) -> Lines:
        """A key with its value. None in the column stands for a row that lacks the key."""
        key = path[-1]
        depth = len(path) - 1
        if path == ("spec", "sources"):
            return [_key_line(key, depth), *self._sources(rows, column, path)]
        if set(map(type, column)) == {ValueFiles}:
            return self._value_files(rows, column, path)
        if _are_alike(column):
            value = column[0]
            if _needs_own_lines(value):
                return [_key_line(key, depth), *self.entries(rows, column, path)]
            if isinstance(value, LiveText):
                return _yaml_lines({key: Verbatim(f"|\n{value.rstrip()}")}, depth)
            return [] if value is None else _yaml_lines({key: compact(value)}, depth)
        are_maps = [type(item) is dict and bool(item) for item in column]
        if all(are_maps):
            return [_key_line(key, depth), *self.entries(rows, column, path)]
        if any(are_maps):
            # Each map is opened, but not under a key that would be null for the other rows.
            forms = [is_map or repr(item) for is_map, item in zip(are_maps, column, strict=True)]
            return self._branches(rows, column, forms, path, self._entry)
        texts = list(map(repr, column))
        if self._suits_rows(rows, column, texts):
            return _yaml_lines({key: self._lookup(rows, column, path)}, depth)
        forms = [type(item) is ValueFiles or text for item, text in zip(column, texts, strict=True)]
        return self._branches(rows, column, forms, path, self._entry)

    def _suits_rows(self, rows: list[SetRow], column: list[Any], texts: list[str]) -> bool:
        """Whether values that differ are better in the rows than in a branch each."""
        if any(isinstance(item, Verbatim | LiveText | ValueFiles) for item in column):
            return False
        by_text = grouped(zip(texts, rows, strict=True))
        groups = sorted(by_text.values(), key=len)
        if are_disjoint([{row.part for row in group} for group in groups]):
            return False
        if len(groups) == 2 and None in column and self._rows.conditions_by_name(groups):
            return False  # one value, which a few clusters have or lack
        long_texts = [text for text in texts if len(text) > _SHORT]
        return len(long_texts) == len(set(long_texts))

    def _lookup(self, rows: list[SetRow], column: list[Any], path: PatchPath) -> Verbatim:
        """The action that gives each row's item: a test of its names, or else a new field."""
        if all(type(item) is bool for item in column):
            on = [row for row, is_on in zip(rows, column, strict=True) if is_on]
            off = [row for row, is_on in zip(rows, column, strict=True) if not is_on]
            fewer, more = sorted([on, off], key=len)
            if conditions := self._rows.conditions_by_name([fewer, more]):
                return action(conditions[0] if fewer is on else negated(conditions[0]))
            return action(f".{self._rows.add_field(path, rows, column)}")
        name = self._rows.add_field(path, rows, column)
        # A row without the field gives null, which a patch takes for "not set".
        return action(f'index . "{name}" | toJson' if None in column else f".{name} | toJson")

    def _sources(self, rows: list[SetRow], column: list[list[Any]], path: PatchPath) -> Lines:
        lines = []
        for index in range(max(map(len, column))):
            sources = [listed[index] if index < len(listed) else None for listed in column]
            forms = _source_forms(rows, sources, is_first=index == 0)
            place = (*path[:-1], str(index), "source")
            lines += self._branches(rows, sources, forms, place, self._source, len(path))
        return lines

    def _source(self, rows: list[SetRow], sources: list[Any], path: PatchPath) -> Lines:
        depth = len(path) - 1
        if _are_alike(sources) and not _needs_own_lines(sources[0]):
            return [] if sources[0] is None else _yaml_lines([compact(sources[0])], depth)
        lines = self.entries(rows, sources, path)
        dash = "  " * depth + "-"
        if lines[0].lstrip().startswith("{{-"):
            return [dash, *lines]
        return [f"{dash} {lines[0].lstrip()}", *lines[1:]]

    def _value_files(self, rows: list[SetRow], column: list[ValueFiles], path: PatchPath) -> Lines:
        depth = len(path)
        lacking, folders, others, stamps = zip(*column, strict=True)
        lines = self._branches(rows, lacking, lacking, (*path[:-1], "lacking"), _stop_files, depth)
        lines += self._branches(rows, folders, folders, path, self._layers, depth)
        lines += self._branches(rows, others, others, (*path[:-1], "files"), _list_lines, depth)
        lines += self._branches(rows, stamps, stamps, (*path[:-1], "stamp"), _list_lines, depth)
        return [_key_line(path[-1], depth - 1), *lines] if lines else []

    def _layers(self, rows: list[SetRow], folders: list[tuple[str, str]], path: PatchPath) -> Lines:
        """The value files: the layers that all rows have, each row's further ones, then its own."""
        depth = len(path)
        folder, subfolder = folders[0]

        def item(layer: str) -> Lines:
            return _yaml_lines([text_with_actions(folder, f"{subfolder}{layer}.yaml")], depth)

        stacks = [row.app.layers for row in rows]
        shared = common_start(stacks)
        all_have_own = all(
            len(row.app.layers) > len(shared) and row.app.layers[-1] == f"cluster-{row.cluster}"
            for row in rows
        )
        stacks = [stack[len(shared) : -1 if all_have_own else None] for stack in stacks]
        lines = [line for layer in shared for line in item(layer)]
        if any(stacks):
            name = self._rows.add_field(("layers",), rows, [stack or None for stack in stacks])
            listed = f".{name}" if all(stacks) else f'index . "{name}"'
            # Inside `range`, the dot is the layer, and the row is `$`.
            (line,) = item(action("."))
            body = line.replace(action(".part"), action("$.part"))
            lines += [_control(f"range {listed}", depth), body, _control("end", depth)]
        return lines + item(f"cluster-{action('.cluster')}") if all_have_own else lines

    def _branches(
        self,
        rows: list[SetRow],
        column: Sequence[Any],
        forms: Sequence[Hashable],
        path: PatchPath,
        write: Callable[[list[SetRow], list[Any], PatchPath], Lines],
        depth: int | None = None,
    ) -> Lines:
        """What `write` gives for the rows of each form, in a branch each if there are several."""
        if _are_alike(forms):
            return write(rows, list(column), path)
        by_form: dict[Hashable, dict[SetRow, Any]] = {}
        for row, item, form in zip(rows, column, forms, strict=True):
            by_form.setdefault(form, {})[row] = item
        # The largest group needs no condition. Of two alike, the service's own chart comes first.
        groups = sorted(by_form.values(), key=lambda group: next(iter(group)).part != "chart")
        groups.sort(key=len)
        conditions = self._rows.conditions_for(list(map(list, groups)), path)
        bodies = [write(list(group), list(group.values()), path) for group in groups]
        return _if_else(conditions, bodies, len(path) - 1 if depth is None else depth)


def _source_forms(rows: list[SetRow], sources: list[Any], is_first: bool) -> list[Hashable]:
    """A key for each source; equal keys share their lines. A service's own chart stands apart."""
    if _are_alike(sources):
        return [None]
    return [
        source and (frozenset(source), is_first and row.part == "chart")
        for row, source in zip(rows, sources, strict=True)
    ]


def _are_alike(column: Sequence[object]) -> bool:
    return column.count(column[0]) == len(column)


def _if_else(conditions: list[str], bodies: list[Lines], depth: int) -> Lines:
    """The bodies as one if/else. The last body is for the rows that pass no condition."""
    *conditional, otherwise = bodies
    if not any(bodies):
        return []
    if conditional == [[]]:
        return [_control(f"if {negated(conditions[0])}", depth), *otherwise, _control("end", depth)]
    lines: Lines = []
    for condition, body in zip(conditions, conditional, strict=True):
        if body or otherwise:
            lines += [_control(f"{'else if' if lines else 'if'} {condition}", depth), *body]
    if otherwise:
        lines += [_control("else", depth), *otherwise]
    return [*lines, _control("end", depth)]


def _needs_own_lines(data: object) -> bool:
    """Whether a map or list holds something that the emitter alone cannot write."""
    items = data.values() if type(data) is dict else data if type(data) is list else ()
    return any(type(item) in (ValueFiles, LiveText) or _needs_own_lines(item) for item in items)


def _stop_files(rows: list[SetRow], column: list[Any], path: PatchPath) -> Lines:
    """A value file that does not exist, for each thing that the cluster lacks."""
    lines = []
    depth = len(path)
    for live in column[0]:
        lines.append(_control(f"if not {has_field(live)}", depth))
        lines += [*_yaml_lines([f"$values/{missing_name(live)}"], depth), _control("end", depth)]
    return lines


def _list_lines(rows: list[SetRow], column: list[Any], path: PatchPath) -> Lines:
    return _yaml_lines(list(column[0]), len(path)) if column[0] else []


def _control(code: str, depth: int) -> str:
    return f"{'  ' * depth}{{{{- {code} }}}}"


@lru_cache(maxsize=256)
def _key_line(key: str, depth: int) -> str:
    return "\n".join(_yaml_lines({key: None}, depth)).removesuffix(" null")


def _yaml_lines(data: object, depth: int) -> Lines:
    """The data's lines, indented for a depth in the patch."""
    lines = yaml_lines(data, _DEPTH_IN_SET + depth)
    return ["  " * depth + line if line else "" for line in lines]


def _patches(rows: SetRows, project: Project, location: str, stamp_name: str) -> list[Map]:
    """What the patch must give for each row, with actions such as `stamp_name` that all share."""
    # Where a service has several generated charts, one source stands for them all.
    names_part = len({row.part for row in rows} - {"chart"}) > 1
    patches: dict[object, Map] = {}
    keys = [row if row.app.live else id(row.app.spec) for row in rows]
    for key, row in zip(keys, rows, strict=True):
        if key not in patches:
            patches[key] = _patch(row, project, location, stamp_name, names_part)
    return [patches[key] for key in keys]


def _patch(row: SetRow, project: Project, location: str, stamp_name: str, names_part: bool) -> Map:
    app = row.app
    spec = {key: item for key, item in app.spec.items() if key != "project"}
    if not app.install.deployment.is_left_to_engine:
        first, *others = spec["sources"]
        names_part = names_part and row.part != "chart"
        if "helm" in first:
            first = first | {"helm": _helm(row, first["helm"], location, stamp_name, names_part)}
        if names_part and "path" in first:
            first = first | {"path": _naming_part(first["path"], row)}
        if app.stamp and not app.has_stamp_as_values:
            path = text_with_actions(f"{app.stamp.folder}/", stamp_name + AS_SOURCE)
            others.append({**own_repo(project), "path": path})
        spec["sources"] = [first, *others]
    return {"metadata": app.metadata or None, "spec": spec}


def _helm(row: SetRow, helm: Map, location: str, stamp_name: str, names_part: bool) -> Map:
    """A row's `helm` block, with its value files and its live values."""
    app = row.app
    lacking = app.may_lack
    stamp: tuple[str, ...] = ()
    if app.stamp and app.has_stamp_as_values:
        stamp = (text_with_actions(f"$values/{app.stamp.folder}/", stamp_name),)
    subfolder = "" if row.part == "chart" else f"{_PART if names_part else row.part}/"
    folder = f"$values/{location}/values/{app.install.deployment.service.name}/"
    files = ValueFiles(lacking, (folder, subfolder), tuple(helm.get("valueFiles", ())), stamp)
    helm = helm | {"valueFiles": files}
    if names_part:
        helm["releaseName"] = _naming_part(helm["releaseName"], row)
    if app.live:
        helm["values"] = live_values(app.live)
    if lacking and helm.get("ignoreMissingValueFiles"):
        helm["ignoreMissingValueFiles"] = action(f"and {' '.join(map(has_field, lacking))}")
    return helm


def _naming_part(text: str, row: SetRow) -> str:
    """A text that ends in the row's part, with an action in place of the part."""
    if not text.endswith(f"-{row.part}"):
        return text
    return text_with_actions(text.removesuffix(row.part), _PART)
