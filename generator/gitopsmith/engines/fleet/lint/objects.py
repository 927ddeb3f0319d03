"""The Kubernetes objects that a deployment holds, as far as they show without running Helm."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.engines.fleet.scan import Deployment
from gitopsmith.engines.fleet.scan.raw import raw_objects
from gitopsmith.errors import File, Place
from gitopsmith.lint.common import join
from gitopsmith.yaml.nodes import text_at
from gitopsmith.yaml.read import Node

_KIND = re.compile(r"""^kind: *["']?(\w+)""", re.MULTILINE)
_NAME = re.compile(r"""^metadata:\n(?: .*\n)*? {1,4}name: *["']?([\w.-]+)["']? *$""", re.MULTILINE)
_CONDITION = re.compile(r"\{\{-?\s*(if|with|range|define|end)\b")


class Object(NamedTuple):
    kind: str
    name: str  # empty if a template decides it
    namespace: str
    place: Place
    node: Node | None  # None for a chart's template
    certain: bool = True  # no condition or patch can remove it


def objects_of(deployment: Deployment) -> Iterator[Object]:
    chart = deployment.chart
    templates = f"{join(chart.path, 'templates')}/" if chart and chart.path else None
    for file in deployment.files:
        if file.role in ("manifest", "kustomize"):
            for node in raw_objects(deployment.reader.parse(file.path)):
                name, namespace = (text_at(node, f"metadata.{x}") for x in ("name", "namespace"))
                kind = node.data["kind"]
                certain = not node.get("$patch")
                yield Object(kind.text, name, namespace, kind.place, node, certain)
        elif file.role == "template" or (templates and file.path.startswith(templates)):
            text = deployment.reader.content(file.path).decode(errors="replace")
            yield from _in_template(File(file.path, text.replace("\r\n", "\n")))


def _in_template(file: File) -> Iterator[Object]:
    for found in _KIND.finditer(file.text):
        before = file.text[: found.start()]
        words = _CONDITION.findall(before)
        name = _NAME.search(file.text[found.start() :].partition("\n---")[0])
        place = Place(file, before.count("\n") + 1, 1, len(found[0]))
        certain = words.count("end") * 2 == len(words) and "helm.sh/hook" not in file.text
        yield Object(found[1], name[1] if name else "", "", place, None, certain)
