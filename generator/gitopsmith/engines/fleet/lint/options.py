"""Options in fleet.yaml that Fleet refuses, ignores or cannot follow."""

import gzip
import re
from collections.abc import Iterator

from gitopsmith.base.limits import MIB
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import as_go, at, is_set, list_at, map_at, place_of
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import missing
from gitopsmith.engines.fleet.scan.kustomizations import files_of_build
from gitopsmith.engines.fleet.scan.model import FOR_ALL_CLUSTERS, BundleFolder
from gitopsmith.engines.fleet.scan.options import NOT_PER_CLUSTER, ONLY_SWITCHED_ON, settings_of
from gitopsmith.engines.fleet.write.namespaces import POD_SECURITY
from gitopsmith.engines.scanning.checks import LABEL_LIMIT, RELEASE_LIMIT, long_name, unpinned_chart
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.engines.scanning.rules import IGNORED_OPTION, MISSING_PATH, UNPINNED_CHART
from gitopsmith.kube.kustomization import KUSTOMIZATION, KUSTOMIZATIONS
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAMES = {
    "name": ("bundle name", _SUBDOMAIN, LABEL_LIMIT),
    "helm.releaseName": ("release name", _SUBDOMAIN, RELEASE_LIMIT),
    "namespace": ("namespace", _LABEL, LABEL_LIMIT),
    "defaultNamespace": ("namespace", _LABEL, LABEL_LIMIT),
}
_NEVER_TEMPLATED = (*_NAMES, "helm.chart", "helm.repo", "helm.version", "kustomize.dir")
_STATES = ("Ready", "NotReady", "Pending", "OutOfSync", "Modified", "WaitApplied", "ErrApplied")
_DOWNLOADED_CHART = re.compile(r".*(://|::)|[\w.-]+@|[\w-]+(\.[\w-]+)+/")  # as go-getter has it
_TEMPLATE = re.compile(r"\$\{|\{\{")


def check(reach: Reach) -> Iterator[Finding]:
    for bundle in reach.bundles:
        folder = bundle.folder
        if bundle.skipped and folder.config and not is_set(folder.options, "helm.chart"):
            message = "this bundle carries no file and names no chart, so Fleet skips it"
            yield rules.EMPTY_BUNDLE.at(bundle.place, message, "add manifests, or helm.chart")
    for gitrepo in reach.scan.gitrepos:
        yield from long_name("GitRepo name", gitrepo.name, LABEL_LIMIT, gitrepo.place)
        if list_at(gitrepo.spec, "bundles") and (paths := gitrepo.spec.get("paths")):
            message = "Fleet ignores paths, because bundles is set"
            yield IGNORED_OPTION.at(paths.place, message, "list these under bundles")
    for folder, deployments in reach.by_folder.items():
        yield from _top_level(reach.reader, folder)
        yield from _per_cluster(folder)
        yield from _size(reach.reader, folder)
        for block in folder.blocks:
            yield from _templates(block)
            yield from _namespace(block)
        for deployment in deployments:
            yield from _names(deployment)
            yield from list(_chart_source(deployment)) or _chart(deployment)
            yield from _kustomize(deployment)
            yield from _overlays(deployment)


def one_of(node: Node | None, known: tuple[str, ...], what: str) -> Iterator[Finding]:
    if node and node.data not in known:
        message = f"Fleet does not know the {what} {node.data}, and refuses the bundle"
        yield rules.INVALID_VALUE.at(node.place, message, suggest(node.data, known))


def _top_level(reader: RepoReader, folder: BundleFolder) -> Iterator[Finding]:
    options = folder.options
    mode = options.get("targetCustomizationMode")
    yield from one_of(mode, ("FirstMatch", "AllMatches"), "mode")
    for entry in list_at(options, "dependsOn"):
        if not (is_set(entry, "name") or entry.get("selector")):
            message = "a dependency with no name or selector fails the GitRepo"
            yield rules.INVALID_VALUE.at(entry.place, message, "give it a name or a selector")
        for state in list_at(entry, "acceptedStates"):
            yield from one_of(state, _STATES, "state")
    if "fleet.yml" in folder.files and folder.ignored.get("fleet.yaml"):
        message = "Fleet ignores fleet.yml, because fleet.yaml is beside it"
        place = Place(reader.parse(folder.files["fleet.yml"]).file)
        yield IGNORED_OPTION.at(place, message, "keep one of them")


