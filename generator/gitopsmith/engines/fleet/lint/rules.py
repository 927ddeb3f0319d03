"""The faults that are Fleet's own."""

from gitopsmith.engines.scanning.rules import SHARED, defined_in
from gitopsmith.problems.rule import Rule

TEMPLATE_IN_MANIFEST = Rule(
    "template-in-manifest", "error", "A raw or kustomize manifest holds Helm's `{{ }}`."
)
FAILING_TEMPLATE = Rule(
    "failing-template", "error", "Fleet cannot run a `${ }` in the values, such as `${HOME}`."
)
UNEXPANDED_TEMPLATE = Rule(
    "unexpanded-template", "warning", "A template about the cluster is where Fleet never runs it."
)
INVALID_VALUE = Rule("invalid-value", "error", "A name, operator or state is not a valid one.")
IGNORED_VALUES = Rule("ignored-values", "warning", "Values or a values file never reach a chart.")
OVERRIDDEN_VALUE = Rule("overridden-value", "warning", "An inline value loses to a values file.")
DROPPED_FILE = Rule(
    "dropped-file", "error", "A chart loses its values.yaml to a values file of the same name."
)
UNDEPLOYED_FILE = Rule("undeployed-file", "warning", "A bundle carries a manifest but skips it.")
STRAY_MANIFEST = Rule(
    "stray-manifest", "error", "A GitRepo, Cluster or kustomization is deployed by accident."
)
EMPTY_BUNDLE = Rule("empty-bundle", "warning", "A bundle carries no file, so Fleet skips it.")
PATH_LEAVES_BUNDLE = Rule(
    "path-leaves-bundle", "error", "A chart, kustomize base or symlink is outside its bundle."
)
PATH_LEAVES_REPO = Rule("path-leaves-repo", "warning", "A values file is outside `DIR`.")
BUNDLE_TOO_LARGE = Rule("bundle-too-large", "warning", "A bundle is over 1 MiB when compressed.")
UNREACHABLE_CUSTOMIZATION = Rule(
    "unreachable-customization", "warning", "A customization can never win."
)
EMPTY_TARGET = Rule("empty-target", "warning", "A target cannot match a cluster.")
DUPLICATE_TARGET_NAME = Rule(
    "duplicate-target-name", "error", "Two targets have one name, so they share their values."
)
DUPLICATE_BUNDLE_NAME = Rule("duplicate-bundle-name", "error", "Two bundles have one name.")
DUPLICATE_OBJECT = Rule("duplicate-object", "error", "Two bundles deploy one object to a cluster.")
MISSING_DEPENDENCY = Rule(
    "missing-dependency", "error", "A `dependsOn` matches no bundle, at all or on some cluster."
)
DEPENDENCY_CYCLE = Rule("dependency-cycle", "error", "Bundles wait for each other.")
CLUSTER_SCOPED_OBJECT = Rule(
    "cluster-scoped-object", "error", "A bundle forces a namespace on a cluster-scoped object."
)
CRD_IN_SAME_BUNDLE = Rule(
    "crd-in-same-bundle", "error", "A bundle holds a CRD and an object of its kind."
)
IGNORED_POD_SECURITY = Rule(
    "ignored-pod-security", "error", "A Pod Security label in `namespaceLabels` is never set."
)
OVERWRITTEN_NAMESPACE = Rule(
    "overwritten-namespace", "warning", "A namespace loses its other labels or annotations."
)
STALE_VALUES_FROM = Rule(
    "stale-values-from", "warning", "A `valuesFrom` reads an object that this repo changes."
)
OWN_VALUES_FROM = Rule(
    "own-values-from", "error", "A `valuesFrom` reads an object that its own bundle creates."
)
MISSING_VALUES_FROM = Rule(
    "missing-values-from", "error", "A `valuesFrom` misses the key or namespace of an object here."
)

RULES = SHARED + defined_in(globals())
