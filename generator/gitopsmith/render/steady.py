"""Some charts render differently each time: a password, a certificate, the time of day."""

import time
from typing import Any

RANDOM = "(random)"


def await_next_second() -> None:
    """So that a chart's `now` has moved on too."""
    time.sleep(1 - time.time() % 1)


def steady(first: object, second: object) -> Any:
    """What two renders of one deployment agree on, with RANDOM for the rest."""
    if first == second:
        return first
    if type(first) is type(second) is dict and first.keys() == second.keys():
        return {key: steady(item, second[key]) for key, item in first.items()}
    if type(first) is type(second) is list and len(first) == len(second):
        return list(map(steady, first, second))
    # A config file keeps its other lines. Those of a certificate would agree only by chance.
    if type(first) is type(second) is str and "-----BEGIN" not in first:
        lines = first.split("\n"), second.split("\n")
        if len(lines[0]) == len(lines[1]) > 1:
            return "\n".join(map(steady, *lines))
    return RANDOM
