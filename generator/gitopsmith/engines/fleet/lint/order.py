"""Bundles that wait for ever."""

from collections import deque
from collections.abc import Iterator
from functools import cache

from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import ScannedBundle
from gitopsmith.engines.fleet.scan.model import BundleDependency, BundleFolder
from gitopsmith.engines.fleet.scan.names import bundle_name
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import nearest, some
from gitopsmith.problems.rule import Finding, Rule


def check(reach: Reach) -> Iterator[Finding]:
    graph = _Graph(reach)
    if reach.is_complete:
        yield from graph.missing()
    yield from graph.cycles()


MISSING_DEPENDENCY = Rule(
    "missing-dependency", "error", "A `dependsOn` matches no bundle, at all or on some cluster."
)
DEPENDENCY_CYCLE = Rule("dependency-cycle", "error", "Bundles wait for each other.")


class _Graph:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._bundles = [each for each in reach.bundles if not each.skipped]
        self._clusters = reach.on_clusters
        self._matches = cache(self._find)
        self._edges = {
            bundle: [
                (each, self._matches(bundle.gitrepo.workspace, each.name, each.selector))
                for each in bundle.folder.depends_on
            ]
            for bundle in self._bundles
        }

    def _find(
        self, workspace: str, name: str, selector: Selector | None
    ) -> tuple[ScannedBundle, ...]:
        found = [each for each in self._bundles if each.gitrepo.workspace == workspace]
        if name:
            known = [each for each in found if each.name_is_known and each.name == name]
            guessed = [each for each in found if not each.name_is_known and _may_be(each, name)]
            found = known or sorted(guessed, key=lambda each: len(each.path))[-1:]
        return tuple(each for each in found if not selector or selector.matches(each.labels))

    def missing(self) -> Iterator[Finding]:
        absent: dict[BundleDependency, dict[str, None]] = {}
        covered = cache(self._covered)
        for bundle, edges in self._edges.items():
            for dependency, matches in edges:
                if self._may_be_elsewhere(bundle, dependency):
                    continue
                if not matches:
                    yield self._unmatched(dependency)
                elif (mine := self._clusters(bundle)) and (theirs := covered(matches)) is not None:
                    lacking = (name for name in mine if name not in theirs)
                    absent.setdefault(dependency, {}).update(dict.fromkeys(lacking))
                else:
                    absent.setdefault(dependency, {}).update(dict.fromkeys(_skips(bundle, matches)))
        for dependency, clusters in absent.items():
            if clusters:
                where = some(clusters)
                message = f"{dependency} is not deployed on {where}, so this waits for ever"
                help = "deploy both there, or neither"
                yield MISSING_DEPENDENCY.at(dependency.place, message, help)

    def _covered(self, bundles: tuple[ScannedBundle, ...]) -> set[str] | None:
        """The clusters that get any of the bundles, if those are known."""
        found = [self._clusters(each) for each in bundles]
        return None if None in found else {name for each in found for name in each or ()}

    def _unmatched(self, dependency: BundleDependency) -> Finding:
        message = f"no bundle here matches {dependency}, so this waits for ever"
        names = [each.name for each in self._bundles if each.name_is_known]
        help = "correct it, or switch this finding off if another repo has that bundle"
        if dependency.name and (match := nearest(dependency.name, names)):
            help = f"did you mean {match}? It takes a bundle's full name"
        elif dependency.name:
            help = f"a bundle is named GITREPO-PATH unless it sets name; {help}"
        return MISSING_DEPENDENCY.at(dependency.place, message, help)

    def _may_be_elsewhere(self, bundle: ScannedBundle, dependency: BundleDependency) -> bool:
        selector = dependency.selector or Selector()
        for each in self._reach.scan.helm_ops:
            if dependency.name in ("", each.name) and selector.matches(each.labels):
                return True
        if not bundle.gitrepo.name and self._needs_gitrepo_name(dependency):
            return True
        return any(
            bundle.gitrepo.workspace in ("", other.workspace)
            and (not dependency.name or dependency.name.startswith(other.name))
            for other in self._reach.scan.foreign
        )

    def _needs_gitrepo_name(self, dependency: BundleDependency) -> bool:
        """Whether only the name of the GitRepo could tell what a dependency matches."""
        requirements = dependency.selector.requirements if dependency.selector else ()
        if any("cattle.io/" in requirement.key for requirement in requirements):
            return True
        has_unnamed_root = any(x.path == "." and not x.name_is_known for x in self._bundles)
        return bool(dependency.name) and has_unnamed_root

    def cycles(self) -> Iterator[Finding]:
        waits = {bundle: list(self._waits(bundle)) for bundle in self._bundles}
        reported: set[BundleFolder] = set()
        for start in self._bundles:
            trails = deque((first, [start, other]) for first, other in waits[start])
            seen = set()
            while trails and start.folder not in reported:
                first, trail = trails.popleft()
                if trail[-1] is start:
                    reported.update(each.folder for each in trail)
                    path = " -> ".join(each.folder.path for each in trail)
                    message = f"these bundles wait for ever: {path}"
                    yield DEPENDENCY_CYCLE.at(first.place, message, "remove one dependency")
                elif trail[-1] not in seen:
                    seen.add(trail[-1])
                    trails += [(first, [*trail, other]) for _, other in waits[trail[-1]]]

    def _waits(self, bundle: ScannedBundle) -> Iterator[tuple[BundleDependency, ScannedBundle]]:
        """Only for bundles that wait in turn, since no other can be part of a cycle."""
        for dependency, matches in self._edges[bundle]:
            own = [each for each in matches if each.gitrepo is bundle.gitrepo]
            for other in (each for each in own or matches if self._edges[each]):
                mine, theirs = self._clusters(bundle), self._clusters(other)
                if mine is None or theirs is None or mine.keys() & theirs.keys():
                    yield dependency, other


def _may_be(bundle: ScannedBundle, name: str) -> bool:
    """Whether some name for its GitRepo would give the bundle this name."""
    prefixes = (name[:end] for end, char in enumerate(name) if char == "-")
    return any(bundle_name(prefix, bundle.path) == name for prefix in prefixes)


def _skips(bundle: ScannedBundle, matches: tuple[ScannedBundle, ...]) -> Iterator[str]:
    """Where the only match is switched off, though the bundle, with the same targets, never is."""
    everywhere = all(each.deploys for each in bundle.folder.customizations)
    if everywhere and len(matches) == 1 and matches[0].targets == bundle.targets:
        for each in matches[0].folder.customizations:
            if not each.deploys and any(target.covers(each.target) for target in bundle.targets):
                yield f"the clusters of its customization {each.name}"
