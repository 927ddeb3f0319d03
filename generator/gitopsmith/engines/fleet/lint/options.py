"""Options in fleet.yaml that Fleet refuses or ignores, or that do harm."""

import gzip
import re
from collections.abc import Iterator

from gitopsmith.base.limits import MIB
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import as_go, at, is_set, list_at, map_at, place_of, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import FOR_ALL_CLUSTERS, NOT_PER_CLUSTER, ONLY_SWITCHED_ON
from gitopsmith.engines.fleet.lint.cluster_templates import BRACES
from gitopsmith.engines.fleet.lint.reach import BundleReach
from gitopsmith.engines.fleet.scan.deployments import (
    BundleChart,
    BundleDeployment,
    files_of_build,
    options_in,
)
from gitopsmith.engines.fleet.scan.folders import PATH_LEAVES_BUNDLE
from gitopsmith.engines.fleet.scan.model import BundleFolder, ScannedBundle
from gitopsmith.engines.fleet.write.namespaces import POD_SECURITY
from gitopsmith.engines.scanning import checks
from gitopsmith.engines.scanning.checks import IGNORED_OPTION, LABEL_LIMIT, MISSING_PATH
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.kustomization import KUSTOMIZATION, KUSTOMIZATIONS
from gitopsmith.kube.selector import OPERATORS
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding, Rule

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAMES = {
    "name": ("bundle name", _SUBDOMAIN, LABEL_LIMIT),
    "helm.releaseName": ("release name", _SUBDOMAIN, checks.RELEASE_LIMIT),
    "namespace": ("namespace", _LABEL, LABEL_LIMIT),
    "defaultNamespace": ("namespace", _LABEL, LABEL_LIMIT),
}
_STATES = ("Ready", "NotReady", "Pending", "OutOfSync", "Modified", "WaitApplied", "ErrApplied")
_DOWNLOADED_CHART = re.compile(r".*(://|::)|[\w.-]+@|[\w-]+(\.[\w-]+)+/")  # as go-getter has it


def check(reach: BundleReach) -> Iterator[Finding]:
    for bundle in reach.bundles:
        yield from _empty_bundle(bundle)
    for gitrepo in reach.scan.gitrepos:
        yield from checks.long_name("GitRepo name", gitrepo.name, LABEL_LIMIT, gitrepo.place)
    for folder, deployments in reach.by_folder.items():
        yield from _invalid_mode_or_dependencies(folder.options)
        yield from _too_large(reach.reader, folder)
        for block in folder.blocks:
            yield from _namespace_options(block)
        for deployment in deployments:
            yield from _invalid_names(deployment)
            yield from list(_path_in_helm_repo(deployment)) or _chart_faults(deployment)
            yield from _kustomize_faults(deployment)
            if deployment.mode == "raw":
                yield from _overlay_faults(deployment)
    yield from _ignored_options(reach)


EMPTY_BUNDLE = Rule("empty-bundle", "warning", "A bundle carries no file, so Fleet skips it.")


def _empty_bundle(bundle: ScannedBundle) -> Iterator[Finding]:
    folder = bundle.folder
    if bundle.skipped and folder.config and not is_set(folder.options, "helm.chart"):
        message = "this bundle carries no file and names no chart, so Fleet skips it"
        yield EMPTY_BUNDLE.at(bundle.place, message, "add manifests, or helm.chart")


BUNDLE_TOO_LARGE = Rule("bundle-too-large", "warning", "A bundle is over 1 MiB when compressed.")


def _too_large(reader: RepoReader, folder: BundleFolder) -> Iterator[Finding]:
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


def _namespace_options(block: Node) -> Iterator[Finding]:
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


def _unknown_word(node: Node | None, known: tuple[str, ...], what: str) -> Iterator[Finding]:
    if node and node.data not in known:
        message = f"Fleet does not know the {what} {node.data}, and refuses the bundle"
        yield INVALID_VALUE.at(node.place, message, suggest(node.data, known))


def _invalid_mode_or_dependencies(options: Node) -> Iterator[Finding]:
    mode = options.get("targetCustomizationMode")
    yield from _unknown_word(mode, ("FirstMatch", "AllMatches"), "mode")
    for entry in list_at(options, "dependsOn"):
        if not (is_set(entry, "name") or entry.get("selector")):
            message = "a dependency with no name or selector fails the GitRepo"
            yield INVALID_VALUE.at(entry.place, message, "give it a name or a selector")
        for state in list_at(entry, "acceptedStates"):
            yield from _unknown_word(state, _STATES, "state")


