"""Find what a run would uninstall that nobody has allowed yet."""

from __future__ import annotations

from dataclasses import dataclass, field

from gitopsmith.engines.tree import OBJECT, Installed, Reader, Tree
from gitopsmith.errors import Problem
from gitopsmith.output import moves, removals
from gitopsmith.output.lock import LOCK, ranks_of
from gitopsmith.output.past import Past
from gitopsmith.output.takeovers import takeovers


@dataclass
class Verdict:
    """`refusals` are what only --allow-removal gets past."""

    removals: list[str] = field(default_factory=list)
    steps_before_push: list[str] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def judge(past: Past, tree: Tree, has_forgotten: bool) -> Verdict:
    """`has_forgotten` says that the folder has files of ours which its lock does not know."""
    verdict = Verdict()
    if not has_forgotten and _has_lock(past) and _only_adds(past, tree):
        return verdict  # as most runs do, and without reading git
    installed = _installed(past, has_forgotten)
    is_committed = bool(past.repo.top and past.earlier)
    verdict.removals = removals.removed(installed, tree.installed, is_committed)
    verdict.warnings = removals.kept_on_fleet(installed, tree.installed)
    ranked = past.earlier[0] if past.earlier and not _has_lock(past) else past.local
    for each in takeovers(installed, ranked.lock.ranks, tree):
        if each.is_sure:
            verdict.removals.append(each.removal())
        else:
            verdict.warnings.append(each.warning())
    if verdict.removals:
        verdict.refusals.append(removals.refusal(verdict.removals))
    if readers := _moved(past, tree):
        verdict.steps_before_push = moves.steps_before_push(readers, past.left_behind)
        verdict.refusals.append(moves.refusal(tree, verdict.steps_before_push, readers))
    return verdict


def _has_lock(past: Past) -> bool:
    """Both its main file, and pieces that list services."""
    installed = past.local.lock.installed
    return LOCK in past.local.pieces and any(each.service != "-" for each in installed)


def _only_adds(past: Past, tree: Tree) -> bool:
    lock, written = past.local.lock, _written_bootstrap(past)
    return (
        set(lock.installed) <= set(tree.installed)
        and lock.ranks == ranks_of(tree)
        and all(written.get(path) == tree.files[path] for path in tree.readers)
    )


def _installed(past: Past, has_forgotten: bool) -> list[Installed]:
    """What the last commit installs, less what a run has been allowed to remove since."""
    local = past.local.lock.installed
    if not past.earlier:
        return local
    committed = [each for snapshot in past.earlier for each in snapshot.lock.installed]
    if 1 in past.earlier[0].lock.versions:  # which does not list objects
        committed += [each for each in local if each.engine == OBJECT]
    if not _has_lock(past):
        return committed
    listed, services = {each.identity for each in local}, {each.service for each in local}
    return [
        each
        for each in committed
        if each.identity in listed or (has_forgotten and each.service not in services)
    ]


def _moved(past: Past, tree: Tree) -> list[Reader]:
    """A move has been allowed if a run has written it into `bootstrap/`."""
    written = _written_bootstrap(past)
    if not past.earlier:
        return [] if past.repo.top else moves.moved(written, tree)
    applied = past.earlier[0].bootstrap
    unasked = moves.moved(applied | written, tree)
    return [each for each in moves.moved(applied, tree) if each in unasked]


def _written_bootstrap(past: Past) -> dict[str, bytes]:
    """Its files in the folder, but for those that were edited by hand."""
    files, lock = past.local.bootstrap, past.local.lock
    return {path: content for path, content in files.items() if lock.vouches_for(path, content)}
