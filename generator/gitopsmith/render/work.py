"""What the threads of one run share: a scratch folder, and results."""

import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from gitopsmith.problems.problem import error
from gitopsmith.system import programs

T = TypeVar("T")
Item = TypeVar("Item")


class RenderPool:
    def __init__(self, scratch: Path, pool: ThreadPoolExecutor, seconds: float | None) -> None:
        self._scratch, self._pool, self._lock = scratch, pool, threading.Lock()
        self._results: dict[Hashable, Future[Any]] = {}
        self.run = partial(programs.run, seconds=seconds)

    def each(
        self, task: Callable[[Item], T], items: Iterable[Item], on_done: Callable[[], None]
    ) -> list[T]:
        """Do a task for several items at a time."""
        results = []
        for result in self._pool.map(task, items):
            results.append(result)
            on_done()
        return results

    def folder(self) -> Path:
        """A new, empty folder that lasts until the run ends."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def once(self, task: Callable[..., T], *arguments: Hashable, **details: object) -> T:
        """Do a task, or wait for the thread that is doing it with the same `arguments`."""
        mine: Future[T] = Future()
        with self._lock:
            result = self._results.setdefault((task, arguments), mine)
        if result is mine:
            try:
                mine.set_result(task(*arguments, **details))
            except BaseException as failure:  # or those who wait would wait for ever
                mine.set_exception(failure)
        return cast(T, result.result())


@contextmanager
def working(seconds: float | None = None) -> Iterator[RenderPool]:
    """`seconds` is how long each program may take."""
    try:
        with (
            tempfile.TemporaryDirectory(prefix="gitopsmith-") as scratch,
            ThreadPoolExecutor(max(4, os.cpu_count() or 1)) as pool,
        ):
            yield RenderPool(Path(scratch), pool, seconds)
    except OSError as failure:
        help = "remote charts are kept in $XDG_CACHE_HOME, and renders are made in $TMPDIR"
        raise error(f"cannot render: {failure}", help=help) from None
