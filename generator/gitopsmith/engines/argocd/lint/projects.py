"""What an AppProject in the repo forbids. A set checks none of it, so it fails only later."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

from gitopsmith.base import globs
from gitopsmith.base.yaml.nodes import at, list_at, place_of, text_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.lint.contents import ApplicationContents, ObjectSource
from gitopsmith.engines.argocd.scan import Application, ArgoScan
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.argocd.scan.model import HUB_NAME, HUB_SERVER
from gitopsmith.kube.object import ParsedObject, is_namespaced
from gitopsmith.problems.rule import Finding, Rule

_CREATE = "CreateNamespace=true"
_ALWAYS_THERE = ("default", "kube-system", "kube-public", "argocd")


def check(scan: ArgoScan, contents: ApplicationContents) -> Iterator[Finding]:
    yield from _forbidden_places(scan)
    of_objects = list(filled_in(_Permissions(scan, contents).check()))
    # A global project lends its lists to the others.
    if of_objects and not scan.reader.mentioning(b"globalProjects"):
        yield from of_objects


PROJECT_FORBIDS = Rule(
    "project-forbids",
    "error",
    "The AppProject does not allow a source or a destination.",
    """Checked where the repo defines the project once. Add to its `sourceRepos` or
    `destinations`.""",
)


def _forbidden_places(scan: ArgoScan) -> Iterator[Finding]:
    known, servers = scan.known_projects(), _known_servers(scan)
    for each in scan.applications:
        if each.project in known and not each.kustomized_by:
            yield from filled_in(_sources(each, known[each.project]))
            yield from filled_in(_destination(each, known[each.project], servers))


def _known_servers(scan: ArgoScan) -> dict[str, str]:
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
            help = f"add it to sourceRepos in {project.file.name}"
            yield PROJECT_FORBIDS.at(place_of(source.node, "repoURL"), message, help)


def _allows(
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
    if not _allows(project, application, to.namespace, servers):
        what = f"the namespace {to.namespace} on {to.cluster}" if to.namespace else to.cluster
        message = f"the project {application.project} does not allow {what}"
        help = f"add it to destinations in {project.file.name}"
        place = place_of(application.node, "spec.destination")
        yield PROJECT_FORBIDS.at(place, message, help)


PROJECT_RESOURCES = Rule(
    "project-resources",
    "error",
    "The AppProject does not allow an object's kind or namespace.",
    """No cluster-scoped kind is allowed by default. That includes the Namespace of
    `CreateNamespace=true`, unless the repo makes it otherwise. Add to
    `clusterResourceWhitelist` or `destinations`. It is off where the repo sets
    `globalProjects`.""",
)


class _Permissions:
    def __init__(self, scan: ArgoScan, contents: ApplicationContents) -> None:
        self._scan, self._parts = scan, contents.parts
        self._projects, self._servers = scan.known_projects(), _known_servers(scan)
        self._permits, self._namespaces = cache(_permits), cache(_own_namespaces)

    def check(self) -> Iterator[Finding]:
        seen: set[tuple[ObjectSource, Node]] = set()
        for application in self._scan.with_sketches:
            project = self._projects.get(application.project)
            if not project or application.kustomized_by:
                continue
            yield from self._creation(application, project)
            for part in self._parts.get(application, ()):
                if (part, project) not in seen:
                    seen.add((part, project))
                    yield from self._kinds(part, project)
                yield from self._elsewhere(part, application, project)

    def _kinds(self, part: ObjectSource, project: Node) -> Iterator[Finding]:
        for each in part.objects:
            scope = is_namespaced(each.group, each.kind)
            scopes = (True, False) if scope is None else (scope,)
            if not any(self._permits(project, each.group, each.kind, each.name, x) for x in scopes):
                name = text_at(project, "metadata.name")
                message = f"the project {name} does not allow the {each}, so the sync fails"
                lists = "clusterResource" if scope is False else "namespaceResource"
                help = f"allow its kind by {lists}Whitelist and Blacklist in {project.file.name}"
                yield PROJECT_RESOURCES.at(place_of(each.node, "kind"), message, help)

    def _elsewhere(
        self, part: ObjectSource, application: Application, project: Node
    ) -> Iterator[Finding]:
        own = application.destination.namespace
        for namespace, each in self._namespaces(part).items():
            if namespace == own or _allows(project, application, namespace, self._servers):
                continue
            # A cluster that is forbidden altogether is reported for the Application.
            if _allows(project, application, "", self._servers):
                message = f"the project {application.project} does not allow the namespace"
                message += f" {namespace} of the {each}, so the sync fails"
                help = f"add it to destinations in {project.file.name}"
                place = place_of(each.node, "metadata.namespace")
                yield PROJECT_RESOURCES.at(place, message, help)

    def _creation(self, application: Application, project: Node) -> Iterator[Finding]:
        namespace = application.destination.namespace
        if not namespace or self._may_create(application):
            return
        options = list_at(application.node, "spec.syncPolicy.syncOptions")
        for option in (each for each in options if each.text == _CREATE):
            is_managed = at(application.node, "spec.syncPolicy.managedNamespaceMetadata")
            if is_managed or namespace not in self._made_otherwise:
                message = f"the project {application.project} does not allow a Namespace, so the"
                message += f" sync fails when it has to make or change {namespace}"
                help = f"list Namespace in clusterResourceWhitelist in {project.file.name}"
                yield PROJECT_RESOURCES.at(option.place, message, f"{help}, or drop this")

    def _may_create(self, application: Application) -> bool:
        project, name = self._projects.get(application.project), application.destination.namespace
        return not project or self._permits(project, "", "Namespace", name, False)

    @cached_property
    def _made_otherwise(self) -> set[str]:
        reader = self._scan.reader
        written = reader.builds.written(reader.mentioning(b"kind: Namespace"))
        names = {text_at(x, "metadata.name") for x in written if text_at(x, "kind") == "Namespace"}
        makers = (each for each in self._scan.applications if _CREATE in each.sync_options)
        names.update(each.destination.namespace for each in makers if self._may_create(each))
        return names.union(_ALWAYS_THERE)


def _own_namespaces(part: ObjectSource) -> dict[str, ParsedObject]:
    """The first object of each namespace that is named."""
    named = (x for x in reversed(part.objects) if x.namespace and is_namespaced(x.group, x.kind))
    return {each.namespace: each for each in named}


def _permits(project: Node, group: str, kind: str, name: str, namespaced: bool) -> bool:
    def lists(key: str) -> bool:
        entries = (texts_at(each, "group", "kind", "name") for each in list_at(project, key))
        return any(
            globs.crossing(groups, group)
            and globs.crossing(kinds, kind)
            and (namespaced or "{{" in name or globs.crossing(names or "*", name))
            for groups, kinds, names in entries
        )

    scope = "spec.namespaceResource" if namespaced else "spec.clusterResource"
    is_open = namespaced and not list_at(project, f"{scope}Whitelist")
    return (is_open or lists(f"{scope}Whitelist")) and not lists(f"{scope}Blacklist")
