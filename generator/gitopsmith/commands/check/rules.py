"""The built-in rules. Each is defined above its check."""

from gitopsmith.commands.check import applying, changes, experiments, inputs, keys, kinds
from gitopsmith.commands.check.sites import Hit as Hit
from gitopsmith.problems.rule import Rule, rules_in

DATA_LOSS = Rule("data-loss", "error", "The engine will delete an object that holds data.")
BUILT_IN = [*rules_in(inputs, experiments, kinds, keys, applying, changes), DATA_LOSS]