def check_targets(reach: BundleReach) -> Iterator[Finding]:
    """Findings for selectors, and names of customizations, that are not valid."""
    entries = [entry for repo in reach.scan.gitrepos for entry in list_at(repo.spec, "targets")]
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
                yield from _invalid_expression(expression)


def _invalid_expression(expression: Node) -> Iterator[Finding]:
    yield from _unknown_word(expression.get("operator"), OPERATORS, "operator")
    operator = text_at(expression, "operator")
    has_values = is_set(expression, "values")
    if operator in OPERATORS and has_values != (operator in ("In", "NotIn")):
        verb = "takes no" if has_values else "needs"
        message = f"{operator} {verb} values, so the selector fails"
        help = "In and NotIn take values; Exists and DoesNotExist take none"
        yield INVALID_VALUE.at(expression.place, message, help)


def _invalid_names(deployment: BundleDeployment) -> Iterator[Finding]:
    for path, (what, pattern, limit) in _NAMES.items():
        node = at(deployment.folder.options if path == "name" else deployment.options, path)
        if not node or not node.data or BRACES.search(node.data):
            continue
        yield from checks.long_name(what, node.data, limit, node.place)
        if not re.fullmatch(pattern, node.data):
            message = f"{node.data} is not a valid {what}, so the bundle is refused"
            help = "use lowercase letters, digits and inner dashes"
            yield INVALID_VALUE.at(node.place, message, help)


def _path_in_helm_repo(deployment: BundleDeployment) -> Iterator[Finding]:
    """The finding for a path beside `helm.repo`, where Fleet takes it for a name in the index."""
    folder = deployment.folder
    repo = at(deployment.options, "helm.repo")
    chart = at(deployment.options, "helm.chart")
    if not (repo and chart and repo.text.startswith("http")) or BRACES.search(chart.text):
        return
    inherits_repo = repo is at(folder.options, "helm.repo")
    inherits_chart = chart is at(folder.options, "helm.chart")
    is_carried = join(".", chart.text, "Chart.yaml") in folder.files
    is_meant_locally = is_carried and inherits_repo and not inherits_chart
    if is_meant_locally or "/" in chart.text or chart.text == ".":
        message = f"Fleet looks for a chart called {chart.text} in helm.repo, and fails"
        help = "remove helm.repo, or write the chart's bare name"
        if inherits_repo != inherits_chart:
            help = "a customization inherits repo, chart and version: move them from the top level"
            help += " to a last customization, for all other clusters"
        yield INVALID_VALUE.at(chart.place, message, help)


def _chart_faults(deployment: BundleDeployment) -> Iterator[Finding]:
    node = at(deployment.options, "helm.chart") or at(deployment.options, "helm.repo")
    if not node or not node.data or BRACES.search(node.data):
        return
    if deployment.chart:
        if not deployment.chart.path:
            yield from _remote_faults(deployment, deployment.chart, node)
    elif join(".", node.data).startswith(".."):
        message = f"{node.data} is outside the bundle, so the chart is not deployed"
        help = "copy the chart into the bundle, or depend on it with repository: file://"
        yield PATH_LEAVES_BUNDLE.at(node.place, message, help)
    elif node.data != "." and deployment.reader.kind(deployment.folder.locate(node.data)):
        message = f"the bundle carries no {join(node.data, 'Chart.yaml')}, so it has no chart"
        yield MISSING_PATH.at(node.place, message, "name the folder that holds Chart.yaml")


def _remote_faults(
    deployment: BundleDeployment, chart: BundleChart, node: Node
) -> Iterator[Finding]:
    """Findings for a chart that Fleet downloads. `node` is `helm.chart`, else `helm.repo`."""
    is_oci_repo = chart.repo.startswith("oci://")
    address = chart.repo.rstrip("/")
    pulled = address.rpartition("/")[2].partition(":")[0]
    named = chart.chart.rpartition("/")[2]
    if chart.repo and not chart.chart and not is_oci_repo:
        message = "helm.repo needs a helm.chart, so the GitRepo fails for all its bundles"
        yield INVALID_VALUE.at(node.place, message, "name the chart")
    elif is_oci_repo and named not in ("", pulled):
        message = f"with oci://, Fleet ignores helm.chart and pulls {address} itself"
        help = "if that is the chart, remove helm.chart. If it only holds the chart, "
        help += f"remove helm.repo and write chart: {address}/{named}"
        yield IGNORED_OPTION.at(node.place, message, help)
    elif chart.repo or chart.chart.startswith("oci://"):
        yield from _unpinned(deployment, node.data)
    elif not _DOWNLOADED_CHART.match(chart.chart):
        outcome = "the GitRepo fails for all its bundles"
        path = deployment.folder.locate(node.data)
        fault = checks.missing_path(deployment.reader, path, node.place, outcome)
        yield MISSING_PATH.at(node.place, fault.message, f"{fault.help} (or set helm.repo)")
    elif re.match(r"git::|git@|.*\.git\b|github\.com/", node.data) and "ref=" not in node.data:
        message = f"chart {node.data} has no ref, so it can change with no change to this repo"
        yield checks.UNPINNED_CHART.at(node.place, message, "add ?ref= with a tag or a commit")


