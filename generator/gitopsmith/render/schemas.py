"""Helm opens whatever a chart's values schema refers to, any file of this machine included."""

import json
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator

from gitopsmith.base.place import Place
from gitopsmith.kube.chart import archive_members
from gitopsmith.problems.problem import error

_REFERRING = ("$ref", "$dynamicRef", "$recursiveRef", "$schema")
_KNOWN_TO_HELM = re.compile(r"#|$|https?://json-schema\.org/")
_SCHEMA, _ARCHIVE = "values.schema.json", ".tgz"
_DEEPEST_ARCHIVE = 10


def outside_references(files: Iterable[tuple[str, bytes]], place: Place) -> list[str]:
    """What the schemas of a chart and its subcharts refer to, apart from themselves."""
    found: list[str] = []

    def note(pairs: list[tuple[str, object]]) -> None:
        found.extend(text for key, text in pairs if key in _REFERRING and isinstance(text, str))

    try:
        for schema in _schemas(files, 0):
            json.loads(schema.strip() or "{}", object_pairs_hook=note)
    except (ValueError, RecursionError) as failure:
        raise error(f"this chart has a {_SCHEMA} that is not JSON: {failure}", place) from None
    except (tarfile.TarError, zlib.error, EOFError, OSError) as failure:
        raise error(f"cannot unpack this chart: {failure}", place) from None
    return [target for target in found if not _KNOWN_TO_HELM.match(target)]


def _schemas(files: Iterable[tuple[str, bytes]], depth: int) -> Iterator[bytes]:
    for name, content in files:
        path = posixpath.normpath("/" + name.replace("\\", "/"))
        if path.endswith(f"/{_SCHEMA}"):
            yield content
        elif path.endswith(_ARCHIVE) and "/charts/" in path:
            if depth == _DEEPEST_ARCHIVE:
                raise tarfile.TarError(f"its subcharts are over {depth} deep")
            yield from _schemas(archive_members(content), depth + 1)
