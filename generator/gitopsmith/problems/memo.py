"""Do a piece of work once, even if it fails on every one of a thousand clusters."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

from gitopsmith.problems.problem import GitopsmithError

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._done: dict[Hashable, object] = {}

    def __call__(self, key: Hashable, work: Callable[..., T], *arguments: object) -> T:
        if key not in self._done:
            try:
                self._done[key] = work(*arguments)
            except GitopsmithError as failure:
                self._done[key] = failure
        result = self._done[key]
        if type(result) is GitopsmithError:
            raise GitopsmithError(*result.problems)
        return cast(T, result)
