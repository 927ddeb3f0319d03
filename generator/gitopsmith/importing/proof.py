"""Compare what the old repo installs with what the new one does."""

from collections.abc import Iterator
from dataclasses import replace

from gitopsmith import gotemplate
from gitopsmith.documents import read_documents
from gitopsmith.errors import Problems
from gitopsmith.importing.model import Data, Observed
from gitopsmith.importing.objects import title
from gitopsmith.importing.text import fingerprint
from gitopsmith.source import with_unix_newlines
from gitopsmith.spec.references import KeyPath
from gitopsmith.yaml.write import flow

GONE, ADDED = "it is no longer deployed", "it was not deployed before"
_ABSENT = object()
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
        return [f"it cannot be compared: {unknown}"]
    if old.objects and new.chart == {}:
        try:
            objects = list(_rendered(new))
        except gotemplate.Failure as failure:
            return [f"it cannot be compared: {failure}"]
        release = new.release if old.release else ""
        new = replace(new, chart=None, files={}, values={}, objects=objects, release=release)
    return list(_changes(_facts(old), _facts(new), ()))


def _rendered(chart: Observed) -> Iterator[Data]:
    """The objects of a chart that gitopsmith generated for plain manifests."""
    data = {"Values": gotemplate.decoded(chart.values)}
    for name, content in chart.files.items():
        if name.startswith("templates/"):
            text = gotemplate.render(content.decode(), data).replace("<no value>", "")
            yield from (each.plain() for each in read_documents(text.encode(), name, Problems()))


def _facts(seen: Observed) -> Data:
    objects: Data = {}
    for body in seen.objects:
        objects.setdefault(title(body), []).append(body)
    return {
        "namespace": seen.namespace,
        "release": seen.release,
        "chart": seen.chart,
        "values": seen.values,
        "files": {name: with_unix_newlines(content) for name, content in seen.files.items()},
        "objects": {k: sorted(x, key=fingerprint) if x[1:] else x[0] for k, x in objects.items()},
        "options": seen.options,
        "order": sorted(seen.after),
    }


def _changes(old: object, new: object, path: tuple[str, ...]) -> Iterator[str]:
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
