"""Each Application, written or generated: its names, its sources and its values."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import at, list_at, map_at, place_of, text_at, walk
from gitopsmith.engines.argocd.lint import rules
from gitopsmith.engines.argocd.scan import Application, AppSource, ArgoScan
from gitopsmith.engines.argocd.scan.helm import BUILD_VARIABLES, VARIABLE
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.argocd.scan.sources import chosen_tools, detected_tool
from gitopsmith.engines.scanning import checks
from gitopsmith.engines.scanning.rules import IGNORED_OPTION, UNKNOWN_KEY
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding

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


def filled_in(findings: Iterator[Finding]) -> Iterator[Finding]:
    """Less those about text that still holds a placeholder, and so may well be right later."""
    return (finding for finding in findings if not _UNFILLED.search(finding.message))


def _whole(application: Application, scan: ArgoScan, is_sketch: bool) -> Iterator[Finding]:
    node = application.node
    if application.blocked and (application.name or not is_sketch):
        yield rules.finding(application.blocked)
    for label in map_at(node, "metadata.labels").values():
        yield from checks.long_name("label value", label.text, checks.LABEL_LIMIT, label.place)
    if application.destination.name and application.destination.server:
        message = "a destination with both a name and a server is refused"
        yield rules.CONFLICTING_SETTINGS.at(place_of(node, "spec.destination"), message, "keep one")
    if at(node, "spec.source") and list_at(node, "spec.sources"):
        message = "source is ignored, because there are sources"
        yield IGNORED_OPTION.at(place_of(node, "spec.source"), message, "move it into them")
    unsure = {"invalid-yaml"} if is_sketch else set()
    if any("{{" in source.ref for source in application.sources):
        unsure.add("undefined-ref")
    for source in application.sources:
        faults = (fault for fault in source.faults if fault.kind not in unsure)
        yield from map(rules.finding, faults)
        yield from _source(source, scan)
        if source.kind == "helm":
            yield from _helm(source, application)


def _source(source: AppSource, scan: ArgoScan) -> Iterator[Finding]:
    node, tools = source.node, chosen_tools(source.node)
    if len(tools) > 1:
        message = f"a source with both {tools[0]} and {tools[1]} is refused"
        yield rules.CONFLICTING_SETTINGS.at(place_of(node, tools[1]), message, "keep one")
    if source.chart and source.ref:
        message = "a source with a chart cannot lend its files through a ref"
        mend = "put the ref on a git source"
        yield rules.CONFLICTING_SETTINGS.at(place_of(node, "ref"), message, mend)
    if tools == ["directory"] and source.local:
        folder = source.path or "."
        tool = detected_tool(folder, scan.reader)
        # Whoever picks files with include or exclude may mean to step around the tool.
        picks = at(node, "directory.include") or at(node, "directory.exclude")
        if tool != "directory" and not picks:
            message = f"with this block {tool} is not run on {folder}; its files are applied raw"
            yield rules.DIRECTORY_HIDES_TOOL.at(place_of(node, "directory"), message, "remove it")
    address = source.repo.rstrip("/")
    if source.is_oci and source.chart and not address.endswith(f"/{source.chart}"):
        message = f"with oci://, Argo CD ignores `chart` and pulls {address} itself"
        mend = (
            f"if that is the chart, write chart: {address.rpartition('/')[2]}. "
            f"If it only holds the chart, write repoURL: {address}/{source.chart}"
        )
        yield rules.OCI_ADDRESS.at(place_of(node, "repoURL"), message, mend)


def _helm(source: AppSource, application: Application) -> Iterator[Finding]:
    node = source.node
    if source.chart:
        place = place_of(node, "targetRevision")
        yield from checks.unpinned_chart(source.chart, source.revision, place)
    named = at(node, "helm.releaseName")
    what = "release name" if named else "Application name, and so the release name,"
    place = named.place if named else application.place
    yield from checks.long_name(what, source.release, checks.RELEASE_LIMIT, place)
    if not application.set_name:
        yield from _repeated_files(source)
    if at(node, "helm.valuesObject") and text_at(node, "helm.values").strip():
        message = "values is ignored altogether, because there is a valuesObject"
        yield IGNORED_OPTION.at(place_of(node, "helm.values"), message, "join the two")
    if not application.keeps_nulls:
        yield from _dropped_nulls(source)
    if not source.chart:
        yield from _split_revisions(source, application)


def _dropped_nulls(source: AppSource) -> Iterator[Finding]:
    for _, mapping in walk(at(source.node, "helm.valuesObject")):
        for key, value in map_at(mapping).items():
            if value.data is None and value.text:
                message = f"this null is dropped on the way, so {key} keeps the chart's default"
                mend = "set it in values or a values file"
                yield rules.DROPPED_NULL.at(value.place, message, mend)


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
            yield rules.SPLIT_REVISION.at(place, message, "give both the same revision")


def _repeated_files(source: AppSource) -> Iterator[Finding]:
    """Not for sets, where two placeholders may well give one name for some row."""
    seen = set()
    for entry in list_at(source.node, "helm.valueFiles"):
        if entry.text in seen:
            message = f"{entry.text} is listed twice, and counts only at its first position"
            yield IGNORED_OPTION.at(entry.place, message, "list it once")
        seen.add(entry.text)


def _parameters(application: Application, is_sketch: bool) -> Iterator[Finding]:
    listed = (list_at(source.node, "helm.parameters") for source in application.sources)
    for value in (each.get("value") for parameters in listed for each in parameters):
        if not value or (is_sketch and "{{" in value.text):
            continue
        # ${NAME} and $NAME in capitals are mostly for envsubst or a plugin, and are left alone.
        names = (found[2] for found in VARIABLE.finditer(value.text) if found[2])
        lost = [name for name in names if name != "$" and not name.isupper()]
        if lost and not lost[0].startswith(BUILD_VARIABLES):
            message = (
                "what follows $ in this value is taken for a variable, and replaced by nothing"
            )
            yield rules.MANGLED_PARAMETER.at(value.place, message, "write $$, or use valuesObject")
        elif value.text.startswith("{{"):
            message = "Helm's --set takes braces for a list, and fails on these"
            yield rules.MANGLED_PARAMETER.at(value.place, message, "set it in valuesObject")
        elif re.search(r"\\[^,\\]", value.text):
            message = "Helm's --set drops the backslash in this value"
            yield rules.MANGLED_PARAMETER.at(value.place, message, "set it in valuesObject")


def _sync_options(application: Application) -> Iterator[Finding]:
    for option in list_at(application.node, "spec.syncPolicy.syncOptions"):
        name, _, value = option.text.partition("=")
        if not name or value in _SYNC_OPTIONS.get(name, ()) or _UNFILLED.search(option.text):
            continue
        if name in _SYNC_OPTIONS:
            mend = f"write {' or '.join(f'{name}={each}' for each in _SYNC_OPTIONS[name])}"
        else:
            mend = _NO_SYNC_OPTIONS.get(name) or suggest(name, _SYNC_OPTIONS)
        message = f"{option.text} is not a sync option, and is ignored"
        yield UNKNOWN_KEY.at(option.place, message, mend)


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
                yield rules.DUPLICATE_APPLICATION.at(each.place, message, "rename one")
                break
