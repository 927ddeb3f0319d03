"""A rule names a kind of fault; a finding is one place that has it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from gitopsmith.base.place import File, Place
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding, Rule


def finding_of(problem: Problem, rules: Iterable[Rule]) -> Finding:
    """A scanner's problem, whose `kind` is the name of one of the rules."""
    rule = next(each for each in rules if each.name == problem.kind)
    return rule.at(problem.place or Place(File("")), problem.message, problem.help)


def defined_in(names: Mapping[str, object]) -> list[Rule]:
    return [each for each in names.values() if isinstance(each, Rule)]


# Faults that both engines share.
INVALID_YAML = Rule("invalid-yaml", "error", "A file that the engine must read is not valid YAML.")
DUPLICATE_KEY = Rule("duplicate-key", "warning", "A key is set twice, and only the last counts.")
UNKNOWN_KEY = Rule("unknown-key", "warning", "The engine does not know a key, and ignores it.")
MISPLACED_KEY = Rule("misplaced-key", "warning", "A key is at a level where it is ignored.")
WRONG_TYPE = Rule("wrong-type", "error", "A value has a type that the engine refuses.")
IGNORED_OPTION = Rule("ignored-option", "warning", "A valid option does not do what it says here.")
RETYPED_SCALAR = Rule("retyped-scalar", "warning", "A bare scalar loses what was typed, like 1.10.")
NAME_TOO_LONG = Rule("name-too-long", "error", "A name is over the limit of Helm or Kubernetes.")
UNPINNED_CHART = Rule("unpinned-chart", "warning", "A chart has no version, or a range of them.")
MISSING_PATH = Rule("missing-path", "error", "A path names something that is not in the repo.")
UNKNOWN_CLUSTER = Rule(
    "unknown-cluster", "warning", "A named cluster or group is not in the export."
)
NUMBER_FOR_TEXT = Rule(
    "number-for-text", "error", "A manifest has a number or a boolean where only text will do."
)
FOREIGN_BRACES = Rule(
    "foreign-braces", "error", "A chart's template uses a `$variable` that it does not define."
)
UNKNOWN_CHART_FIELD = Rule(
    "unknown-chart-field", "warning", "A chart's template prints a `.field` that Helm lacks."
)
TEMPLATES_WITHOUT_CHART = Rule(
    "templates-without-chart", "warning", "A folder has Helm's `templates/`, but no `Chart.yaml`."
)
DRIFT_RULE_NOOP = Rule("drift-rule-noop", "warning", "A rule to ignore drift can match nothing.")
TTL_JOB_DRIFT = Rule(
    "ttl-job-drift", "warning", "A Job deletes itself, and the engine then finds it missing."
)
SHARED = defined_in(globals())
