"""Faults in Applications, written or generated, and in the files that Argo CD reads for them."""

import re
from collections.abc import Iterator
from itertools import chain

from gitopsmith.base.yaml.nodes import at, list_at, map_at, place_of, text_at, walk, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import HUB_NAME, HUB_SERVER, chosen_tools, detected_tool
from gitopsmith.engines.argocd.fields import written_field_faults, yaml_faults
from gitopsmith.engines.argocd.scan.discover import declared_clusters
from gitopsmith.engines.argocd.scan.expand import DUPLICATE_APPLICATION
from gitopsmith.engines.argocd.scan.model import Application, AppSource, ArgoScan, RepoRevision
from gitopsmith.engines.argocd.scan.sources import BUILD_VARIABLES, UNDEFINED_REF, VARIABLE
from gitopsmith.engines.scanning import checks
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
    sketches = {app_set.sketch for app_set in scan.sets}
    for application in scan.with_sketches:
        yield from _unknown_sync_options(application)
        if not application.kustomized_by:
            is_sketch = application in sketches
            yield from filled_in(_own_faults(application, scan, is_sketch))
            yield from _mangled_parameters(application, is_sketch)
    for applications in scan.together():
        yield from filled_in(_duplicates(applications))
    yield from filled_in(_unknown_clusters(scan))


def filled_in(findings: Iterator[Finding]) -> Iterator[Finding]:
    """The findings that quote no placeholder. Text that holds one may well be right later."""
    return (finding for finding in findings if not _UNFILLED.search(finding.message))


def _own_faults(application: Application, scan: ArgoScan, is_sketch: bool) -> Iterator[Finding]:
    if application.blocked and (application.name or not is_sketch):
        yield application.blocked
    for label in map_at(application.node, "metadata.labels").values():
        yield from checks.long_name("label value", label.text, checks.LABEL_LIMIT, label.place)
    yield from _conflicting_settings(application)
    unsure = {checks.INVALID_YAML} if is_sketch else set()
    if any("{{" in source.ref for source in application.sources):
        unsure.add(UNDEFINED_REF)
    for source in application.sources:
        yield from (fault for fault in source.faults if fault.rule not in unsure)
        yield from _hidden_tool(source, scan)
        yield from _oci_address(source)
        if source.kind == "helm":
            yield from _helm_faults(source, application)


CONFLICTING_SETTINGS = Rule(
    "conflicting-settings",
    "error",
    "Two settings cannot be used together.",
    """A destination's `name` and `server`, two tools in one source, or `ref` on a chart. Keep
    one.""",
)


def _conflicting_settings(application: Application) -> Iterator[Finding]:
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
    folder = source.folder
    if source.local and chosen_tools(source.node) == ["directory"]:
        tool = detected_tool(scan.reader.entries(folder))
        # Whoever picks files with include or exclude may mean to step around the tool.
        picks = at(source.node, "directory.include") or at(source.node, "directory.exclude")
        if tool != "directory" and not picks:
            message = f"with this block {tool} is not run on {folder}; its files are applied raw"
            yield DIRECTORY_HIDES_TOOL.at(place_of(source.node, "directory"), message, "remove it")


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


def _helm_faults(source: AppSource, application: Application) -> Iterator[Finding]:
    if source.chart:
        place = place_of(source.node, "targetRevision")
        yield from checks.unpinned_chart(source.chart, source.revision, place)
    named = at(source.node, "helm.releaseName")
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
    chart = RepoRevision.of(source.repo, source.revision)
    for lender in application.sources:
        values = RepoRevision.of(lender.repo, lender.revision)
        if f"${lender.ref}" in borrowed and chart.repo == values.repo and chart != values:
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


def _mangled_parameters(application: Application, is_sketch: bool) -> Iterator[Finding]:
    for source in application.sources:
        for parameter in list_at(source.node, "helm.parameters"):
            value = parameter.get("value")
            if value and not (is_sketch and "{{" in value.text):
                yield from _mangling_of(value)


