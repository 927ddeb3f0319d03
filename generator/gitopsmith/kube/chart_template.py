"""One template of a Helm chart, parsed for reading. Any function and constant will do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from gitopsmith.base import meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map
from gitopsmith.kube.gotemplate import TemplateError, Unsupported
from gitopsmith.kube.gotemplate.parse import Action, Dialect, Operand, Parser, Pipeline
from gitopsmith.kube.object import CRD, HELM_HOOK, WrittenObject

TemplateBody = list[str | Action]

# A template is not YAML yet, so these find what identifies an object where it is written out.
_KIND = re.compile(r"""^kind: *["']?(\w+)""", re.MULTILINE)
_API_VERSION = re.compile(r"""^apiVersion: *["']?([\w.-]+/\w*)""", re.MULTILINE)
_NAME = re.compile(r"""^metadata:\n(?: .*\n)*? {1,4}name: *["']?([\w.-]+)["']? *$""", re.MULTILINE)
_CRD_GROUP = re.compile(r"""^ {1,4}group: *["']?([\w.-]+)""", re.MULTILINE)
_CRD_KIND = re.compile(r"""^ {1,4}names:\n(?: .*\n){0,40}? +kind: *["']?(\w+)""", re.MULTILINE)


class ChartTemplate:
    """A chart's template. `template` reads as `include`; a `define`'s pipeline is its name."""

    def __init__(self, file: File) -> None:
        self.file = File(file.name, file.text.replace("\r\n", "\n"))

    @cached_property
    def _parsed(self) -> _Outliner:
        meter.charge(len(self.file.text) // 16 + 100 * self.file.text.count("{{"), Place(self.file))
        return _Outliner(self.file.text)

    @property
    def body(self) -> TemplateBody:
        """The template's texts and actions. There are none if there is a `failure`."""
        return self._parsed.parts

    @property
    def failure(self) -> TemplateError | Unsupported | None:
        """Why it cannot be parsed, if it cannot."""
        return self._parsed.failure

    def actions(self) -> Iterator[Action]:
        """Each action at any depth, in the order of the text."""
        pending = self.body[::-1]
        while pending:
            if isinstance(part := pending.pop(), Action):
                yield part
                pending += [*part.body, *part.otherwise][::-1]

    def place_of_action(self, offset: int) -> Place:
        """The place from an offset to the end of the action there, if that is on the same line."""
        action = re.match(r".*?\}\}", self.file.text[offset : offset + 200])
        return self.file.place_at(offset, len(action[0]) if action else 1)

    def objects(self) -> Iterator[WrittenObject]:
        """The objects whose kind is written out. A name that an action decides is empty."""
        text = self.file.text
        for kind in _KIND.finditer(text):
            meter.charge(len(text) // 50, Place(self.file))
            above = text[: kind.start()].rpartition("\n---")[2]
            below = text[kind.start() :].partition("\n---")[0]
            identity: Map = {
                "apiVersion": _first(_API_VERSION, above + below),
                "kind": kind[1],
                "metadata": {"name": _first(_NAME, below)},
            }
            if kind[1] == CRD:
                names = {"kind": _first(_CRD_KIND, above + below)}
                identity["spec"] = {"group": _first(_CRD_GROUP, above + below), "names": names}
            place = self.file.place_at(kind.start(), len(kind[0]))
            is_optional = any(kind.start() in span for span in self._parsed.optional_spans)
            is_certain = not (self.failure or is_optional or HELM_HOOK in text)
            yield WrittenObject(identity, place, None, is_certain)


def operands(pipeline: Pipeline) -> Iterator[Operand]:
    """Each constant, variable and function of a pipeline, also within parentheses."""
    for command in pipeline.commands:
        for operand in command:
            yield from operands(operand.value) if operand.kind == "pipeline" else [operand]


def _first(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return match[1] if match else ""


class _Outliner(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text, Dialect())
        self.parts: TemplateBody = []
        self.failure: TemplateError | Unsupported | None = None
        self.optional_spans: list[range] = []  # of the text: within a block or an action
        try:
            self.parts = self.whole()
        except (TemplateError, Unsupported) as failure:
            self.failure = failure

    def body(self, depth: int) -> tuple[TemplateBody, str]:
        start = self._at
        parts, closer = super().body(depth)
        if closer:
            self.optional_spans.append(range(start, self._start))
        return parts, closer

    def _read_action(self) -> str:
        kind = super()._read_action()
        self.optional_spans.append(range(self._start, self._at))
        return kind

    def _action(self, depth: int) -> Action:
        start = self._start
        keyword = self._take("define", "block", "template")
        if not keyword:
            return super()._action(depth)
        if not self._tokens:
            raise self.fail(f"this {keyword} has no name")
        name = self._term(depth)
        argument = [Operand("pipeline", self._pipeline(depth), (), start)] if self._tokens else []
        call = Pipeline([[Operand("function", "include", (), start), name, *argument]], [], False)
        printed = Action("print", call, [], [], start)
        if keyword == "template":
            return printed
        body, _ = self.body(depth + 1)
        definition = Action("define", Pipeline([[name]], [], False), body, [], start)
        if keyword == "define":
            return definition
        return Action("if", call, [definition], [], start)  # a block defines and calls

    def _is_function(self, name: str) -> bool:
        return True

    def _constant(self, kind: str, text: str) -> object:
        return text[1:-1] if kind == "string" else text
