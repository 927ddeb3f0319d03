"""The rule `ignored-option`: valid options that Fleet does not follow where they stand."""

from collections.abc import Iterator

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import as_go, at, is_set, list_at, place_of
from gitopsmith.engines.fleet.behaviour import FOR_ALL_CLUSTERS, NOT_PER_CLUSTER, ONLY_SWITCHED_ON
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan.deployments import BundleChart, BundleDeployment
from gitopsmith.engines.fleet.scan.model import BundleFolder
from gitopsmith.engines.fleet.scan.options import settings_of
from gitopsmith.engines.scanning.checks import IGNORED_OPTION
from gitopsmith.problems.rule import Finding


def check(reach: Reach) -> Iterator[Finding]:
    for gitrepo in reach.scan.gitrepos:
        if list_at(gitrepo.spec, "bundles") and (paths := gitrepo.spec.get("paths")):
            message = "Fleet ignores paths, because bundles is set"
            yield IGNORED_OPTION.at(paths.place, message, "list these under bundles")
    for folder, deployments in reach.by_folder.items():
        if "fleet.yml" in folder.files and folder.ignored.get("fleet.yaml"):
            message = "Fleet ignores fleet.yml, because fleet.yaml is beside it"
            place = Place(reach.reader.parse(folder.files["fleet.yml"]).file)
            yield IGNORED_OPTION.at(place, message, "keep one of them")
        yield from _per_cluster(folder)
        for deployment in deployments:
            yield from _merged_options(deployment)


def _per_cluster(folder: BundleFolder) -> Iterator[Finding]:
    for each in folder.customizations:
        for path, node in settings_of(each.options):
            top = at(folder.options, path)
            if path in NOT_PER_CLUSTER and (node.plain() or None) != (as_go(top) or None):
                message = f"Fleet ignores {path} in a customization"
                yield IGNORED_OPTION.at(node.place, message, "move it to the top level")
            elif path in ONLY_SWITCHED_ON and top and top.data and not node.data:
                message = f"{path} stays true: a customization can only switch it on"
                help = "set it in the customizations that need it, not at the top level"
                yield IGNORED_OPTION.at(node.place, message, help)
            elif path in FOR_ALL_CLUSTERS and node.data:
                message = f"a customization's {path} land on every cluster, matched or not"
                help = "move them to the top level, or deploy a Namespace manifest"
                yield IGNORED_OPTION.at(place_of(each.options, path), message, help)


def _merged_options(deployment: BundleDeployment) -> Iterator[Finding]:
    options = deployment.options
    if deployment.mode != "raw":
        for overlay in list_at(options, "yaml.overlays"):
            message = f"overlays apply only to raw YAML, and this bundle is {deployment.mode}"
            yield IGNORED_OPTION.at(overlay.place, message, "use values or a kustomization")
    templates = at(options, "helm.templateValues")
    if templates and templates.data and is_set(options, "helm.disablePreProcess"):
        message = "disablePreProcess discards templateValues"
        yield IGNORED_OPTION.at(templates.place, message, "keep one of them")


def chart_beside_oci_repo(chart: BundleChart, place: Place) -> Finding | None:
    """A finding if `helm.chart` has another name than the one that an OCI `helm.repo` ends in."""
    address = chart.repo.rstrip("/")
    pulled = address.rpartition("/")[2].partition(":")[0]
    named = chart.chart.rpartition("/")[2]
    if not chart.repo.startswith("oci://") or named in ("", pulled):
        return None
    message = f"with oci://, Fleet ignores helm.chart and pulls {address} itself"
    help = (
        "if that is the chart, remove helm.chart. If it only holds the chart, "
        f"remove helm.repo and write chart: {address}/{named}"
    )
    return IGNORED_OPTION.at(place, message, help)
