"""The structure of a Helm template. It is for reading, so any function and constant will do."""

from gitopsmith.kube.gotemplate.parse import Action, Dialect, Operand, Parser, Pipeline

_HELM = Dialect()


def outline(text: str) -> list[str | Action]:
    """`template` becomes a call of `include`. A `define` has its name as its pipeline."""
    return _Outliner(text, _HELM).whole()


class _Outliner(Parser):
    def _action(self, depth: int) -> Action:
        start, keyword = self._start, self._take("define", "block", "template")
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
