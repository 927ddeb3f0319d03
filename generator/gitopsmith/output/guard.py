"""Find what a run would delete from the clusters, and that nobody has accepted yet."""

from __future__ import annotations

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.engines.installed import Installed, objects_in, releases_in
from gitopsmith.engines.tree import COPY, PROJECT, EntryPoint, Tree
from gitopsmith.output import installations, losses, migrate
from gitopsmith.output.lock import LOCK, Blocks, blocks_of, digest
from gitopsmith.output.losses import NOWHERE, Handover, Loss
from gitopsmith.output.narrowing import narrowed
from gitopsmith.output.other_folders import DroppedFolder
from gitopsmith.output.past import Past
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, error
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.inputs import build_products
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.programs import cache_folder
from gitopsmith.system.source import Memory, Source

_BY_HAND = "Where objects cannot be compared, see for yourself that none with data goes"
_COMMITS_SEARCHED = 30
_COPIES_KEPT = 50


@dataclass
class GuardResult:
    """What the guard says of a run. --allow-removal gets past `refusals`, never past `errors`."""

    losses: list[Loss]  # those that are still to be accepted
    all_keys: set[str]  # of those too that were accepted before
    errors: list[Problem]
    steps_before_push: list[str] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    steps_for_dropped: list[str] = field(default_factory=list)  # folders, once that is accepted

    @classmethod
    def of_all(cls, verdicts: list[GuardResult]) -> GuardResult:
        """The verdicts on several folders as one."""
        whole = cls([], set(), [])
        for verdict in verdicts:
            whole.losses += verdict.losses
            whole.all_keys |= verdict.all_keys
            whole.errors += verdict.errors
            whole.steps_before_push += verdict.steps_before_push
            whole.refusals += verdict.refusals
            whole.warnings += verdict.warnings
            whole.steps_for_dropped += verdict.steps_for_dropped
        return whole

    @property
    def moves_folder(self) -> bool:
        return bool(self.steps_before_push)

    @property
    def removals(self) -> list[str]:
        return losses.describe(self.losses)


class _EarlierEstate(NamedTuple):
    estate: Estate
    is_exact: bool  # whether it gives the very files that are deployed


def judge(past: Past, estate: Estate, tree: Tree, blocks: Blocks) -> GuardResult:
    """What an estate's tree, whose lock has these blocks, deletes of all that is deployed."""
    handovers = losses.find_handovers(past.installed.lock.ranks, tree)
    data = _DataGuard(past, estate, tree)
    data.judge(blocks, handovers)
    before = data.before
    if data.settled:
        before = [old for old in before if old not in data.settled]
    every_loss = [
        *losses.removed(before, tree.installed, is_pushed=past.deployed is not None),
        *losses.lost_services(handovers, before, tree),
        *data.losses,
    ]
    every_loss = installations.with_moved_entries(every_loss, estate.spec.project, past.others.spec)
    unaccepted = [loss for loss in every_loss if loss.key not in (past.accepted or ())]
    verdict = GuardResult(unaccepted, {loss.key for loss in every_loss}, list(data.errors))
    if unaccepted:
        verdict.refusals.append(losses.refusal(unaccepted))
        verdict.warnings = _engine_warnings(before, tree.installed, unaccepted)
    if entry_points := _unaccepted_moves(past, tree):
        verdict.steps_before_push = losses.steps_before_push(entry_points, past.left_behind)
        verdict.refusals.append(losses.move_refusal(tree, entry_points, past.left_behind))
    return verdict


def judge_dropped(past: Past, dropped: DroppedFolder) -> GuardResult:
    """What goes with a dropped folder. `past` is that of the folder that keeps the consent."""
    every_loss = installations.losses_of(dropped)
    unaccepted = [loss for loss in every_loss if loss.key not in (past.accepted or ())]
    verdict = GuardResult(unaccepted, {loss.key for loss in every_loss}, [])
    if unaccepted:
        verdict.refusals.append(installations.refusal(dropped, unaccepted, past.others.spec))
        verdict.warnings = _engine_warnings(dropped.snapshot.lock.installed, [], unaccepted)
        verdict.steps_for_dropped = list(installations.steps_left(dropped))
    elif dropped.leftovers:
        message = f"{dropped.name}/ is no longer generated, and its engine still deploys it"
        verdict.warnings.append(
            Problem(message, None, next(installations.steps_left(dropped)), "warning")
        )
    return verdict


def _engine_warnings(
    before: list[Installed], after: list[Installed], asked: list[Loss]
) -> list[Problem]:
    """What the engines have to add about the services whose losses a user is asked to accept."""
    services = {loss.service for loss in asked}
    concerned = [old for old in releases_in(before) if old.service in services]
    warnings = []
    for engine in engines.every().values():
        warnings += engine.removal_warnings(concerned, releases_in(after))
    return warnings


