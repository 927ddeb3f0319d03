"""What `import` tells: a verdict on each service, and the steps to switch over."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, get_args

from gitopsmith.problems.problem import printable, some

ImportState = Literal["identical", "different", "not imported"]


@dataclass
class ServiceVerdict:
    refusal: str = ""  # why it is not imported
    is_abandoned: bool = False  # it is not imported, and the engine can no longer read it
    differences: dict[str, list[str]] = field(default_factory=dict)  # each with its clusters

    @property
    def state(self) -> ImportState:
        if self.refusal:
            return "not imported"
        return "different" if self.differences else "identical"

    def details(self) -> Iterator[str]:
        for difference, clusters in self.differences.items():
            yield f"{difference} (on {some(clusters)})"
        yield from self.refusal.splitlines()
        if self.is_abandoned:
            yield "the steps below leave its workloads running, but nothing updates them any more"
        elif self.refusal:
            yield "the switch leaves its workloads running"


@dataclass
class ImportReport:
    verdicts: dict[str, ServiceVerdict]  # by service
    notes: list[str]
    steps: list[str]  # a step's commands follow it on lines of their own

    @property
    def is_identical(self) -> bool:
        return all(each.state == "identical" for each in self.verdicts.values())

    @property
    def shortfall(self) -> float:
        """The share of the services that are not identical."""
        return fmean(each.state != "identical" for each in self.verdicts.values())

    def note_lines(self) -> list[str]:
        return [printable(f"note: {note}") for note in self.notes]

    def lines(self, spec: str, paint: Callable[[ImportState], str] = str) -> Iterator[str]:
        for name, verdict in sorted(self.verdicts.items()):
            padding = " " * (len("not imported") - len(verdict.state))
            yield f"{paint(verdict.state)}{padding}  {printable(name)}"
            yield from (" " * 16 + printable(line) for line in verdict.details())
        counts = Counter(each.state for each in self.verdicts.values())
        tally = ", ".join(f"{counts[state]} {state}" for state in get_args(ImportState))
        yield f"\n{spec}: {tally}"
        yield "\nTo switch over:"
        for number, step in enumerate([*self._repairs(), *self.steps], 1):
            yield f"{number:3}. " + "\n       ".join(map(printable, step.split("\n")))

    def _repairs(self) -> Iterator[str]:
        if any(each.state == "different" for each in self.verdicts.values()):
            yield "Mend each difference in the spec, or make sure that it does no harm."
