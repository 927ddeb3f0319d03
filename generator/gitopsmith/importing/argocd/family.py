"""Who deploys whom: parents are the roots and apps of apps, and the other Applications leaves."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress

from gitopsmith.engines.argocd.scan import Application, ApplicationSet, AppSource, Scan
from gitopsmith.engines.inventory import objects
from gitopsmith.engines.scanning.reader import MANIFEST_SUFFIXES
from gitopsmith.errors import GitopsmithError, Problems, error, suggest
from gitopsmith.resolve.folders import KUSTOMIZATIONS, RepoFolders
from gitopsmith.yaml.nodes import text_at
from gitopsmith.yaml.read import Node

Member = Application | ApplicationSet


class Family:
    """`members` are those below the Application `root`, or else all."""

    def __init__(self, scan: Scan, root: str | None) -> None:
        self.scan, self.folders = scan, RepoFolders(scan.reader.source, Problems())
        self._built: dict[str, list[str]] = {}
        self._above: dict[Member, list[Member]] = {}
        self._contents: dict[Member, list[Node]] = {}
        self.templated: list[Application] = []  # parents whose chart hides their children
        self._relate()
        self.members: list[Member] = [*scan.sets, *scan.applications]
        if root:
            roots = dict.fromkeys(each.name for each in scan.applications if self.is_parent(each))
            if root not in roots:
                help = suggest(root, roots) or "leave out --gitrepo"
                raise error(f"no Application {root} deploys others from this repo", help=help)
            lines = {each: [each, *self.ancestors([each])] for each in self.members}
            self.members = [x for x in lines if any(each.name == root for each in lines[x])]

    @property
    def leaves(self) -> list[Application]:
        applications = (each for each in self.members if isinstance(each, Application))
        return [each for each in applications if not self.is_parent(each)]

    def is_parent(self, application: Application) -> bool:
        return application in self._contents

    def contents(self, parent: Member) -> list[Node]:
        """All the objects that a parent deploys, as far as they can be read."""
        return self._contents.get(parent, [])

    def above(self, member: Member) -> list[Member]:
        return [each for each in self._above.get(member, ()) if each is not member]

    def set_of(self, application: Application) -> ApplicationSet | None:
        return next((x for x in self.above(application) if isinstance(x, ApplicationSet)), None)

    def ancestors(self, members: Iterable[Member]) -> list[Member]:
        """The sets and parents that these come from, each after those that it comes from."""
        seen: set[Member] = set()
        ordered: list[Member] = []

        def visit(member: Member) -> None:
            for each in self.above(member):
                if each not in seen:
                    seen.add(each)
                    visit(each)
                    ordered.append(each)

        for member in members:
            visit(member)
        return ordered

    def parents(self, members: Iterable[Member]) -> list[Application]:
        return [each for each in self.ancestors(members) if isinstance(each, Application)]

    def _relate(self) -> None:
        scan = self.scan
        written: list[Member] = [*scan.sets, *(x for x in scan.applications if not x.set_name)]
        by_file: dict[str, list[Member]] = {}
        for each in written:
            by_file.setdefault(each.node.file.name, []).append(each)
        for each_set in scan.sets:
            self._above |= {made: [each_set] for made in each_set.applications}
        for each in scan.applications:
            files = [scan.reader.real(path) for one in each.sources for path in self._files(one)]
            children = [child for path in files for child in by_file.get(path, ())]
            for child in children:
                self._above.setdefault(child, []).append(each)
            if any(map(self._templates_applications, each.sources)):
                self.templated.append(each)
            elif not children:
                continue
            documents = (node for path in files for node in scan.reader.parse(path).documents)
            self._contents[each] = [x for x in objects(documents) if text_at(x, "metadata.name")]

    def _files(self, source: AppSource) -> list[str]:
        if source.kind != "kustomize" or not source.local:
            return source.files
        if source.path not in self._built:
            self._built[source.path] = []
            with suppress(GitopsmithError):
                self._built[source.path] = [
                    path
                    for path in self.folders.kustomization(source.path, source.node.place).files
                    if path.endswith(MANIFEST_SUFFIXES)
                    and posixpath.basename(path) not in KUSTOMIZATIONS
                ]
        return self._built[source.path]

    def _templates_applications(self, source: AppSource) -> bool:
        if source.kind != "helm" or not source.local:
            return False
        folder = posixpath.normpath(f"{source.path or '.'}/templates") + "/"
        templates = (path for path in self.scan.unread if path.startswith(folder))
        return any(b"kind: Application" in self.scan.reader.content(path) for path in templates)
