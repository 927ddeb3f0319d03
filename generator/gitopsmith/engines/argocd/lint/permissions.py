"""The kinds and namespaces of an Application's objects, held against its AppProject."""

from collections.abc import Iterator
from functools import cache, cached_property

from gitopsmith.base import globs
from gitopsmith.base.yaml.nodes import at, list_at, place_of, text_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.lint import rules
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.lint.contents import ApplicationContents, ObjectSource
from gitopsmith.engines.argocd.lint.kinds import is_namespaced
from gitopsmith.engines.argocd.lint.projects import allows, known_servers
from gitopsmith.engines.argocd.scan import Application, ArgoScan
from gitopsmith.kube.object import ParsedObject
from gitopsmith.problems.rule import Finding

_CREATE = "CreateNamespace=true"
_ALWAYS_THERE = ("default", "kube-system", "kube-public", "argocd")


def check(scan: ArgoScan, contents: ApplicationContents) -> Iterator[Finding]:
    found = list(filled_in(_Permissions(scan, contents).check()))
    # A global project lends its lists to the others.
    if found and not scan.reader.mentioning(b"globalProjects"):
        yield from found


class _Permissions:
    def __init__(self, scan: ArgoScan, contents: ApplicationContents) -> None:
        self._scan, self._parts = scan, contents.parts
        self._projects, self._servers = scan.known_projects(), known_servers(scan)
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
                mend = f"allow its kind by {lists}Whitelist and Blacklist in {project.file.name}"
                yield rules.PROJECT_RESOURCES.at(place_of(each.node, "kind"), message, mend)

    def _elsewhere(
        self, part: ObjectSource, application: Application, project: Node
    ) -> Iterator[Finding]:
        own = application.destination.namespace
        for namespace, each in self._namespaces(part).items():
            if namespace == own or allows(project, application, namespace, self._servers):
                continue
            # A cluster that is forbidden altogether is reported for the Application.
            if allows(project, application, "", self._servers):
                message = f"the project {application.project} does not allow the namespace"
                message += f" {namespace} of the {each}, so the sync fails"
                mend = f"add it to destinations in {project.file.name}"
                place = place_of(each.node, "metadata.namespace")
                yield rules.PROJECT_RESOURCES.at(place, message, mend)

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
                mend = f"list Namespace in clusterResourceWhitelist in {project.file.name}"
                yield rules.PROJECT_RESOURCES.at(option.place, message, f"{mend}, or drop this")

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