def _unpinned(deployment: BundleDeployment, address: str) -> Iterator[Finding]:
    version = at(deployment.options, "helm.version")
    tag = re.search(r"[:@]([^/@]+)$", address)
    pin = (version.text if version else "") or (tag[1] if tag else "")
    if not BRACES.search(pin):
        # The key's place, since a chart's name is often an alias of a value elsewhere.
        place = version.place if version else place_of(deployment.options, "helm.chart")
        yield from checks.unpinned_chart(address, pin, place)


def _kustomize_faults(deployment: BundleDeployment) -> Iterator[Finding]:
    folder = deployment.folder
    if deployment.kustomization:
        build = files_of_build(deployment.reader, folder, deployment.kustomization)
        for node, name in build.lacking:
            if name.startswith(".."):
                yield _base_outside_bundle(node)
            elif name != "fleet-manifests.yaml" or not deployment.chart:
                why = f" ({folder.ignored[name]})" if name in folder.ignored else ""
                message = f"the bundle does not carry {name}{why}, so the kustomize build fails"
                yield MISSING_PATH.at(node.place, message, "add it, or correct the path")
    elif (named := at(deployment.options, "kustomize.dir")) and named.data not in ("", "."):
        if join(".", named.data).startswith(".."):
            yield _base_outside_bundle(named)
        elif not BRACES.search(named.data):
            others = [name for name in KUSTOMIZATIONS if join(named.data, name) in folder.files]
            wanted = join(named.data, KUSTOMIZATION)
            message = f"the bundle carries no {wanted}, so Fleet does not run kustomize"
            help = f"rename {others[0]}" if others else "add it, or correct the path"
            yield MISSING_PATH.at(named.place, message, help)


def _base_outside_bundle(node: Node) -> Finding:
    message = f"{node.data} is outside the bundle, and kustomize sees only the bundle's files"
    help = "put fleet.yaml in a folder above both, and set kustomize.dir"
    return PATH_LEAVES_BUNDLE.at(node.place, message, help)


def _overlay_faults(deployment: BundleDeployment) -> Iterator[Finding]:
    files = deployment.folder.files
    for node in list_at(deployment.options, "yaml.overlays"):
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


def _ignored_options(reach: BundleReach) -> Iterator[Finding]:
    """Findings for valid options that Fleet does not follow where they stand."""
    for gitrepo in reach.scan.gitrepos:
        if list_at(gitrepo.spec, "bundles") and (paths := gitrepo.spec.get("paths")):
            message = "Fleet ignores paths, because bundles is set"
            yield IGNORED_OPTION.at(paths.place, message, "list these under bundles")
    for folder, deployments in reach.by_folder.items():
        if "fleet.yml" in folder.files and folder.ignored.get("fleet.yaml"):
            message = "Fleet ignores fleet.yml, because fleet.yaml is beside it"
            place = Place(reach.reader.parse(folder.files["fleet.yml"]).file)
            yield IGNORED_OPTION.at(place, message, "keep one of them")
        yield from _ignored_in_customizations(folder)
        for deployment in deployments:
            yield from _ignored_for_other_options(deployment)


def _ignored_in_customizations(folder: BundleFolder) -> Iterator[Finding]:
    for custom in folder.customizations:
        for path, node in options_in(custom.options):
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
                yield IGNORED_OPTION.at(place_of(custom.options, path), message, help)


def _ignored_for_other_options(deployment: BundleDeployment) -> Iterator[Finding]:
    if deployment.mode != "raw":
        for overlay in list_at(deployment.options, "yaml.overlays"):
            message = f"overlays apply only to raw YAML, and this bundle is {deployment.mode}"
            yield IGNORED_OPTION.at(overlay.place, message, "use values or a kustomization")
    templates = at(deployment.options, "helm.templateValues")
    if templates and templates.data and is_set(deployment.options, "helm.disablePreProcess"):
        message = "disablePreProcess discards templateValues"
        yield IGNORED_OPTION.at(templates.place, message, "keep one of them")
