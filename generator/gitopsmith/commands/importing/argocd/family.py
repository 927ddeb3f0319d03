"""Who deploys whom: parents are the roots and apps of apps, and the other Applications leaves."""

from collections.abc import Iterable

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, ArgoScan
from gitopsmith.problems.problem import Problems, error, suggest
from gitopsmith.resolve.folders import RepoFolders

AppOrSet = Application | ApplicationSet


def is_parent(application: Application) -> bool:
    return application.contents is not None or bool(application.unbuilt)


def applications_among(members: Iterable[AppOrSet]) -> list[Application]:
    return [member for member in members if isinstance(member, Application)]


class Family:
    """A scan's Applications and sets: all, or those below the one that `--gitrepo` names."""

    def __init__(self, scan: ArgoScan) -> None:
        self.scan = scan
        self.folders = RepoFolders(scan.reader.source, Problems())
        self._makers = _makers_in(scan)
        self.members: list[AppOrSet] = [*scan.sets, *scan.applications]
        if root := scan.reader.root.name:
            roots = dict.fromkeys(parent.name for parent in filter(is_parent, scan.applications))
            if root not in roots:
                help = suggest(root, roots) or "leave out --gitrepo"
                raise error(f"no Application {root} deploys others from this repo", help=help)
            lines = {member: [member, *self.ancestors([member])] for member in self.members}
            self.members = [last for last in lines if any(up.name == root for up in lines[last])]
        self.leaves = [app for app in applications_among(self.members) if not is_parent(app)]

    def distinct_leaves(self) -> list[Application]:
        """The leaves, with equal copies of an Application counted once."""
        return list({(leaf.name, repr(leaf.manifest)): leaf for leaf in self.leaves}.values())

    def makers(self, member: AppOrSet) -> list[AppOrSet]:
        """The set or the parents that make a member directly."""
        return [maker for maker in self._makers.get(member, ()) if maker is not member]

    def set_of(self, application: Application) -> ApplicationSet | None:
        sets = (maker for maker in self.makers(application) if isinstance(maker, ApplicationSet))
        return next(sets, None)

    def ancestors(self, members: Iterable[AppOrSet]) -> list[AppOrSet]:
        """The sets and parents that the members come from, each after those that it comes from."""
        seen: set[AppOrSet] = set()
        ordered: list[AppOrSet] = []

        def visit(member: AppOrSet) -> None:
            for maker in self.makers(member):
                if maker not in seen:
                    seen.add(maker)
                    visit(maker)
                    ordered.append(maker)

        for member in members:
            visit(member)
        return ordered

    def parents(self, members: Iterable[AppOrSet]) -> list[Application]:
        return applications_among(self.ancestors(members))

    def home_of(self, member: AppOrSet) -> str:
        """The namespace that a member is in, or nothing if that is up to whoever applies it."""
        written = text_at(member.node, "metadata.namespace")
        if not (makers := self.makers(member)):
            return written
        if isinstance(makers[0], Application):
            return written or makers[0].destination.namespace
        return self.home_of(makers[0])


def _makers_in(scan: ArgoScan) -> dict[AppOrSet, list[AppOrSet]]:
    makers: dict[AppOrSet, list[AppOrSet]] = {
        made: [app_set] for app_set in scan.sets for made in app_set.applications
    }
    written: list[AppOrSet] = [*scan.sets, *(app for app in scan.applications if not app.set_name)]
    by_node = {member.node: member for member in written}
    for parent in scan.applications:
        for child in filter(None, map(by_node.get, parent.contents or ())):
            makers.setdefault(child, []).append(parent)
    return makers
