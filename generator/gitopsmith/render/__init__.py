"""The Kubernetes objects that clusters get, through real helm and kustomize."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gitopsmith.errors import Problems, error
from gitopsmith.render.live import LiveCluster
from gitopsmith.render.renderer import Object, Parts, Renderer
from gitopsmith.render.work import Work
from gitopsmith.resolve.estate import Deployment, Estate

__all__ = ["LiveCluster", "Object", "Parts", "in_order", "render_all"]


def render_all(
    estate: Estate,
    deployments: Iterable[Deployment],
    problems: Problems,
    *,
    live: LiveCluster | None = None,
    helm_flags: Sequence[str] = (),
    on_done: Callable[[], None] = lambda: None,
) -> dict[Deployment, Parts]:
    """Each deployment's objects. No file of the repo is read.

    Raises all errors together; warnings are left in `problems`. Without `live`, live values stay
    placeholders. Deployments may share objects, so do not change them.
    """
    deployments, rendered = list(deployments), {}
    try:
        with (
            tempfile.TemporaryDirectory(prefix="gitopsmith-") as scratch,
            ThreadPoolExecutor(max(4, os.cpu_count() or 1)) as pool,
        ):
            renderer = Renderer(estate.spec.project.engine, Work(Path(scratch)), live, helm_flags)
            results = pool.map(renderer.render, deployments)
            for deployment, (parts, found) in zip(deployments, results, strict=True):
                rendered[deployment] = parts
                for problem in found:
                    problems.add(problem, **deployment.on)
                on_done()
    except OSError as failure:
        help = "remote charts are kept in $XDG_CACHE_HOME, and renders are made in $TMPDIR"
        raise error(f"cannot render: {failure}", help=help) from None
    problems.raise_errors()
    return rendered


def in_order(parts: Parts) -> list[Object]:
    return [each for objects in parts.values() for each in objects]
