"""What Fleet does with a folder and with a fleet.yaml. Writing, rendering and scanning go by this.

Each part names the file of Fleet's source that it follows.
"""

import posixpath
from collections.abc import Collection, Iterable, Iterator

from gitopsmith.base import globs
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.object import MANIFEST_SUFFIXES, is_object, objects
from gitopsmith.resolve.folders import FLEET_NAMES

# How a customization's options join the top level's (controller/options/calculate.go).
SECTIONS = ("helm", "kustomize", "diff", "yaml")  # their options merge one by one
CHART_OPTIONS = ("helm.repo", "helm.chart", "helm.version")
REPLACED = (
    *CHART_OPTIONS,
    *("namespace", "defaultNamespace", "serviceAccount", "forceSyncGeneration", "kustomize.dir"),
    *("helm.releaseName", "helm.timeoutSeconds"),
)
ONLY_SWITCHED_ON = (
    *("keepResources", "helm.force", "helm.atomic", "helm.takeOwnership", "helm.waitForJobs"),
    *("helm.disablePreProcess", "helm.disableDNS"),
)
# A customization can add to these, and cannot unset them.
ONLY_ADDED = (*ONLY_SWITCHED_ON, "correctDrift", "helm.values", "helm.templateValues")
# A later entry replaces an earlier one that is equal at these paths.
APPENDED = {
    "helm.valuesFrom": tuple(
        f"{kind}KeyRef.{key}"
        for kind in ("configMap", "secret")
        for key in ("namespace", "name", "key")
    ),
    "diff.comparePatches": ("apiVersion", "kind", "namespace", "name"),
    "downstreamResources": ("kind", "name"),
    "yaml.overlays": (),
}
NOT_PER_CLUSTER = (
    *("ignore", "createNamespace", "deleteNamespace", "deleteCRDResources"),
    *("helm.maxHistory", "helm.skipSchemaValidation", "helm.disableDependencyUpdate"),
)
# What a customization sets of these reaches every cluster.
FOR_ALL_CLUSTERS = ("namespaceLabels", "namespaceAnnotations")


def has_dot_name(path: str) -> bool:
    """Whether a name in a path starts with a dot. No bundle carries such a file.

    So a chart's .helmignore never reaches Helm, and Fleet does not read it either.
    """
    return "/." in f"/{path}"


def is_hidden(field: str, key: str) -> bool:
    """Whether Fleet keeps one of a cluster's `labels` or `annotations` from templates."""
    if field == "labels" and key.startswith(("fleet.cattle.io/", "management.cattle.io/")):
        return False
    return "cattle.io/" in key or key.startswith("kubectl.kubernetes.io/")


def ignore_patterns(fleetignore: File) -> Iterator[tuple[str, Place]]:
    """The patterns of a .fleetignore, each with its place. They hold in its folder and below."""
    for number, line in enumerate(fleetignore.lines, 1):
        pattern = line.rstrip()
        if pattern and not pattern.startswith("#"):
            yield pattern, Place(fleetignore, number, 1, len(pattern))


def why_not_carried(base_name: str, is_folder: bool, patterns: Iterable[str]) -> str:
    """Why a bundle leaves out an entry of a folder, or nothing (bundlereader/loaddirectory.go)."""
    if has_dot_name(base_name):
        return "its name starts with a dot"
    if any(_ignores(pattern, base_name, is_folder) for pattern in patterns):
        return ".fleetignore lists it"
    return ""


def _ignores(pattern: str, base_name: str, is_folder: bool) -> bool:
    if "/*" in pattern[1:]:
        return is_folder and base_name == pattern.removesuffix("/*")
    return globs.as_go(pattern, base_name)


def foreign_folders(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each subfolder that is a chart or another bundle, as `name/`, with the file that says so."""
    marks = (*FLEET_NAMES, "Chart.yaml")
    steps = map(posixpath.split, names)
    return [(f"{folder}/", base) for folder, base in steps if folder and base in marks]


def raw_manifests(names: Collection[str]) -> list[str]:
    """The files that a raw bundle deploys, of all that it carries (helmdeployer/render/helm.go)."""
    left_out = ("overlays/", *(folder for folder, _ in foreign_folders(names)))
    manifests = (name for name in names if name.endswith(MANIFEST_SUFFIXES))
    return sorted(
        name for name in manifests if name not in FLEET_NAMES and not name.startswith(left_out)
    )


def raw_objects(documents: list[Node]) -> list[Node]:
    """The objects in a raw bundle's file (helmdeployer/rawyaml/resources.go).

    Fleet skips the whole file if one of its documents has no kind.
    """
    if not all(document.get("kind") for document in documents):
        return []
    return list(filter(is_object, objects(documents)))
