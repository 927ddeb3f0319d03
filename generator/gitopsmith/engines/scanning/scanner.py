"""What an engine offers to `lint` and `inspect`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from gitopsmith.base.trees import Json
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.rule import Finding, Rule


class Scanned(Protocol):
    """It is false if the repo holds nothing for the engine."""

    @property
    def notes(self) -> list[str]: ...

    @property
    def is_whole(self) -> bool:
        """Whether all that may deploy something could be read."""


Scan = TypeVar("Scan", bound=Scanned)


@dataclass(frozen=True)
class Scanner(Generic[Scan]):
    scan: Callable[[ExistingRepo, Inventory], Scan]
    describe: Callable[[Scan], Json]
    as_text: Callable[[Scan], str]
    rules: Sequence[Rule]
    check: Callable[[Scan], Iterable[Finding]]
