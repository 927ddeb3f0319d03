"""A rule names a kind of fault. A finding is a problem that a rule has found."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from types import ModuleType

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import Problem, Severity


@dataclass(frozen=True)
class Rule:
    """Each rule is defined above the code that checks it. The manual is written from them."""

    name: str
    severity: Severity
    summary: str  # one sentence
    explanation: str = ""  # what else a user must know, as Markdown

    def at(self, place: Place, message: str, help: str) -> Finding:
        """A finding of this rule. The message says what will go wrong on the cluster."""
        return Finding(message, place, help, self.severity, rule=self)


@dataclass(unsafe_hash=True)
class Finding(Problem):
    """A problem that has both a rule and a place, so that a user can switch it off there.

    Two findings that differ only in whom they reach are equal.
    """

    place: Place
    rule: Rule = field(kw_only=True)

    @property
    def service(self) -> str:
        """The service of a spec that the finding is about, or empty text."""
        return next(iter(self.services), "")

    def reaching(self, service: str, clusters: Iterable[str]) -> Finding:
        """A copy that says which service it is about, if any, and on which clusters."""
        services = {service: None} if service else {}
        return replace(self, services=services, clusters=dict.fromkeys(clusters))


def rules_in(*modules: ModuleType) -> list[Rule]:
    """The rules that some modules define or import, each once."""
    members = (member for module in modules for member in vars(module).values())
    return list(dict.fromkeys(member for member in members if isinstance(member, Rule)))
