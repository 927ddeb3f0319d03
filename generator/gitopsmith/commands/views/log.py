"""`log`: the commits of the deployed branch that changed what some clusters get.

It walks from the newest commit back, and follows a service or a cluster through each rename.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.analysis.compare.differences import Diff, differs, possible_differences
from gitopsmith.analysis.compare.effects import STALE, compare
from gitopsmith.analysis.compare.focus import Focus
from gitopsmith.analysis.compare.revisions import SHORT_ID
from gitopsmith.analysis.compare.sides import DiffSide
from gitopsmith.analysis.tables import count
from gitopsmith.commands.views.log_commits import DeployedBranch
from gitopsmith.commands.views.log_entry import LogEntry
from gitopsmith.commands.views.log_states import SpecState, first_error
from gitopsmith.commands.views.log_subject import LogSubject
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, some
from gitopsmith.problems.secrecy.finder import hidden_message
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.load import load
from gitopsmith.spec.model import Spec
from gitopsmith.system.source import WorkTree

_SHALLOW = (
    "this clone is shallow, so what this commit and those before it changed is not known: "
    "run `git fetch --unshallow`"
)


class LogQuery(NamedTuple):
    service: str | None = None
    cluster: str | None = None
    installation: str | None = None
    since: str | None = None
    limit: int = 0  # of the commits to list; 0 for none


class Log:
    """The answer to one query. `notes` say what holds for the whole list."""

    def __init__(self, spec: Path, engine: str | None, query: LogQuery) -> None:
        self._path = spec
        self._engine = engine
        self._query = query
        self._today = _spec_on_disk(spec, engine)
        self._branch = DeployedBranch(spec.parent, self._today.project)
        self.commits_to_read = len(self._branch.commits)
        self._start = ""
        if query.since is not None:
            self.commits_to_read, self._start = self._branch.since(query.since)
        self.notes = self._notes_on_branch()
        self._subject = LogSubject(query.service, query.cluster, query.installation)
        self._states: dict[int, SpecState] = {}  # by the index of the commit
        self._in_full = lru_cache(maxsize=2)(self._resolve_in_full)

    def _notes_on_branch(self) -> list[str]:
        if self._branch.is_remote:
            return []
        wanted = self._today.project.branch
        return [f"this clone follows no remote {wanted}, so its own {self._branch.name} is read"]

    def entries(self, on_commit: Callable[[], None]) -> list[LogEntry]:
        """The commits to list, newest first. Raises if no spec has a name that was asked for."""
        entries: list[LogEntry] = []
        for index in range(self.commits_to_read):
            if self._query.limit and len(entries) == self._query.limit:
                unread = count(self.commits_to_read - index, "older commit")
                self.notes.append(f"stopped at the limit, before {unread}: --limit 0 reads all")
                break
            if entry := self._entry(index):
                entries.append(entry)
            self._states.pop(index - 1, None)
            on_commit()
        if not self.commits_to_read:
            self._state(0)  # it may know the names
        self._subject.check_names(self._today)
        return entries

    def summary(self, listed: int) -> str:
        service, cluster, installation, *_ = self._query
        clusters = cluster or (f"the clusters of {installation}" if installation else "")
        what = " on ".join(filter(None, [service, clusters])) or "what the clusters get"
        commits = count(listed, "commit") if listed else "No commit"
        since = f" since {self._start}" if self._start else ""
        return hidden_message(f"{commits} of {self._branch.name} changed {what}{since}.", None)

    def _state(self, index: int) -> SpecState:
        """The spec after a commit. That of the next newer commit serves, if its files are alike."""
        if index not in self._states:
            newer = self._states.get(index - 1)
            if newer is None or self._touches(index - 1, newer):
                commit = self._branch.commits[index].id
                newer = SpecState(self._path, commit, self._engine, self._subject.services)
                self._subject.meet(newer.estate)
            self._states[index] = newer
        return self._states[index]

    def _touches(self, index: int, state: SpecState) -> bool:
        """Whether a commit has changed a file that a state was made from."""
        files = self._branch.changed_files(index)
        return state.depends_on(
            file for file in files if not _lies_in(file.path, state.generated_folders)
        )

    def _entry(self, index: int) -> LogEntry | None:
        """The entry of a commit, or None if there is nothing to say about it."""
        commit = self._branch.commits[index]
        new = self._state(index)
        is_oldest = index + 1 == len(self._branch.commits)
        old = None if is_oldest else self._state(index + 1)
        diff = None
        if is_oldest and self._branch.is_cut:
            notes = [_SHALLOW]
        elif new.estate:
            diff, notes = self._changes(index, new.estate)
        else:
            notes = self._notes_without_estate(index, new, old)
        if not notes and not (diff and diff.differences):
            return None
        estates = [diff.old, diff.new] if diff else [old.estate if old else None, new.estate]
        return LogEntry.of(commit, diff, notes, list(filter(None, estates)))

    def _notes_without_estate(self, index: int, new: SpecState, old: SpecState | None) -> list[str]:
        """What to say of a commit that has no spec, or one with errors."""
        if new.failure is None:
            had_spec = old and (old.estate or old.failure)
            return [f"it takes {self._path.name} out of this folder"] if had_spec else []
        files = self._branch.changed_files(index)
        if old is new and not any(
            _lies_in(file.path, self._today.generated_folders) for file in files
        ):
            return []
        return [f"its spec does not resolve, so its changes are not known: {_brief(new.failure)}"]

    def _changes(self, index: int, new: Estate) -> tuple[Diff | None, list[str]]:
        """What a commit has changed, and the notes on that."""
        earlier = index + 1
        if earlier < len(self._branch.commits) and self._state(earlier).estate is new:
            return None, self._notes_on_generated_files(index, new, new)
        while earlier < len(self._branch.commits) and self._state(earlier).failure:
            earlier += 1
        old = self._state(earlier).estate if earlier < len(self._branch.commits) else None
        notes = self._notes_on_earlier(index, earlier, old)
        if old is None and earlier > index + 1:
            return None, notes
        focus, notes_on_names = self._subject.focus(old, new)
        if not differs(old, new, focus):
            return None, notes + notes_on_names + self._notes_on_generated_files(index, old, new)
        if old is None and earlier < len(self._branch.commits):
            notes.append(f"the commit before has no {self._path.name} here, so everything is new")
        diff, notes_on_diff = self._compare(index, earlier if old else None, focus)
        if self._subject.follow_renames(diff):
            self._states = {index: self._states[index]} | self._resolved_anew(index + 1)
        return diff, notes + notes_on_names + notes_on_diff + self._notes_if_idle(index, diff)

    def _resolved_anew(self, index: int) -> dict[int, SpecState]:
        commit = self._branch.commits[index].id
        return {index: SpecState(self._path, commit, self._engine, self._subject.services)}

    def _notes_on_earlier(self, index: int, earlier: int, old: Estate | None) -> list[str]:
        """What to say if the commit before this one has no spec to compare with."""
        if earlier == index + 1:
            return []
        if old is None:
            return ["the spec before it does not resolve, so its changes are not known"]
        commit = self._branch.commits[earlier].id[:SHORT_ID]
        return [f"the spec before it does not resolve, so it is compared with {commit}"]

    def _compare(self, index: int, earlier: int | None, focus: Focus) -> tuple[Diff, list[str]]:
        """The diff of two commits, with its warnings as notes."""
        try:
            new = self._side(index)
            diff = compare(None if earlier is None else self._side(earlier), new, focus)
        except GitopsmithError as failure:
            before = None if earlier is None else self._state(earlier).estate
            after = self._state(index).estate
            assert after
            changes = [
                change for change in possible_differences(before, after, focus) if change.matters
            ]
            note = "what it uninstalls is not known, since it or the commit before has an error"
            return Diff(before, after, changes), [f"{note}: {_brief(first_error(failure))}"]
        # Another release of gitopsmith may have written the folder, so that says nothing here.
        return diff, [_brief(warning) for warning in diff.warnings if warning.kind != STALE]

    def _side(self, index: int) -> DiffSide:
        """A commit's estate with all its services, which it takes to tell what is uninstalled."""
        if self._subject.services is None:
            return self._state(index).built()
        state = self._in_full(self._branch.commits[index].id)
        if state.failure:
            raise GitopsmithError(state.failure)
        return state.built()

    def _resolve_in_full(self, commit: str) -> SpecState:
        return SpecState(self._path, commit, self._engine, None)

    def _notes_if_idle(self, index: int, diff: Diff) -> list[str]:
        """A note if a commit changes deployments in the spec, but none of the generated files."""
        folders = diff.new.spec.generated_folders
        if any(_lies_in(file.path, folders) for file in self._branch.changed_files(index)):
            return []
        is_upgrade = any(
            change.service and not change.changes_only_hold for change in diff.differences
        )
        if not is_upgrade or not self._state(index).holds_generated_files():
            return []
        return ["it changes no generated file, so clusters get this only once `generate` has run"]

    def _notes_on_generated_files(self, index: int, old: Estate | None, new: Estate) -> list[str]:
        """A note if a commit changes generated files, and the spec does not say why."""
        paths = [file.path for file in self._branch.changed_files(index) if not file.is_folder]
        generated = [path for path in paths if _lies_in(path, self._subject.folders_in(new))]
        if not generated:
            return []
        if not all(_lies_in(path, new.spec.generated_folders) for path in paths):
            # The other files may have changed services that are not resolved here.
            generated = list(filter(self._subject.may_own, generated))
            everywhere = Focus(services=self._subject.services)
            if not generated or (old is not new and differs(old, new, everywhere)):
                return []
        return [f"it changes only generated files, which clusters do get: {some(generated, 5)}"]


def _spec_on_disk(path: Path, engine: str | None) -> Spec:
    """Today's spec, which says what the deployed branch is. It need not resolve."""
    problems = Problems()
    problems.tolerate_secrets()
    spec = load(engines.spec_format(), WorkTree(path.parent), path.name, problems, engine)
    problems.raise_errors()
    return spec


def _lies_in(path: str, folders: list[str]) -> bool:
    return any(path.startswith(f"{folder}/") for folder in folders)


def _brief(problem: Problem) -> str:
    """A problem's place and message, on one line and without its secrets."""
    message = " ".join(hidden_message(problem.message, problem.place).split())
    return f"{problem.place}: {message}" if problem.place else message
