"""What a push would delete, and how a user is asked about it."""

from collections.abc import Iterable
from typing import NamedTuple

from gitopsmith.problems.problem import Problem, some

NOWHERE = "-"  # the entry of a loss that is on no cluster, and the service of a root's
_SHOWN = 40


class Loss(NamedTuple):
    """Something that a push deletes on one cluster entry, and that --allow-removal accepts."""

    key: str  # names it in a record of what was accepted
    service: str
    entry: str
    what: str
    reason: str
    way_to_keep: str = ""
    where: str = ""  # if that is not the whole entry


def describe(losses: Iterable[Loss]) -> list[str]:
    """One line for each thing that goes, with the clusters that lose it."""
    clusters: dict[tuple[str, str], dict[str, None]] = {}
    for loss in losses:
        clusters.setdefault((loss.what, loss.reason), {})[loss.where or loss.entry] = None
    lines = []
    for (what, reason), names in clusters.items():
        where = "" if NOWHERE in names else f", on {some(names)}"
        lines.append(f"{what}{where}: {reason}")
    return lines


def refusal(
    losses: list[Loss],
    heading: str = "this change would uninstall:",
    way_to_accept: str = "--allow-removal accepts this",
) -> Problem:
    lines = describe(losses)
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"and {len(lines) - _SHOWN} more"]
    ways_to_keep = sorted({loss.way_to_keep for loss in losses} - {""})
    help = ". ".join([way_to_accept, *ways_to_keep])
    return Problem("\n  - ".join([heading, *lines]), help=help, kind="removal")