def _templates(block: Node) -> Iterator[Finding]:
    for path, node in settings_of(block):
        if path in _NEVER_TEMPLATED and _TEMPLATE.search(node.text):
            message = f"Fleet runs templates only in helm.values, so {path} is this very text"
            mend = "write the value out, in a customization for each cluster"
            yield rules.UNEXPANDED_TEMPLATE.at(node.place, message, mend)


def _namespace(block: Node) -> Iterator[Finding]:
    mend = "deploy a Namespace object from an earlier bundle, with helm.takeOwnership"
    for option, what in (("namespaceLabels", "labels"), ("namespaceAnnotations", "annotations")):
        if is_set(block, option):
            message = f"Fleet deletes the namespace's other {what}, such as Rancher's project"
            yield rules.OVERWRITTEN_NAMESPACE.at(place_of(block, option), message, mend)
    for key, node in map_at(block, "namespaceLabels").items():
        if key.startswith(POD_SECURITY):
            message = f"Fleet ignores {key} here, so Pod Security does not apply it"
            yield rules.IGNORED_POD_SECURITY.at(node.place, message, mend)


def _names(deployment: BundleDeployment) -> Iterator[Finding]:
    for path, (what, pattern, limit) in _NAMES.items():
        node = at(deployment.folder.options if path == "name" else deployment.options, path)
        if not node or not node.data or _TEMPLATE.search(node.data):
            continue
        yield from long_name(what, node.data, limit, node.place)
        if not re.fullmatch(pattern, node.data):
            message = f"{node.data} is not a valid {what}, so the bundle is refused"
            mend = "use lowercase letters, digits and inner dashes"
            yield rules.INVALID_VALUE.at(node.place, message, mend)


def _per_cluster(folder: BundleFolder) -> Iterator[Finding]:
    for each in folder.customizations:
        for path, node in settings_of(each.options):
            top = at(folder.options, path)
            if path in NOT_PER_CLUSTER and (node.plain() or None) != (as_go(top) or None):
                message = f"Fleet ignores {path} in a customization"
                yield IGNORED_OPTION.at(node.place, message, "move it to the top level")
            elif path in ONLY_SWITCHED_ON and top and top.data and not node.data:
                message = f"{path} stays true: a customization can only switch it on"
                mend = "set it in the customizations that need it, not at the top level"
                yield IGNORED_OPTION.at(node.place, message, mend)
            elif path in FOR_ALL_CLUSTERS and node.data:
                message = f"a customization's {path} land on every cluster, matched or not"
                mend = "move them to the top level, or deploy a Namespace manifest"
                yield IGNORED_OPTION.at(place_of(each.options, path), message, mend)


def _size(reader: RepoReader, folder: BundleFolder) -> Iterator[Finding]:
    contents = [reader.content(path) for path in folder.files.values()]
    if sum(map(len, contents)) > MIB and (size := len(gzip.compress(b"".join(contents), 6))) > MIB:
        message = f"this bundle is {size / MIB:.1f} MiB compressed, and etcd may refuse it"
        mend = "list what is not deployed in .fleetignore, or split the bundle"
        place = folder.options.place if folder.config else Place(File(folder.path))
        yield rules.BUNDLE_TOO_LARGE.at(place, message, mend)


def _chart_source(deployment: BundleDeployment) -> Iterator[Finding]:
    """With a Helm repo, the chart is a name in its index, even if it is also a path."""
    folder, options = deployment.folder, deployment.options
    repo, chart = at(options, "helm.repo"), at(options, "helm.chart")
    if not (repo and chart and repo.text.startswith("http")) or _TEMPLATE.search(chart.text):
        return
    inherits = [x is at(folder.options, f"helm.{k}") for k, x in (("repo", repo), ("chart", chart))]
    is_local = inherits == [True, False] and join(".", chart.text, "Chart.yaml") in folder.files
    if is_local or "/" in chart.text or chart.text == ".":
        message = f"Fleet looks for a chart called {chart.text} in helm.repo, and fails"
        mend = "remove helm.repo, or write the chart's bare name"
        if any(inherits) and not all(inherits):
            mend = "a customization inherits repo, chart and version: move them from the top level"
            mend += " to a last customization, for all other clusters"
        yield rules.INVALID_VALUE.at(chart.place, message, mend)


