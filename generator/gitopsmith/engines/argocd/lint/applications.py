"""Each Application, written or generated: its names, its cluster, its sources and its values."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import at, list_at, map_at, place_of, text_at, walk, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import chosen_tools, detected_tool
from gitopsmith.engines.argocd.scan import Application, AppSource, ArgoScan
from gitopsmith.engines.argocd.scan.discover import declared_clusters
from gitopsmith.engines.argocd.scan.expand import DUPLICATE_APPLICATION
from gitopsmith.engines.argocd.scan.helm import BUILD_VARIABLES, UNDEFINED_REF, VARIABLE
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.argocd.scan.model import HUB_NAME, HUB_SERVER
from gitopsmith.engines.scanning import checks
from gitopsmith.engines.scanning.checks import exported_installations, installation, unknown_cluster
from gitopsmith.engines.scanning.shapes import UNKNOWN_KEY
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding, Rule

_UNFILLED = re.compile(r"\{\{|<no value>|map\[|\$\{|<[\w-]+>")
_SWITCHES = (
    *("ApplyOutOfSyncOnly", "ClientSideApplyMigration", "CreateNamespace", "Delete", "Force"),
    *("FailOnSharedResource", "Prune", "PruneLast", "Replace", "RespectIgnoreDifferences"),
    *("ServerSideApply", "SkipDryRunOnMissingResource", "Validate"),
)
_SYNC_OPTIONS = dict.fromkeys(_SWITCHES, ("true", "false")) | {
    **dict.fromkeys(("Prune", "Delete"), ("true", "false", "confirm")),
    "PrunePropagationPolicy": ("foreground", "background", "orphan"),
}
_NO_SYNC_OPTIONS = {
    "selfHeal": "set it under syncPolicy.automated",
    "ServerSideDiff": "put it in the annotation argocd.argoproj.io/compare-options",
}


def check(scan: ArgoScan) -> Iterator[Finding]:
    sketches = {each.sketch for each in scan.sets}
    for each in scan.with_sketches:
        yield from _sync_options(each)
        if not each.kustomized_by:
            yield from filled_in(_whole(each, scan, each in sketches))
            yield from _parameters(each, each in sketches)
    for group in scan.together():
        yield from filled_in(_duplicates(scan, group))
    yield from filled_in(_unknown_clusters(scan))


def filled_in(findings: Iterator[Finding]) -> Iterator[Finding]:
    """Less those about text that still holds a placeholder, and so may well be right later."""
    return (finding for finding in findings if not _UNFILLED.search(finding.message))


def _whole(application: Application, scan: ArgoScan, is_sketch: bool) -> Iterator[Finding]:
    node = application.node
    if application.blocked and (application.name or not is_sketch):
        yield application.blocked
    for label in map_at(node, "metadata.labels").values():
        yield from checks.long_name("label value", label.text, checks.LABEL_LIMIT, label.place)
    yield from _conflicts(application)
    unsure = {checks.INVALID_YAML} if is_sketch else set()
    if any("{{" in source.ref for source in application.sources):
        unsure.add(UNDEFINED_REF)
    for source in application.sources:
        yield from (fault for fault in source.faults if fault.rule not in unsure)
        yield from _hidden_tool(source, scan)
        yield from _oci_address(source)
        if source.kind == "helm":
            yield from _helm(source, application)


CONFLICTING_SETTINGS = Rule(
    "conflicting-settings",
    "error",
    "Two settings cannot be used together.",
    """A destination's `name` and `server`, two tools in one source, or `ref` on a chart. Keep
    one.""",
)


def _conflicts(application: Application) -> Iterator[Finding]:
    if application.destination.name and application.destination.server:
        message = "a destination with both a name and a server is refused"
        place = place_of(application.node, "spec.destination")
        yield CONFLICTING_SETTINGS.at(place, message, "keep one")
    for source in application.sources:
        if len(tools := chosen_tools(source.node)) > 1:
            message = f"a source with both {tools[0]} and {tools[1]} is refused"
            yield CONFLICTING_SETTINGS.at(place_of(source.node, tools[1]), message, "keep one")
        if source.chart and source.ref:
            message = "a source with a chart cannot lend its files through a ref"
            help = "put the ref on a git source"
            yield CONFLICTING_SETTINGS.at(place_of(source.node, "ref"), message, help)


DIRECTORY_HIDES_TOOL = Rule(
    "directory-hides-tool",
    "error",
    "A directory block switches off Helm or kustomize.",
    "The chart's or the kustomization's files are applied raw. Remove the block.",
)


def _hidden_tool(source: AppSource, scan: ArgoScan) -> Iterator[Finding]:
    node, folder = source.node, source.path or "."
    if source.local and chosen_tools(node) == ["directory"]:
        tool = detected_tool(scan.reader.entries(folder))
        # Whoever picks files with include or exclude may mean to step around the tool.
        picks = at(node, "directory.include") or at(node, "directory.exclude")
        if tool != "directory" and not picks:
            message = f"with this block {tool} is not run on {folder}; its files are applied raw"
            yield DIRECTORY_HIDES_TOOL.at(place_of(node, "directory"), message, "remove it")


OCI_ADDRESS = Rule(
    "oci-address",
    "warning",
    "`chart` is ignored beside an `oci://` address.",
    "`oci://host/charts` with `chart: app` pulls `host/charts`, not `host/charts/app`.",
)


def _oci_address(source: AppSource) -> Iterator[Finding]:
    address = source.repo.rstrip("/")
    if source.is_oci and source.chart and not address.endswith(f"/{source.chart}"):
        message = f"with oci://, Argo CD ignores `chart` and pulls {address} itself"
        help = (
            f"if that is the chart, write chart: {address.rpartition('/')[2]}. "
            f"If it only holds the chart, write repoURL: {address}/{source.chart}"
        )
        yield OCI_ADDRESS.at(place_of(source.node, "repoURL"), message, help)


def _helm(source: AppSource, application: Application) -> Iterator[Finding]:
    node = source.node
    if source.chart:
        place = place_of(node, "targetRevision")
        yield from checks.unpinned_chart(source.chart, source.revision, place)
    named = at(node, "helm.releaseName")
    what = "release name" if named else "Application name, and so the release name,"
    place = named.place if named else application.place
    yield from checks.long_name(what, source.release, checks.RELEASE_LIMIT, place)
    if not application.keeps_nulls:
        yield from _dropped_nulls(source)
    if not source.chart:
        yield from _split_revisions(source, application)


DROPPED_NULL = Rule(
    "dropped-null",
    "warning",
    "A null in valuesObject never reaches Helm.",
    "The chart's default comes back. Put the null in `values` or a values file.",
)


def _dropped_nulls(source: AppSource) -> Iterator[Finding]:
    for _, mapping in walk(at(source.node, "helm.valuesObject")):
        for key, value in map_at(mapping).items():
            if value.data is None and value.text:
                message = f"this null is dropped on the way, so {key} keeps the chart's default"
                help = "set it in values or a values file"
                yield DROPPED_NULL.at(value.place, message, help)


SPLIT_REVISION = Rule(
    "split-revision",
    "warning",
    "A chart and its values name two revisions of one repo.",
    "It fails once the two are different commits. Give both the same revision.",
)


def _split_revisions(source: AppSource, application: Application) -> Iterator[Finding]:
    borrowed = {entry.text.partition("/")[0] for entry in list_at(source.node, "helm.valueFiles")}
    for lender in (each for each in application.sources if f"${each.ref}" in borrowed):
        ours, theirs = (RepoRevision.of(each.repo, each.revision) for each in (source, lender))
        if ours.repo == theirs.repo and ours.revision != theirs.revision:
            message = (
                f"the chart is at {source.revision or 'HEAD'} and its values are at"
                f" {lender.revision or 'HEAD'} of one repo, which fails unless they are one commit"
            )
            place = place_of(source.node, "targetRevision")
            yield SPLIT_REVISION.at(place, message, "give both the same revision")


MANGLED_PARAMETER = Rule(
    "mangled-parameter",
    "warning",
    "A Helm parameter does not reach the chart as written.",
    "`pa$word` arrives as `pa`, a backslash is dropped, and `{{` fails. Use `valuesObject`.",
)


def _parameters(application: Application, is_sketch: bool) -> Iterator[Finding]:
    listed = (list_at(source.node, "helm.parameters") for source in application.sources)
    for value in (each.get("value") for parameters in listed for each in parameters):
        if not value or (is_sketch and "{{" in value.text):
            continue
        yield from _mangled(value)


def _mangled(value: Node) -> Iterator[Finding]:
    # ${NAME} and $NAME in capitals are mostly for envsubst or a plugin, and are left alone.
    names = (found[2] for found in VARIABLE.finditer(value.text) if found[2])
    lost = [name for name in names if name != "$" and not name.isupper()]
    if lost and not lost[0].startswith(BUILD_VARIABLES):
        message = "what follows $ in this value is taken for a variable, and replaced by nothing"
        yield MANGLED_PARAMETER.at(value.place, message, "write $$, or use valuesObject")
    elif value.text.startswith("{{"):
        message = "Helm's --set takes braces for a list, and fails on these"
        yield MANGLED_PARAMETER.at(value.place, message, "set it in valuesObject")
    elif re.search(r"\\[^,\\]", value.text):
        message = "Helm's --set drops the backslash in this value"
        yield MANGLED_PARAMETER.at(value.place, message, "set it in valuesObject")


def _sync_options(application: Application) -> Iterator[Finding]:
    for option in list_at(application.node, "spec.syncPolicy.syncOptions"):
        name, _, value = option.text.partition("=")
        if not name or value in _SYNC_OPTIONS.get(name, ()) or _UNFILLED.search(option.text):
            continue
        if name in _SYNC_OPTIONS:
            help = f"write {' or '.join(f'{name}={each}' for each in _SYNC_OPTIONS[name])}"
        else:
            help = _NO_SYNC_OPTIONS.get(name) or suggest(name, _SYNC_OPTIONS)
        message = f"{option.text} is not a sync option, and is ignored"
        yield UNKNOWN_KEY.at(option.place, message, help)


def _duplicates(scan: ArgoScan, applications: list[Application]) -> Iterator[Finding]:
    """Only among files that are applied together: one repo may serve several installations."""
    together: dict[str, set[str]] = {}
    for parent in applications:
        for path in (path for source in parent.sources for path in source.files):
            together.setdefault(path, {path}).add(f"{parent.name} in {parent.node.file.name}")
    first: dict[tuple[str, str, str], Application] = {}
    files = {made: each.node for each in scan.sets for made in each.applications}
    for each in applications:
        if each.blocked or each.kustomized_by or not each.name:
            continue
        holder = files.get(each, each.node)
        for group in sorted(together.get(holder.file.name, {holder.file.name})):
            key = group, text_at(holder, "metadata.namespace"), each.name
            other = first.setdefault(key, each)
            if other is not each:
                message = f"{other.place.file.name}:{other.place.line} also makes the Application"
                message += f" {each.name}, and only one of them can hold"
                yield DUPLICATE_APPLICATION.at(each.place, message, "rename one")
                break


def _unknown_clusters(scan: ArgoScan) -> Iterator[Finding]:
    if not scan.has_export:
        return
    clusters = scan.clusters + declared_clusters(scan.reader)
    known = dict.fromkeys(x for each in clusters for x in (each.name, each.server.rstrip("/")))
    remote = []  # every installation has the hub, so that tells nothing
    for each in scan.applications:
        node = at(each.node, f"spec.destination.{'name' if each.destination.name else 'server'}")
        cluster = node.text.rstrip("/") if node else ""
        if node and cluster not in ("", HUB_NAME, HUB_SERVER) and not each.kustomized_by:
            remote.append(with_data(node, cluster))
    exported = exported_installations((node.place, node.text in known) for node in remote)
    for node in remote:
        if installation(node.place) in exported:
            yield from unknown_cluster("cluster", node, known, "this Application is not deployed")
