"""What of the old repo is in git. Only that is deployed, and only that may be in the new files."""

import os
import re
from functools import cached_property
from pathlib import Path

from gitopsmith.base.place import Place
from gitopsmith.commands.importing.model import ImportedRelease, Outline
from gitopsmith.commands.importing.text import fingerprint
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.problem import GitopsmithError, SecretText, error
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import Kind, Source, WorkTree

DEFAULT_BRANCHES = ("main", "master", "HEAD")

# The new files may quote, escape and indent a text in another way than the old ones.
_SPELLING = re.compile(r"""\\[nrt]|\\u[0-9a-fA-F]{4}|[\\'"\s]|[^\x00-\x7f]""")
_REFERENCE = re.compile(r"<<.*?>>")


class WithoutIgnored(WorkTree):
    """A checkout less the files that git ignores, which no engine has ever seen.

    The files that the user has `named` on the command line are there all the same.
    """

    def __init__(self, root: Path, named: tuple[str, ...]) -> None:
        super().__init__(root)
        self._named = {join(".", path) for path in named}

    def _kind(self, path: str) -> Kind | None:
        kind = super()._kind(path)
        is_hidden = kind == "file" and path not in self._named and self.is_ignored(path)
        return None if is_hidden else kind

    def _list(self, folder: str) -> list[str]:
        paths = {name: join(folder, name) for name in super()._list(folder)}
        return [name for name, path in paths.items() if not self._is_hidden(path)]

    def _is_hidden(self, path: str) -> bool:
        return path not in self._named and self._ignores.covers(path)

    def missing(self, path: str, place: Place | None) -> GitopsmithError:
        if self._is_hidden(path):
            return error(f"git ignores {path}, so the engine does not have it", place)
        return super().missing(path, place)


def why_private(path: str, source: Source) -> str:
    """Why a file's content must not be copied to another path, or nothing."""
    if source.kind(path) != "file":
        return ""
    if source.is_filtered(path):
        return f"git stores {path} encrypted, and a copy would be in git as plain text"
    return f"git ignores {path}, and a copy would be in git" if source.is_ignored(path) else ""


def why_unit_is_private(unit: ImportedRelease, repo: ExistingRepo) -> str:
    """Why a unit's files or values must not be copied, or nothing."""
    reasons = (why_private(path, repo.source) for path in unit.inputs if repo.kind(path))
    return next(filter(None, reasons), "")


def note_other_revision(outline: Outline, repo: ExistingRepo) -> None:
    """Add a difference to each unit whose files are not those of the revision that is deployed."""
    branch = outline.project.get("branch", "main")
    if outline.pin:
        changed = _changed_since(repo, outline.pin)
    elif branch not in DEFAULT_BRANCHES:
        changed = _changed_since(repo, f"origin/{branch}")
    else:
        return
    deployed = outline.pin or branch
    for unit in outline.units:
        if changed is None and outline.pin:
            unit.caveats.append(f"it runs {deployed}, which this checkout lacks: fetch that")
        elif changed and not changed.isdisjoint(unit.inputs):
            unit.caveats.append(f"it runs {deployed}, where its files differ: check that out")


def _changed_since(repo: ExistingRepo, revision: str) -> set[str] | None:
    """The paths in which the checkout differs from a revision, or None if git cannot tell."""
    checkout = repo.source.checkout
    if checkout is None or git.top_of(checkout) is None:
        return None
    options = ("--name-only", "--no-renames", "--relative", "-z", "--end-of-options")
    listing, is_known = git.attempt(checkout, "diff", *options, revision, "--")
    return set(os.fsdecode(listing).split("\0")) if is_known else None


class Committed:
    """The text of the old repo's last commit, in which an encrypted file is still encrypted."""

    def __init__(self, repo: ExistingRepo, export: Inventory) -> None:
        self._checkout, self._export = repo.source.checkout, export

    def holds(self, secret: SecretText) -> bool:
        """Whether a secret was in git already, and does not come from the export of clusters."""
        exported = _bare(repr(self._export.clusters))
        pieces = _pieces(secret)
        is_in_commit = bool(pieces) and all(piece in self._text for piece in pieces)
        return is_in_commit and not any(piece in exported for piece in pieces)

    @cached_property
    def _text(self) -> str:
        if self._checkout is None:
            return ""
        try:
            with at_revision(self._checkout, "HEAD") as commit:
                reader = RepoReader(commit)
                contents = [reader.content(path) for path in reader.files()]
        except GitopsmithError:  # it is no git repo
            return ""
        return _bare(b"\0".join(contents).decode(errors="replace"))


def holds_secret(unit: ImportedRelease, secret: SecretText) -> bool:
    """Whether a secret of the new files comes from this unit."""
    parts = [part.objects for part in unit.parts.values()]
    data = fingerprint([unit.settings, unit.values, unit.objects, parts])
    text = _bare(data + b"\0".join(unit.files.values()).decode(errors="replace"))
    return any(piece in text for piece in _pieces(secret))


def _pieces(secret: SecretText) -> list[str]:
    """The secret's text in a form to search for, less the references that `import` has put in."""
    texts = (secret.file.text[start:end] for start, end in secret.spans)
    without_headers = (re.sub(r"\A[|>][-+\d]*( +#.*)?\n", "", text) for text in texts)
    pieces = (_bare(piece) for text in without_headers for piece in _REFERENCE.split(text))
    return list(filter(None, pieces))


def _bare(text: str) -> str:
    return _SPELLING.sub("", text)
