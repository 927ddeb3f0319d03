"""`rollback`: give a service the versions that it ran before its last release."""

from collections.abc import Iterator

from gitopsmith.analysis.compare.estates import Comparer
from gitopsmith.analysis.compare.sides import blamed_on
from gitopsmith.analysis.compare.text import lines_of
from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.commands.edit.allowances import Allowances
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.history import History, Progress
from gitopsmith.commands.edit.release import VersionMove
from gitopsmith.commands.edit.value_edit import deployed, service_named
from gitopsmith.commands.edit.versions import ReleaseOrigin, distinct
from gitopsmith.commands.edit.way_back import commit_before_release
from gitopsmith.problems.problem import GitopsmithError, error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import layer_name
from gitopsmith.system import git
from gitopsmith.system.revision import commit_of

_NAMES = [("service", "name"), ("cluster", "name")]  # a rename changes nothing that runs


def rollback(
    draft: Draft, name: str, on: str, revision: str | None, allow: Allowances, progress: Progress
) -> None:
    estate = draft.before
    if not on:
        raise error("--on is empty", help="name a stage, a group or a cluster")
    service, goal = service_named(estate.spec, name), layer_name(on)
    targets = deployed(estate, service, estate.spec.clusters_of(goal))
    if not targets:
        raise error(f"{name} is not deployed on {on}", service.place)
    history = History(draft, targets)
    if revision is None:
        commit = commit_before_release(draft, history, targets, progress)
    else:
        commit = commit_of(draft.source.root, revision)
    with blamed_on(revision or commit[:8]):
        past = history.estate_at(commit)
    earlier = history.earlier(past)
    if not earlier:
        raise error(f"{name} was not on {on} at {revision}")
    release = VersionMove(draft, goal, ReleaseOrigin(estate.spec, draft.warnings, commit))
    others = distinct(list(earlier.values()))  # a cluster that has joined since follows these
    release.add({target: [earlier[target]] if target in earlier else others for target in targets})
    after = release.carry_out()
    if release.leaves_something and not draft.files:
        message = f"nothing of {name} can be rolled back by itself"
        raise GitopsmithError(*draft.warnings, *error(message, help="use `git revert`").problems)
    release.refuse_leftovers(allow.partial)
    title = git.ask(draft.source.root, "log", "-1", "--format=%h (%s)", commit).strip()
    draft.summary = "\n".join(
        [f"These are the versions of {title}.", *_staying(past, after, earlier)]
    )


def _staying(
    past: Estate | None, after: Estate, earlier: dict[Deployment, Deployment]
) -> Iterator[str]:
    assert past
    comparer = Comparer(past, after)
    reach: dict[tuple[str, ...], dict[str, None]] = {}
    for target, source in earlier.items():
        result = after.clusters[target.cluster.name][target.service.name]
        for field in comparer.fields(source, result):
            is_only_pinned = field.key == ("chart", "ref") and not gaps(source, result)
            if not is_only_pinned and field.key not in _NAMES:
                reach.setdefault(lines_of(field), {})[target.cluster.name] = None
    by_clusters: dict[str, list[str]] = {}
    for lines, clusters in reach.items():
        by_clusters.setdefault(some(clusters), []).extend(lines)
    for where, changes in by_clusters.items():
        yield f"Other changes since then stay, on {where}:"
        yield from changes
