"""Options in fleet.yaml that Fleet refuses, or that do harm."""

import gzip
import re
from collections.abc import Iterator

from gitopsmith.base.limits import MIB
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import at, is_set, list_at, map_at, place_of, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.cluster_templates import BRACES
from gitopsmith.engines.fleet.lint.ignored import chart_beside_oci_repo
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.deployments import BundleChart, files_of_build
from gitopsmith.engines.fleet.scan.folders import PATH_LEAVES_BUNDLE
from gitopsmith.engines.fleet.scan.model import BundleFolder, ScannedBundle
from gitopsmith.engines.fleet.write.namespaces import POD_SECURITY
from gitopsmith.engines.scanning.checks import (
    LABEL_LIMIT,
    MISSING_PATH,
    RELEASE_LIMIT,
    UNPINNED_CHART,
    long_name,
    missing_path,
    unpinned_chart,
)
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.kustomization import KUSTOMIZATION, KUSTOMIZATIONS
from gitopsmith.kube.selector import OPERATORS
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding, Rule

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAMES = {
    "name": ("bundle name", _SUBDOMAIN, LABEL_LIMIT),
    "helm.releaseName": ("release name", _SUBDOMAIN, RELEASE_LIMIT),
    "namespace": ("namespace", _LABEL, LABEL_LIMIT),
    "defaultNamespace": ("namespace", _LABEL, LABEL_LIMIT),
}
_STATES = ("Ready", "NotReady", "Pending", "OutOfSync", "Modified", "WaitApplied", "ErrApplied")
_DOWNLOADED_CHART = re.compile(r".*(://|::)|[\w.-]+@|[\w-]+(\.[\w-]+)+/")  # as go-getter has it


def check(reach: Reach) -> Iterator[Finding]:
    for bundle in reach.bundles:
        yield from _empty_bundle(bundle)
    for gitrepo in reach.scan.gitrepos:
        yield from long_name("GitRepo name", gitrepo.name, LABEL_LIMIT, gitrepo.place)
    for folder, deployments in reach.by_folder.items():
        yield from _top_level(folder.options)
        yield from _size(reach.reader, folder)
        for block in folder.blocks:
            yield from _namespace(block)
        for deployment in deployments:
            yield from _names(deployment)
            yield from list(_chart_source(deployment)) or _chart(deployment)
            yield from _kustomize(deployment)
            if deployment.mode == "raw":
                yield from _overlays(deployment)


EMPTY_BUNDLE = Rule("empty-bundle", "warning", "A bundle carries no file, so Fleet skips it.")


def _empty_bundle(bundle: ScannedBundle) -> Iterator[Finding]:
    folder = bundle.folder
    if bundle.skipped and folder.config and not is_set(folder.options, "helm.chart"):
        message = "this bundle carries no file and names no chart, so Fleet skips it"
        yield EMPTY_BUNDLE.at(bundle.place, message, "add manifests, or helm.chart")


BUNDLE_TOO_LARGE = Rule("bundle-too-large", "warning", "A bundle is over 1 MiB when compressed.")


def _size(reader: RepoReader, folder: BundleFolder) -> Iterator[Finding]:
    contents = [reader.content(path) for path in folder.files.values()]
    if sum(map(len, contents)) > MIB and (size := len(gzip.compress(b"".join(contents), 6))) > MIB:
        message = f"this bundle is {size / MIB:.1f} MiB compressed, and etcd may refuse it"
        help = "list what is not deployed in .fleetignore, or split the bundle"
        place = folder.options.place if folder.config else Place(File(folder.path))
        yield BUNDLE_TOO_LARGE.at(place, message, help)


OVERWRITTEN_NAMESPACE = Rule(
    "overwritten-namespace", "warning", "A namespace loses its other labels or annotations."
)
IGNORED_POD_SECURITY = Rule(
    "ignored-pod-security",
    "error",
    "A Pod Security label in `namespaceLabels` is never set.",
    "It holds from Fleet 0.12.15, 0.13.11, 0.14.6 and 0.15.2 on.",
)


def _namespace(block: Node) -> Iterator[Finding]:
    help = "deploy a Namespace object from an earlier bundle, with helm.takeOwnership"
    for option, what in (("namespaceLabels", "labels"), ("namespaceAnnotations", "annotations")):
        if is_set(block, option):
            message = f"Fleet deletes the namespace's other {what}, such as Rancher's project"
            yield OVERWRITTEN_NAMESPACE.at(place_of(block, option), message, help)
    for key, node in map_at(block, "namespaceLabels").items():
        if key.startswith(POD_SECURITY):
            message = f"Fleet ignores {key} here, so Pod Security does not apply it"
            yield IGNORED_POD_SECURITY.at(node.place, message, help)


