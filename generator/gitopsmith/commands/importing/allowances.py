"""Say in the new files that what the old repo deployed is meant, so that they generate as they are.

A spec refuses likely mistakes and secrets unless a comment allows them. The old repo had them
already, and changing them would change what is deployed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from gitopsmith.base.place import LINE_BREAK, File, Place
from gitopsmith.base.yaml.nodes import as_go, place_of
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.base.yaml.write import dump
from gitopsmith.commands.importing.text import escaped
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.problems.documents import read_document, read_documents
from gitopsmith.problems.problem import SECRET, Problem, Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.scalars import AMBIGUOUS_KEY, AMBIGUOUS_SCALAR, NUMBER
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import allow_comment, is_allowed

Files = dict[str, bytes]


class Allowance(NamedTuple):
    """The comment `# gitopsmith: allow-KIND`, for a line of a new file."""

    kind: str
    path: str
    line: int

    @classmethod
    def at(cls, kind: str, place: Place) -> "Allowance":
        return cls(kind, place.file.name, place.line)


def for_mistakes(problems: list[Problem], files: Files) -> Iterator[Allowance]:
    """One for each error whose help offers a comment. Secrets are not among them."""
    for problem in problems:
        is_offered = problem.kind != SECRET and allow_comment(problem.kind) in problem.help
        if problem.severity != "error" or not is_offered or not problem.place:
            continue
        if problem.kind == "outside-project":  # its comment stands at the AppProject
            spec = read_document(files[SPEC_NAME], SPEC_NAME, Problems(), TAGS)
            yield Allowance.at(problem.kind, place_of(spec, "project.argocd.appProject"))
        else:
            yield Allowance.at(problem.kind, problem.place)


def for_numbers(estate: Estate) -> Iterator[Allowance]:
    """One for each image tag that was a number, and that a spec would turn into text."""
    trees: set[Value] = set()
    for deployment in estate.deployments:
        trees.update((deployment.values, deployment.settings.value))
        trees.update(body for _, body in deployment.manifests + deployment.manifests_before)
    for tree in trees:
        for _, leaf in tree.leaves():
            if isinstance(leaf.data, str) and type(leaf.node.data) in (int, float):
                yield Allowance.at(NUMBER, leaf.place)


def for_secret(problem: Problem, estate: Estate) -> list[Allowance]:
    """The comments that allow a secret.

    Charts and kustomizations are copied byte for byte, so theirs go where the spec names them.
    """
    assert problem.place
    path, named_at = problem.place.file.name, []
    for deployment in estate.deployments:
        settings = deployment.settings
        chart, kustomization = settings.local_chart, settings.kustomization
        if chart and path.startswith(f"{chart.path}/"):
            named_at.append(settings.value.at("chart", "path").place)
        if kustomization and path in kustomization.files:
            named_at.append(settings.value.at("kustomize").place)
    return [Allowance.at(SECRET, place) for place in named_at or [problem.place]]


def with_comments(files: Files, allowances: list[Allowance]) -> Files:
    """The files with a comment above each line that does not have it yet."""
    by_path: dict[str, list[Allowance]] = defaultdict(list)
    for allowance in allowances:
        by_path[allowance.path].append(allowance)
    changed = {path: _commented(files[path], by_path[path]) for path in by_path if path in files}
    return files | changed


def _commented(content: bytes, allowances: list[Allowance]) -> bytes:
    file = File("", content.decode("utf-8-sig"))
    starts = _starts_of_texts(file.text)
    wanted = {(starts.get(line, line), kind) for kind, _, line in allowances}
    lacking = [(line, kind) for line, kind in wanted if not is_allowed(kind, Place(file, line))]
    if not lacking:
        return content
    offsets = [0, *(line_break.end() for line_break in re.finditer(LINE_BREAK, file.text))]
    text = file.text
    for number, kind in sorted(lacking, reverse=True):
        line, offset = file.lines[number - 1], offsets[number - 1]
        indent = " " * (len(line) - len(line.lstrip(" ")))
        text = f"{text[:offset]}{indent}{allow_comment(kind)}\n{text[offset:]}"
    return text.encode()


def _starts_of_texts(text: str) -> dict[int, int]:
    """For each line inside a text, where a comment would be more text, the line of its start."""
    starts: dict[int, int] = {}
    for token in yaml.scan(text, yaml.CSafeLoader):
        if isinstance(token, yaml.ScalarToken):
            start, end = token.start_mark, token.end_mark
            assert start and end
            last = end.line + 1 if end.column else end.line  # a block ends where the next starts
            starts |= dict.fromkeys(range(start.line + 2, last + 1), start.line + 1)
    return starts


def respelt(files: Files, problems: list[Problem]) -> Files:
    """The files, with each manifest that holds a word such as NO written as the engine reads it."""
    ambiguous = (each for each in problems if each.kind in (AMBIGUOUS_SCALAR, AMBIGUOUS_KEY))
    paths = {problem.place.file.name for problem in ambiguous if problem.place} - {SPEC_NAME}
    rewritten = {}
    for path in paths:
        documents = read_documents(files[path], path, Problems())
        texts = (dump(escaped(as_go(document))) for document in documents if document.data)
        rewritten[path] = "---\n".join(texts).encode()
    return files | rewritten