def _mangling_of(value: Node) -> Iterator[Finding]:
    # ${NAME} and $NAME in capitals are mostly for envsubst or a plugin, and are left alone.
    names = (match[2] for match in VARIABLE.finditer(value.text) if match[2])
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


def _unknown_sync_options(application: Application) -> Iterator[Finding]:
    for option in list_at(application.node, "spec.syncPolicy.syncOptions"):
        name, _, value = option.text.partition("=")
        if not name or value in _SYNC_OPTIONS.get(name, ()) or _UNFILLED.search(option.text):
            continue
        if name in _SYNC_OPTIONS:
            help = f"write {' or '.join(f'{name}={choice}' for choice in _SYNC_OPTIONS[name])}"
        else:
            help = _NO_SYNC_OPTIONS.get(name) or suggest(name, _SYNC_OPTIONS)
        message = f"{option.text} is not a sync option, and is ignored"
        yield UNKNOWN_KEY.at(option.place, message, help)


def _duplicates(applications: list[Application]) -> Iterator[Finding]:
    """Names that clash among files that are applied together: a repo may serve several hubs."""
    batches: dict[str, set[str]] = {}  # the file itself, and each parent that deploys it
    for parent in applications:
        for path in (path for source in parent.sources for path in source.files):
            batches.setdefault(path, {path}).add(f"{parent.name} in {parent.node.file.name}")
    first: dict[tuple[str, str, str], Application] = {}
    for application in applications:
        if application.blocked or application.kustomized_by or not application.name:
            continue
        path = application.definition.file.name
        namespace = text_at(application.definition, "metadata.namespace")
        for batch in sorted(batches.get(path, {path})):
            other = first.setdefault((batch, namespace, application.name), application)
            if other is not application:
                message = f"{other.place.file.name}:{other.place.line} also makes the Application"
                message += f" {application.name}, and only one of them can hold"
                yield DUPLICATE_APPLICATION.at(application.place, message, "rename one")
                break


def _unknown_clusters(scan: ArgoScan) -> Iterator[Finding]:
    if not scan.has_export:
        return
    clusters = scan.clusters + declared_clusters(scan.reader)
    addresses = ((cluster.name, cluster.server.rstrip("/")) for cluster in clusters)
    known = dict.fromkeys(chain.from_iterable(addresses))
    remote = []  # every installation has the hub, so that tells nothing
    for application in scan.applications:
        key = "name" if application.destination.name else "server"
        node = at(application.node, f"spec.destination.{key}")
        cluster = node.text.rstrip("/") if node else ""
        if node and cluster not in ("", HUB_NAME, HUB_SERVER) and not application.kustomized_by:
            remote.append(with_data(node, cluster))
    exported = checks.exported_installations((node.place, node.text in known) for node in remote)
    for node in remote:
        if checks.installation(node.place) in exported:
            outcome = "this Application is not deployed"
            yield from checks.unknown_cluster("cluster", node, known, outcome)


def check_files(scan: ArgoScan) -> Iterator[Finding]:
    """Faults in the YAML of the files that Argo CD reads, and in the fields of its own objects."""
    yield from scan.unbuilt
    sources = [source for application in scan.with_sketches for source in application.sources]
    for path in _yaml_files(scan, sources):
        yield from yaml_faults(scan.reader.parse(path))
    for values in dict.fromkeys(layer.node for source in sources for layer in source.layers):
        yield from checks.retyped_scalars(values)
    for application in scan.applications:
        if not application.set_name:
            yield from written_field_faults(application.node, "Application")
    for app_set in scan.sets:
        yield from written_field_faults(app_set.node, "ApplicationSet")
    for node in scan.projects:
        yield from written_field_faults(node, "AppProject")


def _yaml_files(scan: ArgoScan, sources: list[AppSource]) -> list[str]:
    paths = [parsed.file.name for parsed in scan.documents]
    paths += [path for source in sources for path in source.files if not path.endswith(".jsonnet")]
    paths += [layer.path for source in sources for layer in source.layers if layer.path]
    paths += [path for app_set in scan.sets for path in app_set.files]
    return list(dict.fromkeys(paths))
