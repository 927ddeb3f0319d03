"""Regular expressions that are compiled when they are first used.

A run needs few of those that its modules define, and compiling all would slow a small one.
"""

import re
from typing import Any, AnyStr, cast


def lazy_pattern(expression: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """What `re.compile` gives, for use through its methods."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(expression, flags))


class _LazyPattern:
    def __init__(self, expression: Any, flags: int) -> None:
        self._arguments = expression, flags

    def __getattr__(self, name: str) -> object:
        member = getattr(re.compile(*self._arguments), name)
        setattr(self, name, member)  # so that the next use does not come here
        return member