def _unaccepted_moves(past: Past, tree: Tree) -> list[EntryPoint]:
    """The entry points whose folder moves. A run that writes `bootstrap/` accepts the move."""
    is_unedited = past.local.lock.vouches_for
    written = {path: text for path, text in past.local.bootstrap.items() if is_unedited(path, text)}
    if past.installed is past.local:
        return [] if past.repo.top else losses.moved_roots(written, tree)
    applied = past.installed.bootstrap
    unasked = losses.moved_roots(applied | written, tree)
    return [root for root in losses.moved_roots(applied, tree) if root in unasked]


class _DataGuard:
    """The data that a change deletes, by a comparison of the objects of each service it reaches.

    The lock tells which those are. So a run that reaches none needs no earlier spec, and no Helm.
    """

    def __init__(self, past: Past, estate: Estate, tree: Tree) -> None:
        self._past = past
        self._estate = estate
        self._tree = tree
        self.before = past.installed.lock.installed
        self._gone = losses.leaving(self.before, tree.installed)
        self.losses: list[Loss] = []
        self.errors = Problems()
        self.settled: set[Installed] = set()  # the objects of `before` that need no further look

    def judge(self, blocks: Blocks, handovers: list[Handover]) -> None:
        """Fill in `losses`, `errors` and `settled`."""
        changed = self._changed_services(blocks)
        if recreating := changed & self._tree.recreating:
            from gitopsmith.output.data_loss import recreation_errors

            self.errors = recreation_errors(self._estate, recreating)
        if varying := self._tree.varying & (changed | self._namespaces_by_label()):
            self._compare_variants(varying, blocks)

        deployed = self._past.installed
        leaving_objects = objects_in([*self._gone, *narrowed(self.before, self._tree.installed)])
        namespaces = (old for old in leaving_objects if old.name.startswith("Namespace/"))
        must_compare = (changed & deployed.lock.rendered) | {old.service for old in namespaces}
        reached = must_compare | {old.service for old in leaving_objects}
        if deployed.has_earlier_format:  # such a lock does not say which charts can hold data
            reached |= {old.service for old in releases_in(self.before)}
            self.settled.update(migrate.no_longer_listed(leaving_objects, self._estate))

        unknown = self._compare(reached, handovers) if reached else {}
        for service in sorted(must_compare & unknown.keys()):
            reason = f"its objects cannot be compared, since {unknown[service]}"
            self._add_uncompared(service, reason, blocks)

    def _namespaces_by_label(self) -> set[str]:
        """The services with a Namespace that only some labels get. Any service may move into it."""
        installed = objects_in(self._tree.installed) if self._tree.varying else ()
        by_label = (new for new in installed if new.labels.requirements)
        return {new.service for new in by_label if new.name.startswith("Namespace/")}

    def _compare_variants(self, services: set[str], blocks: Blocks) -> None:
        """Add the errors for data that a cluster would lose by a new label."""
        from gitopsmith.output.relabelled import compare_variants

        comparison = compare_variants(self._estate, services)
        self.errors.absorb(GitopsmithError(*comparison.errors))
        for service, cause in comparison.unknown.items():
            reason = f"a new label changes it, and its variants cannot be compared, since {cause}"
            self._add_uncompared(service, reason, blocks)

    def _add_uncompared(self, service: str, reason: str, blocks: Blocks) -> None:
        """Add a loss that nobody can rule out. Consent covers only this state of the files."""
        key = f"uncompared {service} {digest(blocks.get(service, '').encode())}"
        what = f"perhaps data of {service}"
        self.losses.append(Loss(key, service, NOWHERE, what, reason, _BY_HAND))

    def _changed_services(self, new: Blocks) -> set[str]:
        """The services whose generated files differ from the deployed ones."""
        old = self._past.installed.blocks
        changed = {owner for owner in old.keys() | new.keys() if old.get(owner) != new.get(owner)}
        if any(owner.startswith(COPY) for owner in changed):  # any service may use that chart
            return self._past.installed.lock.rendered | self._tree.recreating | self._tree.varying
        return changed

    def _compare(self, reached: set[str], handovers: list[Handover]) -> dict[str, str]:
        """Add what the `reached` services lose. Gives those that cannot be compared, with why."""
        from gitopsmith.output.data_loss import compare

        releases = releases_in(self._gone)
        # A protected service that goes leaves its workloads, and they need their namespace.
        needed = reached | {old.service for old in releases if old.protected}
        try:
            earlier = _earlier_estate(self._past, self._estate.spec, needed)
        except GitopsmithError as failure:
            first = next(problem for problem in failure.problems if problem.severity == "error")
            return dict.fromkeys(reached, first.message)

        uninstalled = set(map(losses.key_of, releases))
        comparison = compare(earlier.estate, self._estate, reached, uninstalled, handovers)
        self.errors.absorb(GitopsmithError(*comparison.errors))
        listed = set(objects_in(self.before)) - self.settled
        if earlier.is_exact:
            compared = reached - comparison.unknown.keys()
            self.settled.update(old for old in listed if old.service in compared)
            self.losses += comparison.losses
        else:  # the lock knows better what it lists
            listed_keys = set(map(losses.key_of, listed))
            self.losses += (loss for loss in comparison.losses if loss.key not in listed_keys)
        return comparison.unknown


