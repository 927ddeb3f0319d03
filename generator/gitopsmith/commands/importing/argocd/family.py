"""Who deploys whom: parents are the roots and apps of apps, and the other Applications leaves."""

from collections.abc import Iterable

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, ArgoScan
from gitopsmith.problems.problem import Problems, error, suggest
from gitopsmith.resolve.folders import RepoFolders

Member = Application | ApplicationSet


class Family:
    """`members` are those below the Application that `--gitrepo` names, or else all."""

    def __init__(self, scan: ArgoScan) -> None:
        self.scan, self.folders = scan, RepoFolders(scan.reader.source, Problems())
        self._above: dict[Member, list[Member]] = {}
        self._relate()
        self.members: list[Member] = [*scan.sets, *scan.applications]
        if root := scan.reader.root.name:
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

    def distinct_leaves(self) -> list[Application]:
        """Equal copies of an Application count once."""
        return list({(each.name, repr(each.manifest)): each for each in self.leaves}.values())

    def is_parent(self, application: Application) -> bool:
        return application.contents is not None or bool(application.unbuilt)

    def contents(self, parent: Member) -> list[Node]:
        """All the objects that a parent deploys, as far as they can be read."""
        found = parent.contents if isinstance(parent, Application) else None
        return [each for each in found or () if text_at(each, "metadata.name")]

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
        by_node = {each.node: each for each in written}
        for each_set in scan.sets:
            self._above |= {made: [each_set] for made in each_set.applications}
        for each in scan.applications:
            for child in filter(None, map(by_node.get, each.contents or ())):
                self._above.setdefault(child, []).append(each)