INVALID_VALUE = Rule("invalid-value", "error", "A name, operator or state is not a valid one.")


def _one_of(node: Node | None, known: tuple[str, ...], what: str) -> Iterator[Finding]:
    if node and node.data not in known:
        message = f"Fleet does not know the {what} {node.data}, and refuses the bundle"
        yield INVALID_VALUE.at(node.place, message, suggest(node.data, known))


def _top_level(options: Node) -> Iterator[Finding]:
    mode = options.get("targetCustomizationMode")
    yield from _one_of(mode, ("FirstMatch", "AllMatches"), "mode")
    for entry in list_at(options, "dependsOn"):
        if not (is_set(entry, "name") or entry.get("selector")):
            message = "a dependency with no name or selector fails the GitRepo"
            yield INVALID_VALUE.at(entry.place, message, "give it a name or a selector")
        for state in list_at(entry, "acceptedStates"):
            yield from _one_of(state, _STATES, "state")


def check_targets(reach: Reach) -> Iterator[Finding]:
    """Selectors, and names of customizations, that are not valid."""
    entries = [entry for each in reach.scan.gitrepos for entry in list_at(each.spec, "targets")]
    for folder in reach.by_folder:
        for key in ("targets", "targetCustomizations", "overrideTargets", "dependsOn"):
            entries += list_at(folder.options, key)
        for customization in folder.customizations:
            name = customization.name
            if customization.has_values and not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                message = f"{name} becomes the key of a Secret, and is refused as one"
                help = "use letters, digits, dots and dashes"
                yield INVALID_VALUE.at(customization.place_of_name, message, help)
    for entry in entries:
        for key in ("clusterSelector", "clusterGroupSelector", "selector"):
            for expression in list_at(entry.get(key), "matchExpressions"):
                yield from _expression(expression)


def _expression(expression: Node) -> Iterator[Finding]:
    yield from _one_of(expression.get("operator"), OPERATORS, "operator")
    operator, has_values = text_at(expression, "operator"), is_set(expression, "values")
    if operator in OPERATORS and has_values != (operator in ("In", "NotIn")):
        verb = "takes no" if has_values else "needs"
        message = f"{operator} {verb} values, so the selector fails"
        help = "In and NotIn take values; Exists and DoesNotExist take none"
        yield INVALID_VALUE.at(expression.place, message, help)


def _names(deployment: BundleDeployment) -> Iterator[Finding]:
    for path, (what, pattern, limit) in _NAMES.items():
        node = at(deployment.folder.options if path == "name" else deployment.options, path)
        if not node or not node.data or BRACES.search(node.data):
            continue
        yield from long_name(what, node.data, limit, node.place)
        if not re.fullmatch(pattern, node.data):
            message = f"{node.data} is not a valid {what}, so the bundle is refused"
            help = "use lowercase letters, digits and inner dashes"
            yield INVALID_VALUE.at(node.place, message, help)


def _chart_source(deployment: BundleDeployment) -> Iterator[Finding]:
    """With a Helm repo, the chart is a name in its index, even if it is also a path."""
    folder, options = deployment.folder, deployment.options
    repo, chart = at(options, "helm.repo"), at(options, "helm.chart")
    if not (repo and chart and repo.text.startswith("http")) or BRACES.search(chart.text):
        return
    inherits = [x is at(folder.options, f"helm.{k}") for k, x in (("repo", repo), ("chart", chart))]
    is_local = inherits == [True, False] and join(".", chart.text, "Chart.yaml") in folder.files
    if is_local or "/" in chart.text or chart.text == ".":
        message = f"Fleet looks for a chart called {chart.text} in helm.repo, and fails"
        help = "remove helm.repo, or write the chart's bare name"
        if any(inherits) and not all(inherits):
            help = "a customization inherits repo, chart and version: move them from the top level"
            help += " to a last customization, for all other clusters"
        yield INVALID_VALUE.at(chart.place, message, help)


def _chart(deployment: BundleDeployment) -> Iterator[Finding]:
    options, chart = deployment.options, deployment.chart
    node = at(options, "helm.chart") or at(options, "helm.repo")
    if not node or not node.data or BRACES.search(node.data):
        return
    if not chart:
        yield from _not_carried(deployment, node)
    elif not chart.path:
        yield from _remote_chart(deployment, chart, node)


