"""Faults in manifests and in charts' templates, whichever engine deploys them."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatch

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import at, line_of, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.scanning import rules
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.gotemplate import TemplateError, Unsupported
from gitopsmith.kube.gotemplate.outline import outline
from gitopsmith.kube.gotemplate.parse import Action, Operand, Pipeline
from gitopsmith.problems.rule import Finding
from gitopsmith.resolve.objects import BUILT_IN_API, HELM_HOOK, text_field
from gitopsmith.spec.shape import describe

TTL = "spec.ttlSecondsAfterFinished"

_HELM_FIELDS = ("Values", "Release", "Chart", "Capabilities", "Files", "Template", "Subcharts")
# A chart may add fields to its root, or bind `$` to something else.
_CHANGES_ROOT = re.compile(r"\b(set|(must)?[mM]erge(Overwrite)?)\s+(\.|\$\w*)\s|\$\s*:?=")
_TAKES_NOTHING = ("default", "coalesce", "or", "and", "empty", "include", "ternary", "dict")
_WRAP = "if it is meant for another program, wrap it: {{ `{{ ... }}` }}"


def text_fields(objects: Iterable[Node]) -> Iterator[Finding]:
    """Numbers and booleans where the API server takes only text."""
    for each in objects:
        version, kind = text_at(each, "apiVersion"), text_at(each, "kind")
        # Below its own metadata, a custom resource may give these names another meaning.
        keys = list(map_at(each)) if BUILT_IN_API.fullmatch(version) else ["metadata"]
        for path, node in (x for key in keys for x in _numbers(each.get(key), (key,))):
            if field := text_field(path, version == "v1"):
                message = f"Kubernetes takes only text in {field}, not {describe(node.data)}"
                rule, mend = rules.NUMBER_FOR_TEXT, "put it in quotes"
                yield replace(rule.at(node.place, message, mend), hides_line=kind == "Secret")


def _numbers(node: Node | None, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Node]]:
    data = node.data if node else None
    if isinstance(data, dict | list):
        for key, child in data.items() if isinstance(data, dict) else enumerate(data):
            if not isinstance(child.data, str):
                yield from _numbers(child, (*path, str(key)))
    elif node and isinstance(data, int | float):
        yield path, node


def self_deleting_jobs(objects: Iterable[Node]) -> list[Node]:
    """The Jobs with a `TTL`, less Helm's hooks, which no engine expects to stay."""
    return [
        each
        for each in objects
        if (text_at(each, "apiVersion"), text_at(each, "kind")) == ("batch/v1", "Job")
        and at(each, TTL)
        and HELM_HOOK not in map_at(each, "metadata.annotations")
    ]


def foreign_braces(reader: RepoReader, chart_folder: str) -> Iterator[Finding]:
    """Helm runs every `{{ }}` under templates/, also those meant for another program."""
    files = list(_templates(reader, chart_folder))
    # What a library chart does to the root is out of sight.
    has_library = b"dependencies:" in reader.content(join(chart_folder, "Chart.yaml"))
    is_root_known = not any(_CHANGES_ROOT.search(file.text) for file in files)
    for file in files:
        try:
            parts = outline(file.text)
        except Unsupported:
            continue
        except TemplateError as failure:
            if failure.kind == "undefined":
                message = f"Helm runs these braces, and fails: {failure.name} is not defined"
                yield rules.FOREIGN_BRACES.at(_place(file, failure.offset), message, _WRAP)
            continue
        is_printed = not posixpath.basename(file.name).startswith(("_", "NOTES.txt"))
        if is_root_known and is_printed and not (has_library and "include" in file.text):
            yield from _unknown_fields(file, parts)


def _templates(reader: RepoReader, chart_folder: str) -> Iterator[File]:
    ignored = reader.content(join(chart_folder, ".helmignore")).decode(errors="replace").split()
    patterns = [each.strip("/") for each in ignored if each != "*"]
    for path in reader.files(join(chart_folder, "templates")):
        name = posixpath.relpath(path, chart_folder)
        is_ignored = any(fnmatch(f"/{name}/", f"*/{each}/*") for each in patterns)
        if not is_ignored and "/." not in name and b"{{" in (content := reader.content(path)):
            yield File(reader.real(path), content.decode("utf-8-sig", "replace"))


def _unknown_fields(file: File, parts: list[str | Action]) -> Iterator[Finding]:
    for action, term in _printed_from_root(parts, (".", "$")):
        if term.fields[0] not in _HELM_FIELDS:
            place = _place(file, action.offset)
            if not re.search(r"(^|\s)#", line_of(place)[: place.column - 1]):
                outcome = "the chart fails" if term.fields[1:] else "it comes out empty"
                message = f"Helm runs these braces, and has no .{term.fields[0]}, so {outcome}"
                yield rules.UNKNOWN_CHART_FIELD.at(place, message, _WRAP)


def _printed_from_root(
    parts: list[str | Action], roots: tuple[str, ...]
) -> Iterator[tuple[Action, Operand]]:
    """`roots` are the variables that hold Helm's context here."""
    for action in parts:
        if isinstance(action, str) or action.keyword == "define":
            continue
        terms = list(_terms(action.pipeline))
        reads = [x for x in terms if x.kind == "variable" and x.value in roots and x.fields]
        is_optional = any(x.kind == "function" and x.value in _TAKES_NOTHING for x in terms)
        if action.keyword == "print" and not (action.pipeline.variables or is_optional):
            yield from ((action, term) for term in reads)
        if all(term.fields[0] in _HELM_FIELDS for term in reads):  # or else the body never runs
            yield from _printed_from_root(action.body, roots if action.keyword == "if" else ("$",))
        yield from _printed_from_root(action.otherwise, roots)


def _terms(pipeline: Pipeline) -> Iterator[Operand]:
    for term in (term for command in pipeline.commands for term in command):
        yield from _terms(term.value) if term.kind == "pipeline" else [term]


def _place(file: File, offset: int) -> Place:
    before = File("", file.text[:offset]).lines
    action = re.match(r".*?\}\}|", file.text[offset : offset + 200])
    return Place(file, len(before), len(before[-1]) + 1, max(len(action[0]) if action else 0, 1))
