"""Compare what the old repo installs with what the new one does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gitopsmith import gotemplate
from gitopsmith.adopt.model import Data, Observed
from gitopsmith.adopt.text import fingerprint
from gitopsmith.errors import Problems
from gitopsmith.source import with_unix_newlines
from gitopsmith.spec.references import KeyPath
from gitopsmith.yaml.nodes import text_of
from gitopsmith.yaml.read import read_documents
from gitopsmith.yaml.write import flow

_ABSENT = object()
_LONGEST_SHOWN = 60


def compare(old: list[Observed], new: list[Observed]) -> Iterator[tuple[Observed, list[str]]]:
    """Each unit of either side, with how it differs."""
    left = {(each.cluster, each.name): each for each in new}
    for each in old:
        other = left.pop((each.cluster, each.name), None)
        yield each, _differences(each, other) if other else ["it is no longer deployed"]
    yield from ((each, ["it was not deployed before"]) for each in left.values())


def compare_across(
    old: list[Observed], new: list[Observed]
) -> Iterator[tuple[Observed, list[str]]]:
    """Engines share no names and no options, so a unit is paired with the one most like it."""
    left: dict[tuple[str, str], list[Observed]] = {}
    for each in new:
        left.setdefault((each.cluster, each.namespace), []).append(each)
    for each in old:
        others = left.get((each.cluster, each.namespace), [])
        tried = []
        for other in others:
            release = other.release if each.chart is not None else each.release
            alike = replace(other, release=release, options=each.options, after=each.after)
            tried.append(_differences(each, alike))
            if not tried[-1]:
                break
        if tried:
            del others[tried.index(min(tried, key=len))]
        yield each, min(tried, key=len, default=["it is no longer deployed"])
    yield from ((x, ["it was not deployed before"]) for others in left.values() for x in others)


def _differences(old: Observed, new: Observed) -> list[str]:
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
        metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
        words = body.get("kind"), metadata.get("namespace"), metadata.get("name")
        name = "/".join(filter(None, map(text_of, words)))
        objects.setdefault(name, []).append(body)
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


def _changes(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[str]:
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


def _short(data: Any) -> str:
    text = flow(data)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
