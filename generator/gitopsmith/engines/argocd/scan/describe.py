"""A scan for `inspect`: as data, and as text."""

from collections.abc import Iterator

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json
from gitopsmith.base.yaml.nodes import list_at, text_at
from gitopsmith.engines.argocd.scan.generators import kinds_of
from gitopsmith.engines.argocd.scan.model import Application, ApplicationSet, AppSource, ArgoScan
from gitopsmith.problems.problem import plural, some


def describe(scan: ArgoScan) -> dict[str, Json]:
    return {
        "repo": scan.repo or None,
        "clusters": [cluster.name for cluster in scan.clusters],
        "applications": [_application_data(application) for application in scan.applications],
        "applicationSets": [_set_data(app_set) for app_set in scan.sets],
        "projects": [
            {"name": text_at(node, "metadata.name"), **_where(node.place)} for node in scan.projects
        ],
        "unread": [{"file": path, "reason": reason} for path, reason in scan.unread.items()],
    }


def _where(place: Place) -> dict[str, Json]:
    return {"file": place.file.name, "line": place.line}


def _errors(application: Application) -> list[str]:
    blocked = [application.blocked] if application.blocked else []
    faults = [fault for source in application.sources for fault in source.faults]
    return [problem.message for problem in blocked + faults]


def _generator_kinds(app_set: ApplicationSet) -> list[str]:
    return [kind for entry in list_at(app_set.node, "spec.generators") for kind in kinds_of(entry)]


def _application_data(application: Application) -> dict[str, Json]:
    destination = application.destination
    return {
        "name": application.name,
        **_where(application.place),
        "set": application.set_name or None,
        "project": application.project,
        "destination": {"cluster": destination.cluster, "namespace": destination.namespace},
        "syncPolicy": application.sync_policy,
        "sources": [_source_data(source) for source in application.sources],
        "errors": _errors(application),
        "unknown": application.unknown,
    }


def _source_data(source: AppSource) -> dict[str, Json]:
    data: dict[str, Json] = {"kind": source.kind, "repo": source.repo, "revision": source.revision}
    named = {"chart": source.chart, "path": source.path, "ref": source.ref}
    data |= {key: value for key, value in named.items() if value}
    if source.kind == "helm":
        origins = [layer.path or layer.origin for layer in source.layers]
        data |= {"release": source.release, "valuesFrom": origins, "values": source.values}
    return data | ({"files": source.files} if source.kind == "directory" else {})


def _set_data(app_set: ApplicationSet) -> dict[str, Json]:
    return {
        "name": app_set.name,
        **_where(app_set.place),
        "generators": _generator_kinds(app_set),
        "applications": [application.name for application in app_set.applications],
        "errors": [app_set.failure.message] if app_set.failure else [],
        "unknown": [reason.message for reason in app_set.unknown],
    }


def as_text(scan: ArgoScan) -> str:
    counts = [(len(scan.applications), "Application"), (len(scan.sets), "ApplicationSet")]
    summary = some(f"{count} {plural(noun, count)}" for count, noun in counts)
    head = [f"Argo CD: {summary}"]
    if scan.repo:
        head.append(f"  this checkout is taken to be {scan.repo}")
    if scan.clusters:
        head.append(f"  clusters: {some((cluster.name for cluster in scan.clusters), 8)}")
    blocks = [head]
    blocks += [list(_application_lines(app)) for app in scan.applications if not app.set_name]
    blocks += [list(_set_lines(app_set)) for app_set in scan.sets]
    blocks += [[f"Not read: {path}: {reason}" for path, reason in scan.unread.items()]]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _set_lines(app_set: ApplicationSet) -> Iterator[str]:
    yield f"ApplicationSet {app_set.name}  ({app_set.place.file.name}:{app_set.place.line})"
    yield f"  generators: {', '.join(_generator_kinds(app_set)) or 'none'}"
    if app_set.failure:
        yield f"  error: {app_set.failure.message} ({app_set.failure.place})"
    yield from dict.fromkeys(f"  not expanded: {reason.message}" for reason in app_set.unknown)
    if not (app_set.applications or app_set.failure or app_set.unknown):
        yield "  gives no Applications"
    for application in app_set.applications:
        yield from (f"  {line}" for line in _application_lines(application))


def _application_lines(application: Application) -> Iterator[str]:
    place = application.place
    destination = application.destination
    where = "" if application.set_name else f"  ({place.file.name}:{place.line})"
    yield f"Application {application.name}{where}"
    namespace = f", namespace {destination.namespace}" if destination.namespace else ""
    yield f"  to: {destination.cluster or 'no cluster'}{namespace}"
    yield f"  sync: {_sync_mode(application.sync_policy.get('automated'))}"
    for source in application.sources:
        yield from _source_lines(source)
    yield from (f"  error: {message}" for message in _errors(application))
    yield from (f"  unknown: {reason}" for reason in application.unknown)


def _source_lines(source: AppSource) -> Iterator[str]:
    what = source.chart or source.path or (f"${source.ref}" if source.ref else ".")
    origin = "" if source.local else f" from {source.repo} at {source.revision or 'HEAD'}"
    yield f"  {'source' if source.kind == 'unknown' else source.kind}: {what}{origin}"
    if source.release:
        yield f"    release: {source.release}"
    if source.layers:
        yield f"    values: {', '.join(layer.path or layer.origin for layer in source.layers)}"
    if source.files:
        yield f"    files: {some(source.files, 6)}"


def _sync_mode(automated: object) -> str:
    if not isinstance(automated, dict) or automated.get("enabled") is False:
        return "manual"
    return ", ".join(["automatic", *(key for key in ("prune", "selfHeal") if automated.get(key))])
