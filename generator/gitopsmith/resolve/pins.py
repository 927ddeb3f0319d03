"""A chart of this repo as it was at an earlier time."""

import posixpath
from dataclasses import replace

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.folders import LocalChart, RepoFolders, own_path
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.revision import at_pin, at_revision

_FETCH = (
    "run `git fetch --tags`, in a shallow clone with --unshallow; on GitHub Actions, check out "
    "with `fetch-depth: 0`. A branch cannot be a pin, since it moves"
)


def pinned_chart(spec: Spec, path: str, ref: str, place: Place) -> LocalChart:
    """A local chart at a tag, a commit or the id of a folder. The past gets no warning."""
    path = own_path(spec, path, place)
    if (checkout := spec.source.checkout) is None:
        raise error("a chart with `ref` and no `git` needs this repo's history", place)
    try:
        with at_pin(checkout, ref, path) as past:
            chart = RepoFolders(past, Problems()).chart(path, place) if past else None
    except GitopsmithError as failure:
        first = failure.problems[0]
        raise error(f"at {ref}: {first.message}", place, first.help) from None
    if chart is None:
        raise error(f"this clone has no tag or commit {ref}", place, _FETCH)
    return replace(chart, ref=ref)


def as_committed(spec: Spec, path: str, revision: str, place: Place) -> LocalChart:
    """The chart that a commit holds, with a ref that outlasts a squash or a rebase.

    A commit's id would not. The id of a folder's content does, for as long as any commit has such
    a folder. The generated copy of a pinned chart is one, so even a shallow clone has it.
    """
    checkout = spec.source.checkout
    assert checkout
    try:
        with at_revision(checkout, revision) as past:
            files = RepoFolders(past, Problems()).chart(path, place).files
            real = past.real(path)  # git lists nothing through a symlink
    except GitopsmithError as failure:
        message = f"cannot pin {path} at {revision}: {failure.problems[0].message}"
        raise error(message, place, "commit it first") from None
    listing = git.ask(checkout, "ls-tree", "-rtz", revision, "--", *spec.generated_folders, real)
    entries = (line.partition("\t") for line in listing.split("\0") if line)
    ids = {name: head.split()[2] for head, _, name in entries}
    metadata = ids.get(f"{real}/Chart.yaml")
    folders = [posixpath.dirname(name) for name, id in ids.items() if id == metadata]
    for folder in sorted(folders, key=lambda folder: folder == real):  # generated copies first
        try:
            chart = pinned_chart(spec, path, ids[folder], place)
        except GitopsmithError:
            continue  # it needs files from outside its folder
        if chart.files == files:
            return chart
    help = "generate and commit first, or tag the commit and set chart.ref to that tag"
    raise error(f"cannot pin {path}, since it uses files outside its folder", place, help)
