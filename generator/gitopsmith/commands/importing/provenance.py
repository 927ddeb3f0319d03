"""What of the old repo is in git. Only that is deployed, and only that may be in the new files."""

import os
import re
from functools import cached_property
from pathlib import Path

from gitopsmith.base.place import Place
from gitopsmith.commands.importing.model import ImportedRelease, Outline
from gitopsmith.commands.importing.spelling import fingerprint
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


def private_services(releases: list[ImportedRelease], repo: ExistingRepo) -> dict[str, str]:
    """The services whose files or values must not be copied, each with the reason."""
    services = {}
    for release in releases:
        reasons = (why_private(path, repo.source) for path in release.inputs if repo.kind(path))
        if why := next(filter(None, reasons), ""):
            services[release.service] = why
    return services


def note_other_revision(outline: Outline, repo: ExistingRepo) -> None:
    """Add a difference to each release whose files are not those of the deployed revision."""
    if not outline.revision and outline.branch in DEFAULT_BRANCHES:
        return
    changed = _changed_since(repo, outline.revision or f"origin/{outline.branch}")
    deployed = outline.revision or outline.branch
    for release in outline.releases:
        if changed is None and outline.revision:
            release.caveats.append(f"it runs {deployed}, which this checkout lacks: fetch that")
        elif changed and not changed.isdisjoint(release.inputs):
            release.caveats.append(f"it runs {deployed}, where its files differ: check that out")


def _changed_since(repo: ExistingRepo, revision: str) -> set[str] | None:
    """The paths in which the checkout differs from a revision, or None if git cannot tell."""
    checkout = repo.source.checkout
    if checkout is None or git.top_of(checkout) is None:
        return None
    options = ("--name-only", "--no-renames", "--relative", "-z", "--end-of-options")
    listing, is_known = git.attempt(checkout, "diff", *options, revision, "--")
    return set(os.fsdecode(listing).split("\0")) if is_known else None


class LastCommit:
    """The text of the old repo's last commit, in which an encrypted file is still encrypted."""

    def __init__(self, repo: ExistingRepo, export: Inventory) -> None:
        self._checkout = repo.source.checkout
        self._export = export

    def holds(self, secret: SecretText) -> bool:
        """Whether a secret was in git already, and does not come from the export of clusters."""
        exported = _without_spelling(repr(self._export.clusters))
        fragments = _search_texts(secret)
        is_in_commit = bool(fragments) and all(fragment in self._text for fragment in fragments)
        return is_in_commit and not any(fragment in exported for fragment in fragments)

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
        return _without_spelling(b"\0".join(contents).decode(errors="replace"))


def holds_secret(release: ImportedRelease, secret: SecretText) -> bool:
    """Whether a secret of the new files comes from this release."""
    parts = [part.objects for part in release.parts.values()]
    data = fingerprint([release.settings, release.values, release.objects, parts])
    text = _without_spelling(data + b"\0".join(release.files.values()).decode(errors="replace"))
    return any(fragment in text for fragment in _search_texts(secret))


def _search_texts(secret: SecretText) -> list[str]:
    """The secret's text in a form to search for, less the references that `import` has put in."""
    texts = (secret.file.text[start:end] for start, end in secret.spans)
    without_headers = (re.sub(r"\A[|>][-+\d]*( +#.*)?\n", "", text) for text in texts)
    fragments = (fragment for text in without_headers for fragment in _REFERENCE.split(text))
    return list(filter(None, map(_without_spelling, fragments)))


def _without_spelling(text: str) -> str:
    """A text without its quotes, escapes, white space and characters beyond ASCII."""
    return _SPELLING.sub("", text)