def _remote_chart(
    deployment: BundleDeployment, chart: BundleChart, node: Node
) -> Iterator[Finding]:
    if chart.repo and not chart.chart and not chart.repo.startswith("oci://"):
        message = "helm.repo needs a helm.chart, so the GitRepo fails for all its bundles"
        yield INVALID_VALUE.at(node.place, message, "name the chart")
    elif finding := chart_beside_oci_repo(chart, node.place):
        yield finding
    elif chart.repo or chart.chart.startswith("oci://"):
        yield from _unpinned(deployment, node.data)
    elif not _DOWNLOADED_CHART.match(chart.chart):
        outcome = "the GitRepo fails for all its bundles"
        fault = missing_path(
            deployment.reader, deployment.folder.locate(node.data), node.place, outcome
        )
        yield MISSING_PATH.at(node.place, fault.message, f"{fault.help} (or set helm.repo)")
    elif re.match(r"git::|git@|.*\.git\b|github\.com/", node.data) and "ref=" not in node.data:
        message = f"chart {node.data} has no ref, so it can change with no change to this repo"
        yield UNPINNED_CHART.at(node.place, message, "add ?ref= with a tag or a commit")


def _not_carried(deployment: BundleDeployment, node: Node) -> Iterator[Finding]:
    """`node` is a `helm.chart` that names a path at which the bundle carries no chart."""
    if join(".", node.data).startswith(".."):
        message = f"{node.data} is outside the bundle, so the chart is not deployed"
        help = "copy the chart into the bundle, or depend on it with repository: file://"
        yield PATH_LEAVES_BUNDLE.at(node.place, message, help)
    elif node.data != "." and deployment.reader.kind(deployment.folder.locate(node.data)):
        message = f"the bundle carries no {join(node.data, 'Chart.yaml')}, so it has no chart"
        yield MISSING_PATH.at(node.place, message, "name the folder that holds Chart.yaml")


def _unpinned(deployment: BundleDeployment, address: str) -> Iterator[Finding]:
    version, tag = at(deployment.options, "helm.version"), re.search(r"[:@]([^/@]+)$", address)
    pin = (version.text if version else "") or (tag[1] if tag else "")
    if not BRACES.search(pin):
        # The key's place, since a chart's name is often an alias of a value elsewhere.
        place = version.place if version else place_of(deployment.options, "helm.chart")
        yield from unpinned_chart(address, pin, place)


def _kustomize(deployment: BundleDeployment) -> Iterator[Finding]:
    folder, reader = deployment.folder, deployment.reader
    if deployment.kustomization:
        for node, name in files_of_build(reader, folder, deployment.kustomization).lacking:
            if name.startswith(".."):
                yield _outside(node)
            elif name != "fleet-manifests.yaml" or not deployment.chart:
                why = f" ({folder.ignored[name]})" if name in folder.ignored else ""
                message = f"the bundle does not carry {name}{why}, so the kustomize build fails"
                yield MISSING_PATH.at(node.place, message, "add it, or correct the path")
    elif (named := at(deployment.options, "kustomize.dir")) and named.data not in ("", "."):
        if join(".", named.data).startswith(".."):
            yield _outside(named)
        elif not BRACES.search(named.data):
            others = [name for name in KUSTOMIZATIONS if join(named.data, name) in folder.files]
            wanted = join(named.data, KUSTOMIZATION)
            message = f"the bundle carries no {wanted}, so Fleet does not run kustomize"
            help = f"rename {others[0]}" if others else "add it, or correct the path"
            yield MISSING_PATH.at(named.place, message, help)


def _outside(node: Node) -> Finding:
    message = f"{node.data} is outside the bundle, and kustomize sees only the bundle's files"
    help = "put fleet.yaml in a folder above both, and set kustomize.dir"
    return PATH_LEAVES_BUNDLE.at(node.place, message, help)


def _overlays(deployment: BundleDeployment) -> Iterator[Finding]:
    files = deployment.folder.files
    overlays = list_at(deployment.options, "yaml.overlays")
    for node in overlays:
        if not any(name.startswith(f"overlays/{node.data}/") for name in files):
            there = {name.split("/")[1] for name in files if re.match("overlays/.+/", name)}
            message = f"the bundle carries nothing in overlays/{node.data}, so it changes nothing"
            help = suggest(node.data, sorted(there)) or "add the folder, or remove the entry"
            yield MISSING_PATH.at(node.place, message, help)
    present = set(files)
    for name, path, is_patch in deployment.overlay_files():
        if is_patch and name not in present:
            message = f"there is no {name} to patch, so the bundle fails"
            place = Place(deployment.reader.parse(path).file)
            yield MISSING_PATH.at(place, message, "name the patch after the file that it changes")
        present.add(name)
