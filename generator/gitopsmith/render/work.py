"""Run helm and kustomize on several threads, each input once, and keep what they print."""

import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.write import dump
from gitopsmith.kube.chart import by_template
from gitopsmith.kube.object import objects
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import Problems, error
from gitopsmith.render.objects import RenderedObject
from gitopsmith.system import programs
from gitopsmith.system.programs import cache_folder

T = TypeVar("T")
Input = TypeVar("Input")


class RenderPool:
    def __init__(self, scratch: Path, pool: ThreadPoolExecutor, seconds: float | None) -> None:
        self._scratch = scratch
        self._pool = pool
        self._lock = threading.Lock()
        self._results: dict[Hashable, Future[Any]] = {}
        self.run = partial(programs.run, seconds=seconds)

    def each(
        self, task: Callable[[Input], T], items: Iterable[Input], on_done: Callable[[], None]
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
        future: Future[T] = Future()
        with self._lock:
            result = self._results.setdefault((task, arguments), future)
        if result is future:
            try:
                future.set_result(task(*arguments, **details))
            except BaseException as failure:  # or those who wait would wait for ever
                future.set_exception(failure)
        return cast(T, result.result())


@contextmanager
def working(seconds: float | None = None) -> Iterator[RenderPool]:
    """A pool for one run, with its scratch folder. `seconds` is how long each program may take."""
    try:
        with (
            tempfile.TemporaryDirectory(prefix="gitopsmith-") as scratch,
            ThreadPoolExecutor(max(4, os.cpu_count() or 1)) as pool,
        ):
            yield RenderPool(Path(scratch), pool, seconds)
    except OSError as failure:
        help = "remote charts are kept in $XDG_CACHE_HOME, and renders are made in $TMPDIR"
        raise error(f"cannot render: {failure}", help=help) from None


def digest(*parts: str | bytes) -> str:
    whole = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        whole.update(b"%d:" % len(content))
        whole.update(content)
    return whole.hexdigest()[:32]


def digest_of_files(files: Mapping[str, bytes]) -> str:
    return digest(*(part for name in sorted(files) for part in (name, files[name])))


class Cache:
    """Results that last from one run to the next, each under a digest of all that led to it."""

    def __init__(self) -> None:
        # It starts afresh each month, which bounds its size, and with each change to our code.
        top = cache_folder() / "renders"
        month = time.strftime("%Y-%m")
        code = sorted(Path(__file__).parent.parent.rglob("*.py"))
        self._folder = top / f"{month}-{digest(*map(Path.read_bytes, code))}"
        top.mkdir(mode=0o700, parents=True, exist_ok=True)  # a render may hold Secrets
        for other in top.iterdir():
            if other.name < month:
                shutil.rmtree(other, ignore_errors=True)

    def get(self, key: str) -> Any:
        """The data under a key, or None if the entry is missing or damaged."""
        try:
            return json.loads((self._folder / key).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def put(self, key: str, data: object) -> None:
        """Store data under a key. The entry appears whole, by a rename, so runs need no lock."""
        self._folder.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
            file.write(json.dumps(data))
        os.replace(file.name, self._folder / key)


class Outputs:
    """The objects in programs' output. A cache holds each document, and each run's list of them."""

    def __init__(self, work: RenderPool, cache: Cache | None) -> None:
        self._work = work
        self._cache = cache

    def of(
        self,
        program: str,
        inputs: Sequence[str | bytes],
        run: Callable[[], bytes],
        place: Place,
        lasts: bool = True,
    ) -> list[RenderedObject]:
        """The objects that `run` prints. It depends on `inputs` alone, if the result `lasts`."""
        cache = self._cache if lasts else None
        version = self._work.once(self._version, program, place=place) if cache else b""
        key = digest(program, version, *inputs)
        return self._work.once(self._load_or_run, key, run=run, place=place, cache=cache)

    def _version(self, program: str, place: Place) -> bytes:
        failure = f"cannot tell the version of {program}"
        return self._work.run([program, "version"], self._work.folder(), failure, place)

    def _load_or_run(
        self, key: str, run: Callable[[], bytes], place: Place, cache: Cache | None
    ) -> list[RenderedObject]:
        if cache and (names := cache.get(key)) is not None:
            cached = [self._work.once(self._load_document, name) for name in names]
            if None not in cached:
                return [member for document in cached for member in document or ()]
        names = []
        members = []
        for template, text in by_template(run()):
            name = digest(template, text)
            names.append(name)
            members += self._work.once(self._read, name, template=template, text=text, place=place)
        if cache:
            cache.put(key, names)
        return members

    def _load_document(self, name: str) -> list[RenderedObject] | None:
        entry = self._cache.get(name) if self._cache else None
        return entry and [RenderedObject(body, entry["template"]) for body in entry["objects"]]

    def _read(self, name: str, template: str, text: bytes, place: Place) -> list[RenderedObject]:
        """The objects in one document, which is parsed only if the cache lacks it."""
        if (cached := self._work.once(self._load_document, name)) is not None:
            return cached
        documents = read_documents(text, "the rendered objects", Problems())
        bodies = [node.plain() for node in objects(documents) if node.data]
        for body in bodies:
            if not isinstance(body.get("kind"), str):
                start = dump(body).partition("\n")[0]
                message = f"this renders a document with no kind, which starts with {start}"
                raise error(message, place)
        if self._cache:
            self._cache.put(name, {"template": template, "objects": bodies})
        return [RenderedObject(body, template) for body in bodies]
