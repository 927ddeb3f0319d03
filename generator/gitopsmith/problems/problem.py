"""What went wrong, where, and the way out."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar, cast

from gitopsmith.base import limits, meter
from gitopsmith.base.place import File, Place

_EXCERPT_WIDTH = 120
_LONGEST_GUESS = 100
_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}

T = TypeVar("T")
Severity = Literal["error", "warning"]

SECRET = "secret"  # the kind of problem that a secret in the user's files is


class SecretText(NamedTuple):
    """Where a secret stands in a file: the start and end of each piece, as for a slice."""

    file: File
    spans: list[tuple[int, int]]


@dataclass(eq=False)
class Problem:
    """One error or warning, however many services and clusters it hits."""

    message: str
    place: Place | None = None
    help: str = ""
    severity: Severity = "error"
    kind: str = ""  # names the fault for callers that treat some faults specially
    services: dict[str, None] = field(default_factory=dict, compare=False)
    clusters: dict[str, None] = field(default_factory=dict, compare=False)
    secret: SecretText | None = field(default=None, repr=False, compare=False)  # of a SECRET
    hides_line: bool = False  # its line may hold a secret under a key that does not say so

    def __str__(self) -> str:
        from gitopsmith.problems.secrecy.finder import hidden_message

        where = f"{self.place}: " if self.place else ""
        lines = [f"{where}{self.severity}: {hidden_message(self.message, self.place)}"]
        lines += _excerpt(self.place) if self.place and not self.hides_line else []
        reach = []
        if self.services:
            reach.append(f"in {plural('service', len(self.services))} {some(self.services)}")
        if self.clusters:
            reach.append(f"on {some(self.clusters)}")
        if reach:
            lines.append("  " + ", ".join(reach))
        if self.help:
            lines.append(f"  help: {hidden_message(self.help, self.place)}")
        # A message may quote a spec, which must not be able to drive the terminal.
        return "\n".join(lines).translate(_VISIBLE)


def _excerpt(place: Place) -> list[str]:
    from gitopsmith.problems.secrecy import finder  # a run without problems never needs it

    if not 0 < place.line <= len(place.file.lines):
        return []
    line, first, last = finder.hidden_line(place)
    start = max(0, first + 1 - _EXCERPT_WIDTH // 2 - 20)
    text = line[start : start + _EXCERPT_WIDTH]
    text = "".join(char if char.isprintable() else " " for char in text).rstrip()
    indent = first - start
    carets = "^" * max(1, min(last - first, len(text) - indent))
    return [f"{place.line:>5} | {text}", f"{'':>5} | {' ' * indent}{carets}"]


class GitopsmithError(Exception):
    """Anything that a user can get wrong. Printing it gives the whole report."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.problems))


def error(message: str, place: Place | None = None, help: str = "") -> GitopsmithError:
    """An exception that holds one problem: `raise error(...)`."""
    return GitopsmithError(Problem(message, place, help))


@contextmanager
def metered() -> Iterator[None]:
    """A block that ends with an error if it goes past the limits on work."""
    try:
        with meter.running():
            yield
    except meter.Overrun as overrun:
        raise error(*overrun.args) from None


class Problems:
    """Collects a run's problems, each once, so that all of them are reported together."""

    def __init__(self) -> None:
        self._problems: dict[tuple[str, str], Problem] = {}
        self._errors = 0
        self._tolerates_secrets = False

    def tolerate_secrets(self) -> None:
        """Let a secret only warn from now on. This is for a run that writes nothing to the repo."""
        self._tolerates_secrets = True

    def __iter__(self) -> Iterator[Problem]:
        def position(problem: Problem) -> tuple[bool, str, int, int]:
            place = problem.place or Place(File(""))
            return problem.severity == "error", place.file.name, place.line, place.column

        # Errors come last, where a terminal leaves them in view.
        return iter(sorted(self._problems.values(), key=position))

    def add(self, problem: Problem, service: str = "", cluster: str = "") -> None:
        if problem.kind == SECRET and self._tolerates_secrets:
            problem = replace(problem, severity="warning")
        count = len(self._problems)
        known = self._problems.setdefault((str(problem.place), problem.message), problem)
        is_new = len(self._problems) > count
        meter.charge(100 if is_new else 5, problem.place)
        self._errors += is_new and problem.severity == "error"
        if self._errors >= limits.ERRORS:
            meter.stop(f"stopped at the limit of {limits.ERRORS:,} errors", "mend these first")
        if service:
            known.services[service] = None
        if cluster:
            known.clusters[cluster] = None

    def error(self, message: str, place: Place | None = None, help: str = "", **on: str) -> None:
        self.add(Problem(message, place, help), **on)

    def warn(self, message: str, place: Place | None = None, help: str = "", **on: str) -> None:
        self.add(Problem(message, place, help, "warning"), **on)

    def absorb(self, failure: GitopsmithError, service: str = "", cluster: str = "") -> None:
        for problem in failure.problems:
            self.add(problem, service, cluster)

    @property
    def failed(self) -> bool:
        return self._errors > 0

    def raise_errors(self) -> None:
        if self.failed:
            raise GitopsmithError(*self)


class Memo:
    """Does a piece of work once, even if it fails on every one of a thousand clusters."""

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


def printable(line: str) -> str:
    """A line with escapes, so that a user's text cannot move the cursor or start another."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)


def plural(noun: str, number: int) -> str:
    return noun if number == 1 else f"{noun}s"


def some(names: Iterable[str], most: int = 3) -> str:
    """`a`, `a and b`, `a, b and c`, or `a, b and 12 more`."""
    listed = list(names)
    if len(listed) > most:
        listed[most - 1 :] = [f"{len(listed) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    names = tuple(known)
    meter.charge(len(names) // 8)
    return _nearest(word[:_LONGEST_GUESS].lower(), names, likeness)


@lru_cache(maxsize=16)  # one typo may be met on every cluster
def _nearest(word: str, known: tuple[str, ...], likeness: float) -> str | None:
    from difflib import get_close_matches

    by_lowercase = {name.lower(): name for name in known if len(name) <= _LONGEST_GUESS}
    meter.charge(sum(map(len, by_lowercase)) * (2 + len(word) // 4))
    matches = get_close_matches(word, by_lowercase, n=1, cutoff=likeness)
    return by_lowercase[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Help for a name that is not known: the near miss, else what there is."""
    known = list(known)
    if match := nearest(word, known):
        return f"did you mean {prefix}{match}?"
    return f"there {'is only' if len(known) == 1 else 'are'} {some(known, 24)}" if known else ""
