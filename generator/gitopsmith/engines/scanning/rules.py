"""Collect the rules that a module defines."""

from collections.abc import Mapping

from gitopsmith.problems.rule import Rule


def defined_in(names: Mapping[str, object]) -> list[Rule]:
    return [each for each in names.values() if isinstance(each, Rule)]
