"""What an AppProject in the repo forbids. A set checks none of it, so it fails only later."""

from collections.abc import Iterator
from functools import lru_cache

from gitopsmith.base import globs
from gitopsmith.base.yaml.nodes import list_at, place_of, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.lint import rules
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.scan import Application, ArgoScan
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.argocd.scan.model import HUB_NAME, HUB_SERVER
from gitopsmith.problems.rule import Finding


def check(scan: ArgoScan) -> Iterator[Finding]:
    known, servers = scan.known_projects(), known_servers(scan)
    for each in scan.applications:
        if each.project in known and not each.kustomized_by:
            yield from filled_in(_sources(each, known[each.project]))
            yield from filled_in(_destination(each, known[each.project], servers))


def known_servers(scan: ArgoScan) -> dict[str, str]:
    return {HUB_NAME: HUB_SERVER} | {cluster.name: cluster.server for cluster in scan.clusters}


def _matches(pattern: str, name: str) -> bool:
    """Wider than Argo CD's own match where in doubt: a denial or a placeholder allows."""
    if pattern.startswith("!") or "${" in pattern or "{{" in pattern:
        return True
    return globs.any_choice(pattern, name)


def _spelling(url: str) -> str:
    """Case and `.git` make no difference, but `oci://` does."""
    repo = RepoRevision.of(url, "").repo
    return f"oci://{repo}" if url.startswith("oci://") else repo


@lru_cache(maxsize=256)  # most Applications share their project and their repo
def _allows_repo(project: Node, url: str) -> bool:
    allowed, repo = [each.text for each in list_at(project, "spec.sourceRepos")], _spelling(url)
    return not allowed or any(_matches(x, url) or _matches(_spelling(x), repo) for x in allowed)


def _sources(application: Application, project: Node) -> Iterator[Finding]:
    for source in application.sources:
        if not _allows_repo(project, source.repo):
            message = f"the project {application.project} does not allow the repo {source.repo}"
            mend = f"add it to sourceRepos in {project.file.name}"
            yield rules.PROJECT_FORBIDS.at(place_of(source.node, "repoURL"), message, mend)


def allows(
    project: Node, application: Application, namespace: str, servers: dict[str, str]
) -> bool:
    """Whether it may allow a namespace on the Application's cluster. An empty one is any."""
    to = application.destination
    name = to.name or (to.cluster if to.cluster != to.server else "")
    forms = {"name": name, "server": to.server or servers.get(to.name, "")}
    entries = list_at(project, "spec.destinations")
    for entry in entries:
        given = {key: text_at(entry, key) for key in forms if text_at(entry, key)}
        # A rule in one form matches an Application in the other, which may not be known here.
        cluster = any(not forms[key] or _matches(given[key], forms[key]) for key in given)
        if cluster and (not namespace or _matches(text_at(entry, "namespace"), namespace)):
            return True
    return not entries


def _destination(
    application: Application, project: Node, servers: dict[str, str]
) -> Iterator[Finding]:
    to = application.destination
    if not allows(project, application, to.namespace, servers):
        what = f"the namespace {to.namespace} on {to.cluster}" if to.namespace else to.cluster
        message = f"the project {application.project} does not allow {what}"
        mend = f"add it to destinations in {project.file.name}"
        place = place_of(application.node, "spec.destination")
        yield rules.PROJECT_FORBIDS.at(place, message, mend)
