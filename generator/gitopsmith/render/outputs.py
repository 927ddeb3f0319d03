"""What helm or kustomize prints. Equal inputs run once, and equal documents are read once."""

from collections.abc import Callable, Sequence

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import dump
from gitopsmith.kube.chart import by_template
from gitopsmith.kube.object import objects
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import Problems, error
from gitopsmith.render.cache import Cache, digest
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.work import RenderPool


class Outputs:
    def __init__(self, work: RenderPool, cache: Cache | None) -> None:
        self._work, self._cache = work, cache

    def of(
        self,
        program: str,
        inputs: Sequence[str | bytes],
        run: Callable[[], bytes],
        place: Place,
        lasts: bool = True,
    ) -> list[RenderedObject]:
        """`inputs` are all that `run` depends on. Unless it `lasts`, the network has a say too."""
        cache = self._cache if lasts else None
        version = self._work.once(self._version, program, place=place) if cache else b""
        key = digest(program, version, *inputs)
        return self._work.once(self._objects, key, run=run, place=place, cache=cache)

    def _version(self, program: str, place: Place) -> bytes:
        failure = f"cannot tell the version of {program}"
        return self._work.run([program, "version"], self._work.folder(), failure, place)

    def _objects(
        self, key: str, run: Callable[[], bytes], place: Place, cache: Cache | None
    ) -> list[RenderedObject]:
        if cache and (names := cache.get(key)) is not None:
            kept = [self._work.once(self._kept, name) for name in names]
            if None not in kept:
                return [each for document in kept for each in document or ()]
        documents = [(digest(*each), *each) for each in by_template(run())]
        found = []
        for name, template, text in documents:
            found += self._work.once(self._read, name, template=template, text=text, place=place)
        if cache:
            cache.put(key, [name for name, _, _ in documents])
        return found

    def _kept(self, name: str) -> list[RenderedObject] | None:
        entry = self._cache.get(name) if self._cache else None
        return entry and [RenderedObject(body, entry["template"]) for body in entry["objects"]]

    def _read(self, name: str, template: str, text: bytes, place: Place) -> list[RenderedObject]:
        if (kept := self._work.once(self._kept, name)) is not None:
            return kept
        bodies = _bodies(text, place)
        if self._cache:
            self._cache.put(name, {"template": template, "objects": bodies})
        return [RenderedObject(body, template) for body in bodies]


def _bodies(text: bytes, place: Place) -> list[Map]:
    documents = read_documents(text, "the rendered objects", Problems())
    found = [node.plain() for node in objects(documents) if node.data]
    for each in found:
        if not isinstance(each.get("kind"), str):
            start = dump(each).partition("\n")[0]
            raise error(f"this renders a document with no kind, which starts with {start}", place)
    return found
