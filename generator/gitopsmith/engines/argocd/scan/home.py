"""Which repoURL means the scanned tree. A checkout does not say, so its paths are the evidence."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from gitopsmith.system import git

_DEFAULT_BRANCHES = ("", "HEAD", "main", "master")


class RepoRevision(NamedTuple):
    """A repo at a revision, however either is spelt."""

    repo: str
    revision: str

    @classmethod
    @lru_cache(maxsize=256)  # thousands of Applications name the same few
    def of(cls, url: str, revision: str) -> RepoRevision:
        revision = revision.removeprefix("refs/heads/")
        return cls(git.repo_at(url), "" if revision in _DEFAULT_BRANCHES else revision)


class Ballot:
    """Counts, for each origin, the paths that are named in it and that the tree has or lacks."""

    def __init__(self) -> None:
        self._paths: dict[RepoRevision, dict[str, bool]] = defaultdict(dict)
        self.urls: dict[RepoRevision, str] = {}

    def add(self, url: str, revision: str, path: str, present: bool) -> None:
        if url and "{{" not in url + path and not url.startswith("oci://"):
            origin = RepoRevision.of(url, revision)
            self._paths[origin][path] = present
            self.urls.setdefault(origin, url)

    def names(self, url: str) -> bool:
        return any(origin.repo == RepoRevision.of(url, "").repo for origin in self._paths)

    def winner(self, repo: str = "") -> RepoRevision | None:
        """The origin with most paths here, if at least half of its paths are. `repo` settles it."""

        def score(origin: RepoRevision) -> tuple[int, int, bool]:
            found = self._paths[origin].values()
            return sum(found), -len(found), not origin.revision

        if repo:
            named = RepoRevision.of(repo, "")
            candidates = [origin for origin in self._paths if origin.repo == named.repo]
            return max(candidates, key=score, default=named)
        likely = [origin for origin in self._paths if 2 * score(origin)[0] + score(origin)[1] >= 0]
        return max(likely, key=score, default=None)
