"""Find what a run would uninstall that nobody has allowed yet."""

from dataclasses import dataclass, field

from gitopsmith import engines
from gitopsmith.engines.tree import OBJECT, Installed, Reader, Tree
from gitopsmith.errors import Problem
from gitopsmith.output import moves, removals
from gitopsmith.output.lock import LOCK, ranks_of
from gitopsmith.output.past import Past
from gitopsmith.output.takeovers import takeovers


@dataclass
class Verdict:
    """`refusals` are what only --allow-removal gets past."""

    leaving: list[Installed] = field(default_factory=list)  # also what was allowed before
    removals: list[str] = field(default_factory=list)
    steps_before_push: list[str] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def judge(past: Past, tree: Tree, is_empty: bool) -> Verdict:
    """`is_empty` says that the folder already is what the tree has."""
    if past.installs_as_committed() and (is_empty or _only_adds(past, tree)):
        return Verdict()  # as most runs do, and without reading a commit
    committed = _committed(past)
    staying = {each.identity for each in tree.installed}
    verdict = Verdict([each for each in committed if each.identity not in staying])
    installed = _less_allowed(past, committed) if verdict.leaving else committed
    is_committed = bool(past.repo.top and past.earlier)
    verdict.removals = removals.removed(installed, tree.installed, is_committed)
    for engine in engines.every().values():
        verdict.warnings += engine.removal_warnings(installed, tree.installed)
    ranked = past.local if LOCK in past.local.pieces or not past.earlier else past.earlier[0]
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


def _only_adds(past: Past, tree: Tree) -> bool:
    lock, written = past.local.lock, _written_bootstrap(past)
    return (
        any(each.service != "-" for each in lock.installed)
        and set(lock.installed) <= set(tree.installed)
        and lock.ranks == ranks_of(tree)
        and all(written.get(path) == tree.files[path] for path in tree.readers)
    )


def _committed(past: Past) -> list[Installed]:
    """Without a commit, the last run must stand in."""
    local = past.local.lock.installed
    if not past.earlier:
        return local
    committed = [each for snapshot in past.earlier for each in snapshot.lock.installed]
    if 1 in past.earlier[0].lock.versions:  # which does not list objects
        committed += [each for each in local if each.engine == OBJECT]
    return committed


def _less_allowed(past: Past, committed: list[Installed]) -> list[Installed]:
    """A removal that was undone since is asked about again."""
    if past.allowed is None:
        return committed
    listed, merged = past.local.identities, past.removed_by_merge()
    return [
        each
        for each in committed
        if each.identity not in merged and (each.identity in listed or each not in past.allowed)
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
