"""The built-in rules. Each is defined above its check."""

from gitopsmith.commands.check import applying, changes, data, experiments, inputs, keys, kinds
from gitopsmith.problems.rule import rules_in

BUILT_IN = rules_in(inputs, experiments, kinds, keys, applying, changes, data)
