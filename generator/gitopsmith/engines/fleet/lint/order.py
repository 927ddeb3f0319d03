"""Bundles that wait for ever."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache

from gitopsmith.engines.fleet.lint.reach import BundleReach
from gitopsmith.engines.fleet.scan.deployments import bundle_name
from gitopsmith.engines.fleet.scan.model import BundleDependency, BundleFolder, ScannedBundle
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import nearest, some
from gitopsmith.problems.rule import Finding, Rule


def check(reach: BundleReach) -> Iterator[Finding]:
    graph = _Graph(reach)
    if len(reach.bundles) == len(reach.scan.bundles):  # one that is unreadable may be any match
        yield from graph.missing()
    yield from graph.cycles()


MISSING_DEPENDENCY = Rule(
    "missing-dependency", "error", "A `dependsOn` matches no bundle, at all or on some cluster."
)
DEPENDENCY_CYCLE = Rule("dependency-cycle", "error", "Bundles wait for each other.")

_Matches = tuple[ScannedBundle, ...]


class _Graph:
    """Each bundle's dependencies, with the bundles that match them."""

    def __init__(self, reach: BundleReach) -> None:
        self._scan = reach.scan
        self._bundles = [bundle for bundle in reach.bundles if not bundle.skipped]
        self._clusters = reach.on_clusters
        matching = cache(self._matching)
        self._edges = {
            bundle: [
                (needed, matching(bundle.gitrepo.workspace, needed.name, needed.selector))
                for needed in bundle.folder.depends_on
            ]
            for bundle in self._bundles
        }

    def _matching(self, workspace: str, name: str, selector: Selector | None) -> _Matches:
        peers = [peer for peer in self._bundles if peer.gitrepo.workspace == workspace]
        if name:
            known = [peer for peer in peers if peer.name_is_known and peer.name == name]
            guessed = [peer for peer in peers if not peer.name_is_known and _may_be(peer, name)]
            peers = known or sorted(guessed, key=lambda peer: len(peer.path))[-1:]
        return tuple(peer for peer in peers if not selector or selector.matches(peer.labels))

    def missing(self) -> Iterator[Finding]:
        absent: dict[BundleDependency, list[str]] = defaultdict(list)
        reached = cache(self._clusters_of)
        for bundle, edges in self._edges.items():
            for dependency, matches in edges:
                if self._may_be_elsewhere(bundle, dependency):
                    continue
                if not matches:
                    yield self._unmatched(dependency)
                elif (wanted := self._clusters(bundle)) and (given := reached(matches)) is not None:
                    absent[dependency] += (name for name in wanted if name not in given)
                else:
                    absent[dependency] += _switched_off(bundle, matches)
        for dependency, clusters in absent.items():
            if where := some(dict.fromkeys(clusters)):
                message = f"{dependency} is not deployed on {where}, so this waits for ever"
                help = "deploy both there, or neither"
                yield MISSING_DEPENDENCY.at(dependency.node.place, message, help)

    def _clusters_of(self, bundles: _Matches) -> set[str] | None:
        """The clusters that get any of the bundles, if those are known."""
        by_bundle = list(map(self._clusters, bundles))
        return None if None in by_bundle else set().union(*filter(None, by_bundle))

    def _unmatched(self, dependency: BundleDependency) -> Finding:
        message = f"no bundle here matches {dependency}, so this waits for ever"
        names = [bundle.name for bundle in self._bundles if bundle.name_is_known]
        help = "correct it, or switch this finding off if another repo has that bundle"
        if dependency.name and (match := nearest(dependency.name, names)):
            help = f"did you mean {match}? It takes a bundle's full name"
        elif dependency.name:
            help = f"a bundle is named GITREPO-PATH unless it sets name; {help}"
        return MISSING_DEPENDENCY.at(dependency.node.place, message, help)

    def _may_be_elsewhere(self, bundle: ScannedBundle, dependency: BundleDependency) -> bool:
        selector = dependency.selector or Selector()
        for helm_op in self._scan.helm_ops:
            if dependency.name in ("", helm_op.name) and selector.matches(helm_op.labels):
                return True
        if not bundle.gitrepo.name and self._needs_gitrepo_name(dependency):
            return True
        return any(
            bundle.gitrepo.workspace in ("", other.workspace)
            and (not dependency.name or dependency.name.startswith(other.name))
            for other in self._scan.foreign
        )

    def _needs_gitrepo_name(self, dependency: BundleDependency) -> bool:
        """Whether only the name of the GitRepo could tell what a dependency matches."""
        requirements = dependency.selector.requirements if dependency.selector else ()
        if any("cattle.io/" in requirement.key for requirement in requirements):
            return True
        unnamed_root = any(peer.path == "." and not peer.name_is_known for peer in self._bundles)
        return bool(dependency.name) and unnamed_root

    def cycles(self) -> Iterator[Finding]:
        waits = {bundle: list(self._waits(bundle)) for bundle in self._bundles}
        reported: set[BundleFolder] = set()
        for start in self._bundles:
            trails = deque((first, [start, other]) for first, other in waits[start])
            seen = set()
            while trails and start.folder not in reported:
                first, trail = trails.popleft()
                if trail[-1] is start:
                    reported.update(bundle.folder for bundle in trail)
                    path = " -> ".join(bundle.folder.path for bundle in trail)
                    message = f"these bundles wait for ever: {path}"
                    yield DEPENDENCY_CYCLE.at(first.node.place, message, "remove one dependency")
                elif trail[-1] not in seen:
                    seen.add(trail[-1])
                    trails += [(first, [*trail, other]) for _, other in waits[trail[-1]]]

    def _waits(self, bundle: ScannedBundle) -> Iterator[tuple[BundleDependency, ScannedBundle]]:
        """The bundles that one waits for and that wait in turn. No other can be in a cycle."""
        for dependency, matches in self._edges[bundle]:
            siblings = [match for match in matches if match.gitrepo is bundle.gitrepo]
            for other in filter(self._edges.get, siblings or matches):
                here, there = map(self._clusters, (bundle, other))
                if here is None or there is None or here.keys() & there.keys():
                    yield dependency, other


def _may_be(bundle: ScannedBundle, name: str) -> bool:
    """Whether some name for its GitRepo would give the bundle this name."""
    prefixes = (name[:end] for end, char in enumerate(name) if char == "-")
    return any(bundle_name(prefix, bundle.path) == name for prefix in prefixes)


def _switched_off(bundle: ScannedBundle, matches: _Matches) -> Iterator[str]:
    """Where the only match is switched off, though the bundle, with the same targets, never is."""
    match, *others = matches
    if bundle.folder.deploys_everywhere and not others and match.targets == bundle.targets:
        for custom in match.folder.customizations:
            if not custom.deploys and any(wide.covers(custom.target) for wide in bundle.targets):
                yield f"the clusters of its customization {custom.name}"
