"""The built-in rules. docs/reference/check.md explains each."""

from collections.abc import Hashable
from typing import NamedTuple

from gitopsmith.engines.scanning.rules import defined_in
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.estate import Deployment


class Hit(NamedTuple):
    """A finding on one deployment. Of the hits that name one `fault`, only the last is shown."""

    deployment: Deployment
    finding: Finding
    fault: Hashable = None
    loss_key: str = ""  # if --allow-removal can accept it


CANNOT_GENERATE = Rule("cannot-generate", "error", "`generate` refuses the spec.")
RENDER_FAILED = Rule("render-failed", "error", "Helm or kustomize fails.")
UNKNOWN_VALUE = Rule("unknown-value", "warning", "The chart never reads a key.")
REPLACED_DEFAULT = Rule("replaced-default", "error", "A list edit replaces the chart's list.")
INVALID_OBJECT = Rule("invalid-object", "error", "An object breaks its schema.")
REMOVED_API = Rule("removed-api", "error", "The cluster does not serve an API version.")
UNKNOWN_KIND = Rule("unknown-kind", "warning", "Nothing on the cluster installs a kind.")
CRD_ORDER = Rule("crd-order", "warning", "An object does not wait for its CRD.")
MISSING_KEY = Rule("missing-key", "error", "A pod reads a key that is not there.")
OBJECT_CONFLICT = Rule("object-conflict", "error", "Two releases render the same object.")
OVERSIZED_OBJECT = Rule("oversized-object", "error", "An object is too large to be applied.")
UNSTABLE_RENDER = Rule("unstable-render", "warning", "A chart renders differently each time.")
IMMUTABLE_CHANGE = Rule("immutable-change", "error", "The API server will refuse a change.")
DATA_LOSS = Rule("data-loss", "error", "The engine will delete an object that holds data.")
NOT_COMPARED = Rule("not-compared", "error", "The earlier commit cannot be rendered.")
BUILT_IN = defined_in(globals())
