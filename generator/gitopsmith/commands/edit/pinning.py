"""Choose a `ref` for a chart of this repo that outlasts a squash or a rebase.

A commit's id would not. The id of a folder's content does, for as long as any commit has such a
folder. The generated copy of a pinned chart is one, so even a shallow clone has it.
"""

import posixpath

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.folders import LocalChart, RepoFolders
from gitopsmith.resolve.pins import pinned_chart
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision


def as_committed(spec: Spec, path: str, revision: str, place: Place) -> LocalChart:
    """The chart that a commit holds, with a ref that leads to the same files."""
    checkout = spec.source.checkout
    assert checkout
    try:
        with at_revision(checkout, revision) as past:
            files = RepoFolders(past, Problems()).chart(path, place).files
    except GitopsmithError as failure:
        reason = failure.problems[0].message
        raise error(
            f"cannot pin {path} at {revision}: {reason}", place, "commit it first"
        ) from None
    listing = git.ask(
        checkout, "ls-tree", "-r", "-t", "-z", revision, "--", spec.project.path, path
    )
    entries = (line.partition("\t") for line in listing.split("\0") if line)
    ids = {name: head.split()[2] for head, _, name in entries}
    metadata = ids.get(f"{path}/Chart.yaml")
    folders = [posixpath.dirname(name) for name, id in ids.items() if id == metadata]
    for folder in sorted(folders, key=lambda each: each == path):
        try:
            chart = pinned_chart(spec, path, ids[folder], place)
        except GitopsmithError:
            continue  # it needs files from outside its folder
        if chart.files == files:
            return chart
    help = "generate and commit first, or tag the commit and set chart.ref to that tag"
    raise error(f"cannot pin {path}, since it uses files outside its folder", place, help)
