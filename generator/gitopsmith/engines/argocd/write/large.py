"""Find the objects that are too large for a client-side apply.

That copies each object into an annotation, and Kubernetes limits their size.
"""

import posixpath
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Json
from gitopsmith.base.yaml.nodes import as_go, plain_map
from gitopsmith.base.yaml.write import json_size
from gitopsmith.engines.argocd import SYNC_OPTIONS
from gitopsmith.engines.parts import Install
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.value import Value

ON, OFF = "ServerSideApply=true", "ServerSideApply=false"
WITHOUT_LIMIT = (ON, "Replace=true")

_LIMIT = 255 * 1024  # 256 KiB, less room for the namespace and tracking data that Argo CD adds
WORTH_MEASURING = 32 * 1024  # JSON takes at most six bytes for a character
_APPLIED = re.compile(r"(?:charts/[^/]+/)*(crds|templates)/")
_READER = re.compile(r"(^|/)(templates/|[kK]ustomization)")
_ACTION = re.compile(rb"\{\{[^{}]*\}\}")


class Large(NamedTuple):
    """An object, or text for one. Only rendering would tell for sure, unless it `is_certain`."""

    place: Place
    is_certain: bool = False
    opts_out: bool = False  # by its own annotation


def in_manifest(body: Value) -> Large | None:
    return _measured_manifest(body) if body.size > WORTH_MEASURING else None


def in_source(install: Install) -> list[Large]:
    """What can be seen of a chart or kustomization without rendering it."""
    settings = install.deployment.settings
    folder = settings.local_chart or settings.kustomization
    found = _in_folder(folder, settings.skip_crds) if folder else []
    return found + _in_values(install.values) if install.values else found


@lru_cache(maxsize=256)  # most clusters get the same object
def _measured_manifest(body: Value) -> Large | None:
    meter.charge(body.size // 64, body.place)
    return measured(body.plain(), body.place, is_certain=True)


def _in_values(value: Value) -> list[Large]:
    """Texts that would make any object too large."""
    if value.size <= _LIMIT:
        return []
    if isinstance(value.data, str):
        return [Large(value.place)]
    items = value.data.values() if isinstance(value.data, dict) else value.data
    meter.charge(len(items), value.place)
    return [large for item in items for large in _in_values(item)]


@lru_cache(maxsize=16)
def _in_folder(folder: LocalChart | LocalKustomization, skip_crds: bool) -> list[Large]:
    is_chart = isinstance(folder, LocalChart)
    found: list[Large] = []
    for name, content in folder.files.items():
        if len(content) > WORTH_MEASURING and _is_used(name, folder, skip_crds):
            place = Place(File(f"{folder.path}/{name}" if is_chart else name))
            # Helm applies crds/ as it is. A template may be switched off, and a patch may remove.
            found += _in_file(content, place, is_certain=is_chart and name.startswith("crds/"))
    return found


def _is_used(name: str, folder: LocalChart | LocalKustomization, skip_crds: bool) -> bool:
    """Whether Helm applies the file, or a template or kustomization names it or its folder."""
    if isinstance(folder, LocalChart) and (applied := _APPLIED.match(name)):
        return applied[1] == "templates" or not skip_crds
    meter.charge(len(folder.files))
    parent, _, file = name.rpartition("/")
    mentions = file.encode(), f"{posixpath.basename(parent) or '.'}/*".encode()
    readers = (content for path, content in folder.files.items() if _READER.search(path))
    return any(mention in content for content in readers for mention in mentions)


def _in_file(content: bytes, place: Place, is_certain: bool) -> list[Large]:
    found = []
    for document in re.split(rb"(?m)^---\s", content):
        if len(document) <= WORTH_MEASURING:
            continue
        if body := _as_object(document if is_certain else _ACTION.sub(b"", document)):
            if large := measured(body, place, is_certain):
                found.append(large)
        elif json_size(document.decode(errors="replace")) > _LIMIT:
            found.append(Large(place))  # such as a dashboard for a ConfigMap
    return found


def _as_object(document: bytes) -> dict[str, Json] | None:
    try:
        node = read_document(document, "", Problems())
    except GitopsmithError:
        return None  # charts and kustomizations hold files of any kind
    return plain_map(as_go(node)) if node.get("kind") else None


def measured(body: Mapping[str, object], place: Place, is_certain: bool) -> Large | None:
    annotations = plain_map(plain_map(body.get("metadata")).get("annotations"))
    options = str(annotations.get(SYNC_OPTIONS))
    if any(option in options for option in WITHOUT_LIMIT):
        return None
    # The limit is for all annotations together, so the object's own count twice.
    if json_size(body) + json_size(annotations) <= _LIMIT:
        return None
    return Large(place, is_certain, opts_out=OFF in options)
