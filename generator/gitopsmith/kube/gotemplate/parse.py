"""Text to a tree of actions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from gitopsmith.base import limits
from gitopsmith.kube.gotemplate.functions import SPRIG, Function
from gitopsmith.kube.gotemplate.values import TemplateError, Unsupported

_SPACE = " \t\r\n"
_SPACES = re.compile(f"[{_SPACE}]*")
_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.)*"|`[^`]*`) | (?P<character>'(?:[^'\\\n]|\\.)+')
    | (?P<number>[-+]?\.?[0-9](?:[eE][-+]|[\w.])*) | (?P<field>(?:\.\w+)+) | (?P<dot>\.)
    | (?P<variable>\$\w*) | (?P<word>\w+) | (?P<mark>:=|[=|(),])""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(x[0-7][0-9a-fA-F]|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|[01][0-7]{2}|.)")
_ESCAPED = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_CONSTANTS = {"true": True, "false": False, "nil": None}
_DEEPEST = limits.NESTING // 2


@dataclass(frozen=True, eq=False)
class Dialect:
    """How an engine sets up its templates. Make one and keep it: parsed trees are cached by it."""

    left: str = "{{"
    right: str = "}}"
    functions: Mapping[str, Function] = field(default_factory=lambda: SPRIG)


class Operand(NamedTuple):
    """An operand and the fields read from it. The dot is the variable named `.`."""

    kind: str  # constant, variable, function or pipeline
    value: Any
    fields: tuple[str, ...]
    offset: int


class Pipeline(NamedTuple):
    commands: list[list[Operand]]
    variables: list[str]
    assigns: bool  # = rather than :=


class Action(NamedTuple):
    keyword: str  # print, if, with, range, break, continue, template or, in a chart, define
    pipeline: Pipeline
    body: list[str | Action]
    otherwise: list[str | Action]
    offset: int


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int
    spaced: bool


@lru_cache(maxsize=4096)
def parse(text: str, dialect: Dialect) -> list[str | Action]:
    """The texts and actions of a template. Raises what Go would before it reads any data."""
    return Parser(text, dialect).whole()


class Parser:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self._text, self._dialect = text, dialect
        self._at = self._start = self._loops = 0
        self._tokens: list[_Token] = []  # of the current action, last first
        self._variables = ["$"]
        self._closer = re.compile(f"([{_SPACE}]+-|[{_SPACE}]*){re.escape(dialect.right)}")

    def fail(self, message: str, kind: str = "syntax", name: str = "") -> TemplateError:
        return TemplateError(message, kind, name, self._start)

    def whole(self) -> list[str | Action]:
        body, closer = self.body(0)
        if closer:
            raise self.fail(f"unexpected {closer}")
        return body

    def body(self, depth: int) -> tuple[list[str | Action], str]:
        """The parts up to `end`, `else` or the end of the text, and which of those came."""
        parts: list[str | Action] = []
        while (start := self._text.find(self._dialect.left, self._at)) >= 0:
            before = self._text[self._at : start]
            self._start = start
            self._at = start + len(self._dialect.left)
            if re.match(f"-[{_SPACE}]", self._text[self._at : self._at + 2]):
                before = before.rstrip(_SPACE)
                self._at += 2
            parts.append(before)
            if self._read_action() == "comment":
                continue
            if closer := self._take("end", "else"):
                if closer == "end":
                    self._finish("end")
                return parts, closer
            parts.append(self._action(depth))
        return [*parts, self._text[self._at :]], ""

    def _read_action(self) -> str:
        text = self._text
        tokens = []
        comment = text.startswith("/*", self._at)
        if comment:
            if (end := text.find("*/", self._at + 2)) < 0:
                raise self.fail("unclosed comment")
            self._at = end + 2
        while not (closer := self._closer.match(text, self._at)):
            start = self._after_spaces(self._at)
            token = _TOKEN.match(text, start)
            if comment or not token:
                what = f"unexpected {text[start]!r} in an action" if text[start:] else ""
                raise self.fail(what or "unclosed action")
            tokens.append(_Token(token.lastgroup or "", token[0], start, start > self._at))
            self._at = token.end()
        self._at = self._after_spaces(closer.end()) if "-" in closer[1] else closer.end()
        self._tokens = tokens[::-1]
        return "comment" if comment else "action"

    def _after_spaces(self, at: int) -> int:
        spaces = _SPACES.match(self._text, at)
        return spaces.end() if spaces else at

    def _take(self, *texts: str) -> str:
        """Consume the next token and give its text, if that is one of these."""
        return self._tokens.pop().text if self._next_is(*texts) else ""

    def _finish(self, what: str) -> None:
        if self._tokens:
            raise self.fail(f"unexpected {self._tokens[-1].text} in {what}")

    def _action(self, depth: int) -> Action:
        start = self._start
        if word := self._take("define", "block"):
            raise Unsupported(f"{word} is not supported", offset=start)
        if word := self._take("break", "continue", "template"):
            if word != "template" and not self._loops:
                raise self.fail(f"{word} outside range")
            return Action(word, Pipeline([], [], False), [], [], start)
        keyword = self._take("if", "with", "range") or "print"
        known = len(self._variables)
        pipeline = self._pipeline(depth)
        self._finish("an action")
        if keyword == "print":
            return Action(keyword, pipeline, [], [], start)
        self._loops += keyword == "range"
        body, closer = self.body(depth + 1)
        self._loops -= keyword == "range"
        otherwise: list[str | Action] = []
        if closer == "else" and keyword != "range" and self._next_is(keyword):
            otherwise = [self._action(depth + 1)]
            closer = "end"
        elif closer == "else":
            self._finish("else")
            otherwise, closer = self.body(depth + 1)
        if closer != "end":
            raise TemplateError(f"this {keyword} has no end", "syntax", offset=start)
        del self._variables[known:]
        return Action(keyword, pipeline, body, otherwise, start)

    def _next_is(self, *texts: str) -> bool:
        return bool(self._tokens) and self._tokens[-1].text in texts

    def _pipeline(self, depth: int) -> Pipeline:
        if depth > _DEEPEST:
            raise Unsupported(f"nested past the limit of {_DEEPEST} levels", offset=self._start)
        variables = []
        assigns = False
        ahead = [token.text for token in self._tokens[:-5:-1]]
        count = 4 if ahead[1:2] == [","] else 2
        if len(ahead) >= count and ahead[0][0] == "$" and ahead[count - 1] in (":=", "="):
            variables = ahead[:count:2]
            assigns = ahead[count - 1] == "="
            del self._tokens[-count:]
            self._variables += variables
        commands = [self._command(depth)]
        while self._take("|") and self._tokens:
            commands.append(self._command(depth))
        return Pipeline(commands, variables, assigns)

    def _command(self, depth: int) -> list[Operand]:
        terms: list[Operand] = []
        while self._tokens and not self._next_is("|", ")"):
            if terms and not self._tokens[-1].spaced:
                self._finish("an operand")
            terms.append(self._term(depth))
        if not terms:
            raise self.fail("missing value for command")
        return terms

    def _term(self, depth: int) -> Operand:
        kind, text, offset, _ = self._tokens.pop()
        value: object = text
        if kind in ("field", "dot"):
            return Operand("variable", ".", tuple(filter(None, text.split("."))), offset)
        if kind in ("string", "number", "character") or text in _CONSTANTS:
            return Operand("constant", self._constant(kind, text), (), offset)
        if text == "(":
            kind = "pipeline"
            value = self._pipeline(depth + 1)
            if not self._take(")"):
                raise self.fail("unclosed left paren")
        elif kind == "mark":
            raise self.fail(f"unexpected {text} in an operand")
        elif kind == "word":
            kind = "function"
            if not self._is_function(text):
                raise self.fail(f'function "{text}" not defined', "undefined", text)
        elif text not in self._variables:
            raise self.fail(f'undefined variable "{text}"', "undefined", text)
        chained = self._tokens and self._tokens[-1].kind == "field" and not self._tokens[-1].spaced
        fields = self._tokens.pop().text.split(".")[1:] if chained else []
        return Operand(kind, value, tuple(fields), offset)

    def _is_function(self, name: str) -> bool:
        return name in self._dialect.functions

    def _constant(self, kind: str, text: str) -> object:
        if kind == "word":
            return _CONSTANTS[text]
        if kind == "string":
            return text[1:-1] if text[0] == "`" else _ESCAPE.sub(self._unescape, text[1:-1])
        if kind == "character" and len(text) > 3 and text[1] != "\\":
            raise self.fail(f"malformed character constant {text}: text takes double quotes")
        if re.fullmatch("[-+]?(0|[1-9][0-9]{0,17})", text):
            return int(text)
        if re.fullmatch(r"[-+]?[0-9]*\.[0-9]+", text):
            return float(text)
        raise Unsupported(f"the constant {text} is not supported", offset=self._start)

    def _unescape(self, escape: re.Match[str]) -> str:
        code = escape[1]
        if code in _ESCAPED:
            return _ESCAPED[code]
        if code in "xuU23":
            raise Unsupported(f"the escape \\{code} is not supported here", offset=self._start)
        number = int(code, 8) if code[1:] and code[0] in "01" else int(code[1:] or "d800", 16)
        if 0xD800 <= number < 0xE000:
            raise self.fail(f"invalid escape {escape[0]} in a string")
        return chr(number)
