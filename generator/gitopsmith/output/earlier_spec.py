"""Find the spec from which the deployed folder was generated.

Nearly always it is in the commit that last changed that folder. With `-o`, it is in another repo's
history. Outside git, or where the spec needs a build product, no commit has it. For that case each
run keeps a copy of what it has read in the user's cache.
"""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.engines.tree import PROJECT
from gitopsmith.output.lock import LOCK, blocks_of
from gitopsmith.output.past import Past, Snapshot
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.inputs import build_products
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.programs import cache_folder
from gitopsmith.system.source import Memory, Source

_COMMITS_SEARCHED = 30
_COPIES_KEPT = 50


class EarlierEstate(NamedTuple):
    estate: Estate
    is_exact: bool  # whether it gives the very files that are deployed


def earlier_estate(past: Past, spec: Spec, services: Collection[str]) -> EarlierEstate:
    """The estate that gave the deployed files, with at least these services. Raises if none did."""
    installed = past.installed
    likeliest = None
    failure = error("no commit has the spec from which the deployed files were generated")
    for source in _candidates(past, installed, spec):
        try:
            estate = past.resolve(source, installed.spec_name or spec.file_name, services)
        except GitopsmithError as refused:
            failure = refused
            continue
        if installed.has_earlier_format:  # this release cannot write those files again
            return EarlierEstate(estate, is_exact=False)
        if _generates(estate, installed, services, past):
            return EarlierEstate(estate, is_exact=True)
        likeliest = likeliest or estate
    if likeliest and _is_committed_beside(past, spec):
        return EarlierEstate(likeliest, is_exact=False)  # a merge may have changed the bytes
    raise failure


def keep_copy(past: Past, spec: Spec, lock: bytes) -> None:
    """Keep what a run has read under the name of its lock, unless a commit is going to hold it."""
    if past.deployed and _is_committed_beside(past, spec) and not _has_build_products(spec):
        return
    files = {path: b64encode(content).decode() for path, content in spec.source.files_read.items()}
    copy = _copy_of(lock)
    with suppress(OSError):  # without the copy, a later run asks and does not guess
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy.write_text(json.dumps(files))
        newest_first = sorted(copy.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
        for path in newest_first[_COPIES_KEPT:]:
            path.unlink()


def _candidates(past: Past, installed: Snapshot, spec: Spec) -> Iterator[Source]:
    """The sources that may have generated a folder, the likeliest first."""
    from gitopsmith.system.revision import at_revision

    with suppress(OSError, ValueError):
        files = json.loads(_copy_of(installed.lock_files.get(LOCK, "").encode()).read_text())
        contents = {path: b64decode(content) for path, content in files.items()}
        yield Memory(contents, checkout=spec.source.checkout)
    folder = spec.source.checkout
    if folder and git.top_of(folder):
        for commit in _commits(past, installed, spec, folder):
            with at_revision(folder, commit) as source:
                yield source


def _commits(past: Past, installed: Snapshot, spec: Spec, folder: Path) -> list[str]:
    if past.commit and past.deployed and _is_committed_beside(past, spec):
        generated = f":(top,literal){installed.folder}"
        last_change = git.ask(folder, "rev-list", "--max-count=1", past.commit, "--", generated)
        return list(dict.fromkeys([*last_change.split(), past.commit]))
    search = "rev-list", "--ignore-missing", f"--max-count={_COMMITS_SEARCHED}", "HEAD"
    return git.ask(folder, *search, "--", ".").split()


def _is_committed_beside(past: Past, spec: Spec) -> bool:
    """Whether the spec and the generated folder are in one git repo."""
    folder = spec.source.checkout
    return bool(folder and past.repo.top and folder.resolve().is_relative_to(past.repo.top))


def _has_build_products(spec: Spec) -> bool:
    return bool(build_products(spec.project.node))


def _copy_of(lock: bytes) -> Path:
    return cache_folder() / "specs" / hashlib.sha256(lock).hexdigest()


def _generates(estate: Estate, installed: Snapshot, services: Collection[str], past: Past) -> bool:
    """Whether the estate gives these services the very files that a lock lists."""
    tree = engines.build(estate, Problems(), installed.naming_choices, past.repo.prefix)
    blocks = blocks_of(tree)
    if any(blocks.get(service) != installed.blocks.get(service) for service in services):
        return False
    # A copy of a chart has a block of its own, which it may share with a service that is left out.
    whole_files = tree.files.keys() - tree.in_sections
    paths = (path for path in whole_files if tree.owners[path] != PROJECT)
    return all(installed.lock.vouches_for(path, tree.files[path]) for path in paths)
