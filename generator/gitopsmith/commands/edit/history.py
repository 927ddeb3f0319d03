"""What some deployments ran in earlier commits, as `promote` and `rollback` need to know it."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from gitopsmith import pipeline
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.engines.addresses import paired
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision, commit_of

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
EarlierDeployments = dict[
    Deployment, Deployment
]  # each of today's deployments, and what it was in a commit


class History:
    """The commits that led to HEAD. Those within a merged branch are left out: they never ran."""

    def __init__(self, draft: Draft, deployments: Sequence[Deployment]) -> None:
        self._draft, self._deployments = draft, deployments
        self._root, self._spec = draft.source.root, draft.before.spec
        self._first_mentions: dict[str, int] = {}

    @cached_property
    def commits(self) -> list[str]:
        """Newest first, less those that change only generated files."""
        paths = ".", f":(exclude){self._spec.project.path}"
        return git.ask(self._root, "rev-list", "--first-parent", self._head, "--", *paths).split()

    def estate_at(self, commit: str) -> Estate | None:
        """The deployments' services as a commit has them. None if it has no spec."""
        definitions = {deployment.service.definition for deployment in self._deployments}
        installed_names = {self._spec.definitions[name].installed_as for name in definitions}

        def choose(spec: Spec) -> list[str]:
            services = spec.definitions.values()
            return [service.name for service in services if service.installed_as in installed_names]

        file_name = self._draft.file_name
        with at_revision(self._root, commit) as source:
            if not source.kind(file_name):
                return None
            return pipeline.resolve(source, file_name, Problems(), self._draft.engine, choose)

    def earlier(self, past: Estate | None) -> EarlierDeployments:
        """What each deployment was in a past estate, under whatever names."""
        if past is None:
            return {}
        old_names = {now: was for was, now in paired(past.spec, self._spec)}
        then = {(old.cluster.name, old.service.installed_as): old for old in past.deployments}
        earlier = {}
        for deployment in self._deployments:
            key = old_names[deployment.cluster.name], deployment.service.installed_as
            if key in then:
                earlier[deployment] = then[key]
        return earlier

    def reach_of(self, version: str) -> int:
        """How many of the newest commits may have run a version. No older one holds its text.

        Git searches for text much faster than a spec is resolved, and most versions are young.
        """
        word = max(re.findall(r"[\w.-]+", version, re.ASCII), key=len, default="")
        if not word or not self._holds_generated_files:
            return len(self.commits)  # a spec may build a version from pieces
        if word not in self._first_mentions:
            self._first_mentions[word] = self._commits_since_first_mention(word)
        return self._first_mentions[word]

    def _commits_since_first_mention(self, word: str) -> int:
        search = "--first-parent", "-m", "--root", "--text", "--no-renames", f"-S{word}"
        listing = "--format=%H", "--no-patch", "--no-show-signature"
        mentions = git.ask(self._root, "log", *search, *listing, self._head, "--", ".").split()
        if not mentions:
            return 0
        later = git.ask(self._root, "rev-list", "--first-parent", f"{mentions[-1]}..{self._head}")
        later_commits = set(later.split()) & set(self.commits)
        return min(len(later_commits) + 1, len(self.commits))  # with the one that brought it

    @cached_property
    def _head(self) -> str:
        return commit_of(self._root, "HEAD")

    @cached_property
    def _holds_generated_files(self) -> bool:
        with at_revision(self._root, self._head) as source:
            return source.kind(f"{self._spec.project.path}/{LOCK}") is not None
