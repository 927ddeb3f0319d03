"""The built-in rules. Each is defined above its check."""

from gitopsmith.commands.check import applying, changes, experiments, inputs, kinds
from gitopsmith.problems.rule import rules_in

BUILT_IN = rules_in(inputs, experiments, kinds, applying, changes)
