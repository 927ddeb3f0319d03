"""Run a parsed template on data, within limits."""

from collections.abc import Iterable, Sequence
from typing import Any

from gitopsmith.base import limits
from gitopsmith.kube.gotemplate import values
from gitopsmith.kube.gotemplate.parse import Action, Dialect, Operand, Pipeline, parse
from gitopsmith.kube.gotemplate.values import Failure, TemplateError, Unsupported

MAX_STEPS = 200_000
_CHARACTERS_A_STEP = 64
_LOOKUPS = {"index", "get", "dig", "hasKey", "len", "not", "empty", "default"}  # cost nothing
_GO = Dialect()


def render(text: str, data: object, dialect: Dialect = _GO, *, strict: bool = False) -> str:
    """The template's output. `strict` is Go's option `missingkey=error`.

    As in Go, sprig's `set`, `unset` and `merge` change `data`.
    """
    if dialect.left not in text:
        return text
    run = _Run(dialect, data, strict)
    try:
        run.body(parse(text, dialect), data)
    except Failure as failure:
        failure.offset = run.offset if failure.offset < 0 else failure.offset
        raise
    return "".join(run.output)


class _Run:
    def __init__(self, dialect: Dialect, data: object, strict: bool) -> None:
        self._functions = dialect.functions
        self._strict = strict
        self._variables: list[tuple[str, object]] = [("$", data)]
        self.output: list[str] = []
        self.offset = self._steps = self._size = 0

    def body(self, parts: list[str | Action], dot: object) -> str:
        """Run some parts. Gives `break` or `continue` if one cut them short."""
        self._spend(1 + len(parts))
        for part in parts:
            if isinstance(part, str):
                self._write(part)
            elif jump := self._action(part, dot):
                return jump
        return ""

    def _write(self, text: str) -> None:
        self._size += len(text)
        values.fit(self._size)
        self.output.append(text)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Unsupported(f"the template runs past the limit of {MAX_STEPS:,} steps")

    def _weigh(self, value: object, depth: int = 0) -> None:
        """Pay for a value before it is walked: a template can make one vast, or circular."""
        if depth > limits.NESTING:
            raise Unsupported(f"a value is nested past the limit of {limits.NESTING} levels")
        self._spend(1 + (len(value) // _CHARACTERS_A_STEP if isinstance(value, str) else 0))
        if isinstance(value, dict | list):
            items = [*value, *value.values()] if isinstance(value, dict) else value
            for item in items:
                self._weigh(item, depth + 1)

    def _action(self, action: Action, dot: object) -> str:
        self.offset = action.offset
        known = len(self._variables)
        if action.keyword in ("break", "continue"):
            return action.keyword
        if action.keyword == "template":
            raise TemplateError("no such template is defined", "undefined", "template")
        value = self._pipeline(action.pipeline, dot)
        if action.keyword == "print":
            if not action.pipeline.variables:
                self._weigh(value)
                self._write("<no value>" if value is None else values.show(value))
            return ""
        if action.keyword == "range":
            jump = self._range(action, value, dot)
        elif value:
            jump = self.body(action.body, value if action.keyword == "with" else dot)
        else:
            jump = self.body(action.otherwise, dot)
        del self._variables[known:]
        return jump

    def _range(self, action: Action, value: object, dot: object) -> str:
        pairs: Iterable[tuple[object, object]]
        if isinstance(value, dict):
            self._spend(len(value))
            pairs = sorted(value.items())
        elif isinstance(value, list) or type(value) is int or value is None:
            pairs = enumerate(range(value) if isinstance(value, int) else value or [])
        else:
            raise TemplateError(f"range can't iterate over a {values.type_name(value)}")
        if not value:
            return self.body(action.otherwise, dot)
        known = len(self._variables)
        for key, item in pairs:
            for name, bound in zip(action.pipeline.variables[::-1], (item, key), strict=False):
                self._variables[self._find(name)] = name, bound
            jump = self.body(action.body, item)
            del self._variables[known:]
            if jump == "break":
                break
        return ""

    def _find(self, name: str) -> int:
        for position in reversed(range(len(self._variables))):
            self._spend(1)
            if self._variables[position][0] == name:
                return position
        raise TemplateError(f'undefined variable "{name}"', "undefined", name)

    def _pipeline(self, pipeline: Pipeline, dot: object) -> object:
        piped: list[object] = []
        for first, *rest in pipeline.commands:
            if first.kind == "function" and not first.fields:
                piped = [self._call(first.value, rest, piped, dot)]
            elif rest or piped:
                raise TemplateError("can't give an argument to what is not a function")
            else:
                piped = [self._term(first, dot)]
        for name in pipeline.variables:
            if pipeline.assigns:
                self._variables[self._find(name)] = name, piped[0]
            else:
                self._variables.append((name, piped[0]))
        return piped[0]

    def _call(self, name: str, terms: list[Operand], piped: Sequence[object], dot: object) -> Any:
        arguments = []
        for term in terms:
            arguments.append(self._term(term, dot))
            if name in ("and", "or") and bool(arguments[-1]) == (name == "or"):
                return arguments[-1]
        arguments += piped
        if name not in _LOOKUPS:
            self._weigh(arguments)
        return self._functions[name].call(name, arguments)

    def _term(self, term: Operand, dot: object) -> Any:
        self._spend(1 + len(term.fields))
        if term.kind == "variable":
            value = dot if term.value == "." else self._variables[self._find(term.value)][1]
        elif term.kind == "pipeline":
            value = self._pipeline(term.value, dot)
        else:
            value = self._call(term.value, [], [], dot) if term.kind == "function" else term.value
        for position, name in enumerate(term.fields):
            if isinstance(value, dict) and name in value:
                value = value[name]
            elif not isinstance(value, dict) and (value is not None or position):
                raise TemplateError(
                    f"can't evaluate field {name} in type {values.type_name(value)}"
                )
            elif self._strict:
                raise TemplateError(f'map has no entry for key "{name}"', "key", name)
            else:
                return None
        return value
