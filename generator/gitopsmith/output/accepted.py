"""The losses that were accepted with --allow-removal, and have not been deployed yet.

A record is a file that lists the keys of some losses. It is committed with the change, so that
neither a colleague nor CI is asked again. Each has a file of its own, and so branches merge.

A record is spent once the deployed branch has had it. That is why `git revert` cannot bring an old
consent back to life.
"""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from gitopsmith.output.folder import GeneratedFolder
from gitopsmith.output.lock import digest
from gitopsmith.system import git

RECORDS = ".accepted"

Writes = dict[str, bytes | None]  # by path in the generated folder; None removes the file


class Accepted:
    """The records in a generated folder below `root`. `deployed` is the commit they apply to."""

    def __init__(self, root: Path, folder: GeneratedFolder, deployed: str) -> None:
        self._root, self._folder, self._deployed = root, folder, deployed
        self.paths = [f"{RECORDS}/{name}" for name in folder.names(RECORDS)]

    def __contains__(self, key: object) -> bool:
        return any(key in keys for keys in self._pending.values())

    def record_for_generate(self, keys: Collection[str]) -> Writes:
        """The write of a new record, which goes to the disk with the generated files."""
        return {self._path_for("generate", keys): _text(keys)} if keys else {}

    def add_for_check(self, keys: Collection[str]) -> str:
        """Write a new record. Gives its path from the root."""
        path = self._path_for("check", keys)
        self._folder.write([(path, _text(keys))])
        return f"{self._folder.name}/{path}"

    def without_outdated(self, current_keys: Collection[str]) -> Writes:
        """The writes that drop spent records, and each consent to a loss that has been undone.

        `generate` cannot see the losses that `check` has found, so those stay until they are spent.
        """
        writes: Writes = {path: None for path in self.paths if path not in self._pending}
        for path, keys in self._pending.items():
            still_needed = keys.intersection(current_keys)
            if path.startswith(f"{RECORDS}/generate-") and still_needed != keys:
                writes[path] = _text(still_needed) or None
        return writes

    def _path_for(self, command: str, keys: Collection[str]) -> str:
        return f"{RECORDS}/{command}-{digest(self._deployed.encode() + _text(keys))}.txt"

    @cached_property
    def _pending(self) -> dict[str, set[str]]:
        paths = (path for path in self.paths if not self._is_spent(path))
        contents = {path: self._folder.read(path) or b"" for path in paths}
        return {
            path: set(text.decode(errors="replace").splitlines()) for path, text in contents.items()
        }

    def _is_spent(self, path: str) -> bool:
        named = f":(literal){self._folder.name}/{path}"
        search = "rev-list", "--max-count=1", "--full-history", self._deployed
        return bool(git.ask(self._root, *search, "--", named))


def _text(keys: Collection[str]) -> bytes:
    # With a heading, git would take two records for one that was renamed, and report conflicts.
    return "".join(f"{key}\n" for key in sorted(keys)).encode()
