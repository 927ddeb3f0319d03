"""A chart of this repo as it was at an earlier time."""

from dataclasses import replace

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.folders import LocalChart, RepoFolders, own_path
from gitopsmith.spec.model import Spec
from gitopsmith.system.revision import at_pin

_FETCH = (
    "run `git fetch --tags`, in a shallow clone with --unshallow; on GitHub Actions, check out "
    "with `fetch-depth: 0`. A branch cannot be a pin, since it moves"
)


def pinned_chart(spec: Spec, path: str, ref: str, place: Place) -> LocalChart:
    """Its warnings are left out, since nobody can mend the past."""
    path, checkout = own_path(spec, path, place), spec.source.checkout
    if checkout is None:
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
