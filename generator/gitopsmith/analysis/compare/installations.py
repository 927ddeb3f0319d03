"""Which installation of one spec lives on as which of another."""

from collections.abc import Callable
from typing import NamedTuple

from gitopsmith.engines.addresses import paired
from gitopsmith.spec.model import Cluster, Project, Spec


class InstallationPair(NamedTuple):
    """An installation in two specs. A side is None where it comes or goes."""

    old: Project | None
    new: Project | None

    @property
    def latest(self) -> Project:
        project = self.new or self.old
        assert project
        return project

    @property
    def name(self) -> str:
        """Its latest name. It is empty only if neither spec has `installations`."""
        return self.latest.installation or (self.old.installation if self.old else "")


def paired_installations(old: Spec, new: Spec) -> list[InstallationPair]:
    """Each installation with the one that it was, and then those that are gone.

    An engine knows an installation only by its folder, so that counts before the name.
    """

    def takes_all_entries(was: Project, now: Project) -> bool:
        kept = [pair for pair in paired(old, new) if all(pair)]
        moves = {(old.entries[a].project, new.entries[b].project) for a, b in kept}
        is_elsewhere = was.context and now.context and was.context != now.context
        return {to for start, to in moves if start is was} == {now} and not is_elsewhere

    signs: list[Callable[[Project, Project], bool]] = [
        lambda was, now: was.path == now.path,
        lambda was, now: was.installation == now.installation,
        takes_all_entries,
    ]
    gone = list(old.installations.values())
    earlier: dict[Project, Project] = {}
    for is_same in signs:
        for now in new.installations.values():
            candidates = (was for was in gone if now not in earlier and is_same(was, now))
            if was := next(candidates, None):
                earlier[now] = was
                gone.remove(was)
    pairs = [InstallationPair(earlier.get(now), now) for now in new.installations.values()]
    return pairs + [InstallationPair(was, None) for was in gone]


def has_moved(was: Cluster, now: Cluster, old: Spec, new: Spec) -> bool:
    """Whether another installation deploys to a cluster entry in the new spec."""
    if was.project.path == now.project.path:
        return False
    return (was.project, now.project) not in paired_installations(old, new)
