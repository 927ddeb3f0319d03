"""The faults that are particular to Argo CD. docs/reference/lint-argocd.md lists them."""

from gitopsmith.engines.scanning.rules import SHARED, defined_in, finding_of
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding, Rule

PLACEHOLDER_IN_BOOLEAN = Rule(
    "placeholder-in-boolean", "error", "A placeholder stands for a boolean, number, list or map."
)
PLACEHOLDER_STYLE = Rule(
    "placeholder-style", "error", "A placeholder is not in the style that the set uses."
)
FOREIGN_BRACES = Rule(
    "foreign-braces", "error", "A set runs braces that are meant for Helm, Vault or another tool."
)
UNDEFINED_PARAMETER = Rule(
    "undefined-parameter", "error", "A placeholder names a parameter that a row does not have."
)
BROKEN_SET = Rule("broken-set", "error", "A generator or template fails, which freezes the set.")
UNMATCHED_GENERATOR = Rule(
    "unmatched-generator", "warning", "A git pattern or a merge override matches nothing."
)
MERGE_LEAK = Rule(
    "merge-leak", "error", "A merge over a matrix changes rows that it does not name."
)
CONFLICTING_SETTINGS = Rule(
    "conflicting-settings", "error", "Two settings cannot be used together."
)
DROPPED_NULL = Rule("dropped-null", "warning", "A null in valuesObject never reaches Helm.")
MANGLED_PARAMETER = Rule(
    "mangled-parameter", "warning", "A Helm parameter does not reach the chart as written."
)
OCI_ADDRESS = Rule("oci-address", "warning", "`chart` is ignored beside an `oci://` address.")
UNDEFINED_REF = Rule(
    "undefined-ref", "error", "A value file starts with a $ref that no source has."
)
SPLIT_REVISION = Rule(
    "split-revision", "warning", "A chart and its values name two revisions of one repo."
)
DIRECTORY_HIDES_TOOL = Rule(
    "directory-hides-tool", "error", "A directory block switches off Helm or kustomize."
)
INVALID_NAME = Rule("invalid-name", "error", "Kubernetes refuses an Application's name.")
DUPLICATE_APPLICATION = Rule("duplicate-application", "error", "Two Applications have one name.")
PROJECT_FORBIDS = Rule(
    "project-forbids", "error", "The AppProject does not allow a source or a destination."
)
PROJECT_RESOURCES = Rule(
    "project-resources", "error", "The AppProject does not allow an object's kind or namespace."
)
OVERSIZED_OBJECT = Rule(
    "oversized-object", "error", "An object is too large for a client-side apply."
)
SHARED_OBJECT = Rule(
    "argo-shared-object", "warning", "Two Applications deploy one object to one cluster."
)
UNSTABLE_CHART = Rule(
    "argo-unstable-chart", "warning", "A chart uses a random value, the time or lookup."
)
MERGE_OVERRIDE_UNUSED = Rule(
    "merge-override-unused", "warning", "A merge's override sets a key that nothing reads."
)
UNEXPANDED_PLACEHOLDER = Rule(
    "unexpanded-placeholder", "warning", "A set's placeholder is in a file that it only points to."
)
ORDER_NOOP = Rule("order-noop", "warning", "A wave or a step of a set puts nothing in order.")
GENERATE_PATHS = Rule("generate-paths", "warning", "An input lies outside manifest-generate-paths.")
NOT_READ = Rule(
    "not-read", "warning", "A chart or kustomization of Applications could not be built."
)

OWN = defined_in(globals())
RULES = SHARED + OWN


def finding(problem: Problem) -> Finding:
    return finding_of(problem, RULES)
