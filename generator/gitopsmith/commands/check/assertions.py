"""The assertion of a spec's own rule, in CEL. This module needs the extra `rules`."""

import re
from functools import cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from gitopsmith.base.trees import Map

_OF_A_DEPLOYMENT = ("values", "shared", "service", "cluster")
_DECORATION = re.compile(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container ''\)")


class Assertion:
    """A compiled assertion. Where CEL cannot compile or answer, ValueError gives the reason."""

    def __init__(self, text: str, with_object: bool) -> None:
        try:
            self._program = _environment(with_object).compile(text)
        except RuntimeError as failure:
            raise ValueError(_reason(failure)) from None

    def holds(self, variables: Map) -> bool:
        answer = self._program.eval(data=variables)
        if answer.type() == cel.Type.ERROR:
            raise ValueError(_reason(answer.value()))
        if answer.type() != cel.Type.BOOL:
            raise ValueError("it gives neither true nor false")
        return bool(answer.value())


@cache
def _environment(with_object: bool) -> cel.Env:
    names = ("object", *_OF_A_DEPLOYMENT) if with_object else _OF_A_DEPLOYMENT
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=extensions)


def _reason(failure: object) -> str:
    return _DECORATION.sub("", str(failure).partition("\n")[0])