def _earlier_estate(past: Past, spec: Spec, services: Collection[str]) -> _EarlierEstate:
    """The estate that gave the deployed files, with at least these services. Raises if none did.

    Nearly always its spec is in the commit that last changed the folder; with `-o`, in another
    repo's history. Outside git, or with a build product, no commit has it: see `keep_copy`.
    """
    installed = past.installed
    likeliest = None
    failure = error("no commit has the spec from which the deployed files were generated")
    for source in _candidates(past, spec):
        try:
            whole = past.resolve(source, installed.spec_name or spec.file_name, services)
            estate = _part_installed(whole, past)
        except GitopsmithError as refused:
            failure = refused
            continue
        if installed.has_earlier_format:  # this release cannot write those files again
            return _EarlierEstate(estate, is_exact=False)
        if _gives_installed_files(estate, services, past):
            return _EarlierEstate(estate, is_exact=True)
        likeliest = likeliest or estate
    if likeliest and _is_committed_beside(past, spec):
        return _EarlierEstate(likeliest, is_exact=False)  # a merge may have changed the bytes
    raise failure


def _part_installed(estate: Estate, past: Past) -> Estate:
    """The installation of an earlier estate that had the installed folder."""
    parts = list(estate.installations.values())
    for part in parts:
        path = part.spec.project.path
        if len(parts) == 1 or past.installed.folder in (path, past.repo.from_top + path):
            return part
    raise error(f"the earlier spec has no installation in {past.installed.folder}")


def keep_copy(past: Past, spec: Spec, lock: bytes) -> None:
    """Copy what a run has read to the user's cache, unless a commit is going to hold it."""
    if past.deployed and _is_committed_beside(past, spec) and not build_products(spec.project.node):
        return
    files = {path: b64encode(content).decode() for path, content in spec.source.files_read.items()}
    copy = _path_of_copy(lock)
    with suppress(OSError):  # without the copy, a later run asks and does not guess
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy.write_text(json.dumps(files))
        newest_first = sorted(copy.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
        for path in newest_first[_COPIES_KEPT:]:
            path.unlink()


def _candidates(past: Past, spec: Spec) -> Iterator[Source]:
    """The sources that may have generated the installed folder, the likeliest first."""
    from gitopsmith.system.revision import at_revision

    with suppress(OSError, ValueError):
        files = json.loads(
            _path_of_copy(past.installed.lock_files.get(LOCK, "").encode()).read_text()
        )
        contents = {path: b64decode(content) for path, content in files.items()}
        yield Memory(contents, checkout=spec.source.checkout)
    folder = spec.source.checkout
    if folder and git.top_of(folder):
        for commit in _likely_commits(past, spec, folder):
            with at_revision(folder, commit) as source:
                yield source


def _likely_commits(past: Past, spec: Spec, folder: Path) -> list[str]:
    if past.commit and past.deployed and _is_committed_beside(past, spec):
        generated = f":(top,literal){past.deployed.folder}"
        last_change = git.ask(folder, "rev-list", "--max-count=1", past.commit, "--", generated)
        return list(dict.fromkeys([*last_change.split(), past.commit]))
    search = "rev-list", "--ignore-missing", f"--max-count={_COMMITS_SEARCHED}", "HEAD"
    return git.ask(folder, *search, "--", ".").split()


def _is_committed_beside(past: Past, spec: Spec) -> bool:
    """Whether the spec and the generated folder are in one git repo."""
    folder = spec.source.checkout
    return bool(folder and past.repo.top and folder.resolve().is_relative_to(past.repo.top))


def _path_of_copy(lock: bytes) -> Path:
    return cache_folder() / "specs" / hashlib.sha256(lock).hexdigest()


def _gives_installed_files(estate: Estate, services: Collection[str], past: Past) -> bool:
    """Whether the estate gives these services the very files that the installed lock lists."""
    installed = past.installed
    tree = engines.build(estate, Problems(), installed.naming_choices, past.repo.prefix)
    blocks = blocks_of(tree)
    if any(blocks.get(service) != installed.blocks.get(service) for service in services):
        return False
    # A copy of a chart has a block of its own, which it may share with a service that is left out.
    whole_files = tree.files.keys() - tree.in_sections
    paths = (path for path in whole_files if tree.owners[path] != PROJECT)
    return all(installed.lock.vouches_for(path, tree.files[path]) for path in paths)
