"""`status --wait`: look again until all is ready, or until that cannot happen."""

from collections.abc import Callable
from time import monotonic, sleep

from gitopsmith.commands.status.run import NOT_GENERATED
from gitopsmith.commands.status.text import tally
from gitopsmith.engines.observing import StatusRow
from gitopsmith.problems.problem import GitopsmithError

PAUSE = 2.0  # seconds, or as long as a look has taken
_SECONDS_BETWEEN_LINES = 30


def is_ready(rows: list[StatusRow]) -> bool:
    return all(each.verdict.state == "ready" for each in rows)


def wait(
    look: Callable[[], list[StatusRow]], seconds: float, say: Callable[[str], None]
) -> list[StatusRow]:
    """A failure does not end it, since both engines retry. Nor does a connection that is lost."""
    start = monotonic()
    rows, said, said_at = look(), "", start
    took, news = monotonic() - start, tally(rows)
    while not is_ready(rows) and not _is_hopeless(rows):
        now = monotonic()
        if now - start >= seconds:
            say(f"Gave up after {seconds:g} s.")
            break
        if news != said or now - said_at >= _SECONDS_BETWEEN_LINES:
            say(f"{now - start:4.0f} s  {news}")
            said, said_at = news, now
        sleep(min(max(PAUSE, took), start + seconds - now))
        now = monotonic()
        try:
            rows = look()
            news = tally(rows)
        except GitopsmithError as failure:
            if monotonic() - start >= seconds:
                raise
            news = " ".join(failure.problems[0].message.split())
        took = monotonic() - now
    return rows


def _is_hopeless(rows: list[StatusRow]) -> bool:
    return any(x.verdict.state == "ahead" or x.verdict.message == NOT_GENERATED for x in rows)
