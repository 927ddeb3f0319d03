"""The losses that were accepted with --allow-removal, and have not been deployed yet.

A record is a file that lists the keys of some losses. It is committed with the change, so that
neither a colleague nor CI is asked again. Each has a file of its own, and so branches merge.

A record is spent once the deployed branch has had it. That is why `git revert` cannot bring an old
consent back to life.
"""

from collections.abc import Collection, Iterator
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
        self._root = root
        self._folder = folder
        self._deployed = deployed
        self.paths = [f"{RECORDS}/{name}" for name in folder.names(RECORDS)]

    def __contains__(self, key: object) -> bool:
        """Whether a record that is not yet spent accepts the loss with this key."""
        return any(key in keys for keys in self._unspent.values())

    def __iter__(self) -> Iterator[str]:
        """The keys of all losses that are accepted."""
        return (key for keys in self._unspent.values() for key in keys)

    def add_for_check(self, keys: Collection[str]) -> str:
        """Write a new record. Gives its path from the root."""
        path = self._path_for("check", keys)
        self._folder.write([(path, _record_text(keys))])
        return f"{self._folder.name}/{path}"

    def writes_for_generate(self, new_keys: set[str], current_keys: set[str]) -> Writes:
        """The writes that record `new_keys`, and drop spent records and consent to undone losses.

        `generate` cannot see the losses that `check` has found, so those stay until they are spent.
        """
        writes: Writes = {path: None for path in self.paths if path not in self._unspent}
        for path, keys in self._unspent.items():
            still_needed = keys.intersection(current_keys)
            if path.startswith(f"{RECORDS}/generate-") and still_needed != keys:
                writes[path] = _record_text(still_needed) or None
        if new_keys:
            writes[self._path_for("generate", new_keys)] = _record_text(new_keys)
        return writes

    def _path_for(self, command: str, keys: Collection[str]) -> str:
        return f"{RECORDS}/{command}-{digest(self._deployed.encode() + _record_text(keys))}.txt"

    @cached_property
    def _unspent(self) -> dict[str, set[str]]:
        """The keys in each record that the deployed branch has never had, by its path."""
        search = "rev-list", "--max-count=1", "--full-history", self._deployed, "--"
        records = {}
        for path in self.paths:
            if not git.ask(self._root, *search, f":(literal){self._folder.name}/{path}"):
                content = self._folder.read(path) or b""
                records[path] = set(content.decode(errors="replace").splitlines())
        return records


def _record_text(keys: Collection[str]) -> bytes:
    # With a heading, git would take two records for one that was renamed, and report conflicts.
    return "".join(f"{key}\n" for key in sorted(keys)).encode()
