"""Compare what the old repo installs with what the new one does."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from gitopsmith.base.trees import merged
from gitopsmith.base.yaml.nodes import as_go, plain_map
from gitopsmith.base.yaml.write import flow
from gitopsmith.commands.importing.model import Data, Observed
from gitopsmith.commands.importing.objects import generated_part, rendered, title
from gitopsmith.commands.importing.text import fingerprint
from gitopsmith.kube import gotemplate
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.spec.references import KeyPath
from gitopsmith.system.source import with_unix_newlines

GONE, ADDED = "it is no longer deployed", "it was not deployed before"
_ABSENT = object()
_ALLOWANCE = re.compile(rb"(?m)^ *# gitopsmith: allow-number\n")
_LONGEST_SHOWN = 60


def compare(old: list[Observed], new: list[Observed]) -> Iterator[tuple[Observed, list[str]]]:
    """Each unit of either side, with how it differs."""
    left = {(each.cluster, each.name): each for each in new}
    for each in old:
        other = left.pop((each.cluster, each.name), None)
        yield each, differences(each, other) if other else [GONE]
    yield from ((each, [ADDED]) for each in left.values())


def differences(old: Observed, new: Observed) -> list[str]:
    if unknown := old.unknown or new.unknown:
        # Sources that stay as written read the old files, which the new repo is seen without.
        is_carried = old.written and old.written["sources"] == new.written.get("sources")
        if is_carried:
            return list(_changes(old.written, new.written, ()))
        return [f"it cannot be compared: {unknown}"]
    try:
        if generated_part(old.files) and old.files != new.files:
            old = _as_objects(old, old.release)
        if old.objects and new.chart == {}:
            new = _as_objects(new, new.release if old.release else "")
    except gotemplate.Failure as failure:
        return [f"it cannot be compared: {failure}"]
    return list(_changes(_facts(old), _facts(new), ()))


def _as_objects(seen: Observed, release: str) -> Observed:
    objects = rendered(seen.files, seen.values)
    return replace(seen, chart=None, files={}, values={}, objects=objects, release=release)


@lru_cache(maxsize=256)
def _defaults(values_yaml: bytes) -> Data:
    try:
        documents = read_documents(values_yaml, "values.yaml", Problems())
    except GitopsmithError:
        return {}
    return plain_map(as_go(documents[0])) if len(documents) == 1 else {}


def _facts(seen: Observed) -> Data:
    objects: Data = {}
    for body in seen.objects:
        objects.setdefault(title(body), []).append(body)
    defaults = _defaults(seen.files.get("values.yaml", b"")) if seen.chart == {} else {}
    return {
        "namespace": seen.namespace,
        "release": seen.release,
        "chart": seen.chart,
        "values": merged(defaults, seen.values),
        "files": {name: _as_deployed(name, content) for name, content in seen.files.items()},
        "objects": {k: sorted(x, key=fingerprint) if x[1:] else x[0] for k, x in objects.items()},
        "options": seen.options,
        "order": sorted(seen.after),
    }


def _as_deployed(name: str, content: bytes) -> bytes:
    """A file, less the comments that `import` may have added to a chart's own values."""
    content = with_unix_newlines(content)
    return _ALLOWANCE.sub(b"", content) if name == "values.yaml" else content


def _changes(old: object, new: object, path: tuple[str, ...]) -> Iterator[str]:
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif old is _ABSENT or new is _ABSENT:
        yield f"{KeyPath(path)} is {'new' if old is _ABSENT else 'gone'}"
    elif old != new if isinstance(old, bytes) else fingerprint(old) != fingerprint(new):
        # Values and objects may hold secrets.
        is_shown = path[0] not in ("values", "objects", "files")
        change = f": {_short(old)} -> {_short(new)}" if is_shown else " differs"
        yield f"{KeyPath(path)}{change}"


def _short(data: object) -> str:
    text = flow(data)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