def _chart(deployment: BundleDeployment) -> Iterator[Finding]:
    options, chart = deployment.options, deployment.chart
    node = at(options, "helm.chart") or at(options, "helm.repo")
    if not node or not node.data or _TEMPLATE.search(node.data):
        return
    if not chart:
        if join(".", node.data).startswith(".."):
            message = f"{node.data} is outside the bundle, so the chart is not deployed"
            mend = "copy the chart into the bundle, or depend on it with repository: file://"
            yield rules.PATH_LEAVES_BUNDLE.at(node.place, message, mend)
        elif node.data != "." and deployment.reader.kind(deployment.folder.locate(node.data)):
            message = f"the bundle carries no {join(node.data, 'Chart.yaml')}, so it has no chart"
            yield MISSING_PATH.at(node.place, message, "name the folder that holds Chart.yaml")
    elif chart.path:
        return
    elif chart.repo and not chart.chart and not chart.repo.startswith("oci://"):
        message = "helm.repo needs a helm.chart, so the GitRepo fails for all its bundles"
        yield rules.INVALID_VALUE.at(node.place, message, "name the chart")
    elif _names_another_chart(chart.repo, chart.chart):
        address = chart.repo.rstrip("/")
        message = f"with oci://, Fleet ignores helm.chart and pulls {address} itself"
        mend = (
            "if that is the chart, remove helm.chart. If it only holds the chart, "
            f"remove helm.repo and write chart: {address}/{chart.chart.rpartition('/')[2]}"
        )
        yield IGNORED_OPTION.at(node.place, message, mend)
    elif chart.repo or chart.chart.startswith("oci://"):
        yield from _unpinned(deployment, node.data)
    elif not _DOWNLOADED_CHART.match(chart.chart):
        outcome = "the GitRepo fails for all its bundles"
        fault = missing(deployment.reader, deployment.folder.locate(node.data), node.place, outcome)
        yield MISSING_PATH.at(node.place, fault.message, f"{fault.help} (or set helm.repo)")
    elif re.match(r"git::|git@|.*\.git\b|github\.com/", node.data) and "ref=" not in node.data:
        message = f"chart {node.data} has no ref, so it can change with no change to this repo"
        yield UNPINNED_CHART.at(node.place, message, "add ?ref= with a tag or a commit")


def _names_another_chart(repo: str, chart: str) -> bool:
    """Whether `helm.chart` has another name than the one that an OCI `helm.repo` ends in."""
    pulled = repo.rstrip("/").rpartition("/")[2].partition(":")[0]
    return repo.startswith("oci://") and chart.rpartition("/")[2] not in ("", pulled)


def _unpinned(deployment: BundleDeployment, address: str) -> Iterator[Finding]:
    version, tag = at(deployment.options, "helm.version"), re.search(r"[:@]([^/@]+)$", address)
    pin = (version.text if version else "") or (tag[1] if tag else "")
    if not _TEMPLATE.search(pin):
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
        elif not _TEMPLATE.search(named.data):
            others = [name for name in KUSTOMIZATIONS if join(named.data, name) in folder.files]
            wanted = join(named.data, KUSTOMIZATION)
            message = f"the bundle carries no {wanted}, so Fleet does not run kustomize"
            mend = f"rename {others[0]}" if others else "add it, or correct the path"
            yield MISSING_PATH.at(named.place, message, mend)


def _outside(node: Node) -> Finding:
    message = f"{node.data} is outside the bundle, and kustomize sees only the bundle's files"
    mend = "put fleet.yaml in a folder above both, and set kustomize.dir"
    return rules.PATH_LEAVES_BUNDLE.at(node.place, message, mend)


def _overlays(deployment: BundleDeployment) -> Iterator[Finding]:
    files = deployment.folder.files
    overlays = list_at(deployment.options, "yaml.overlays")
    if deployment.mode != "raw":
        for node in overlays:
            message = f"overlays apply only to raw YAML, and this bundle is {deployment.mode}"
            yield IGNORED_OPTION.at(node.place, message, "use values or a kustomization")
        return
    for node in overlays:
        if not any(name.startswith(f"overlays/{node.data}/") for name in files):
            there = {name.split("/")[1] for name in files if re.match("overlays/.+/", name)}
            message = f"the bundle carries nothing in overlays/{node.data}, so it changes nothing"
            mend = suggest(node.data, sorted(there)) or "add the folder, or remove the entry"
            yield MISSING_PATH.at(node.place, message, mend)
    present = set(files)
    for name, path, is_patch in deployment.overlay_files():
        if is_patch and name not in present:
            message = f"there is no {name} to patch, so the bundle fails"
            place = Place(deployment.reader.parse(path).file)
            yield MISSING_PATH.at(place, message, "name the patch after the file that it changes")
        present.add(name)
