"""What the threads of one run share: a scratch folder, and results."""

import tempfile
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Work:
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._lock = scratch, threading.Lock()
        self._results: dict[Hashable, Future[Any]] = {}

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
