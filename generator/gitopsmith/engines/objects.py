"""The Kubernetes objects in a release, as far as they show without running Helm or kustomize."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.object import CRD

# A kustomization with this text may drop any of its objects.
DELETING_PATCH = re.compile(rb"""\$patch["']?: *["']?delete""")

_KIND = re.compile(r"""^kind: *["']?(\w+)""", re.MULTILINE)
_GROUP = re.compile(r"""^apiVersion: *["']?([\w.-]+)/""", re.MULTILINE)
_NAME = re.compile(r"""^metadata:\n(?: .*\n)*? {1,4}name: *["']?([\w.-]+)["']? *$""", re.MULTILINE)
_CRD_GROUP = re.compile(r"""^ {1,4}group: *["']?([\w.-]+)""", re.MULTILINE)
_CRD_KIND = re.compile(r"""^ {1,4}names:\n(?: .*\n){0,40}? +kind: *["']?(\w+)""", re.MULTILINE)
_CONDITION = re.compile(r"\{\{-?\s*(if|with|range|define|end)\b")


class Object(NamedTuple):
    group: str
    kind: str
    name: str  # empty if a template decides it
    namespace: str
    place: Place
    node: Node | None  # None for a chart's template
    certain: bool  # no condition or patch can remove it
    defines: tuple[str, str] | None  # a CRD's group and kind


def in_document(node: Node) -> Object:
    kind = node.data["kind"]
    defines = text_at(node, "spec.group"), text_at(node, "spec.names.kind")
    return Object(
        group=text_at(node, "apiVersion").rpartition("/")[0],
        kind=kind.text,
        name=text_at(node, "metadata.name"),
        namespace=text_at(node, "metadata.namespace"),
        place=kind.place,
        node=node,
        certain=not node.get("$patch"),
        defines=defines if kind.text == CRD else None,
    )


def in_template(path: str, content: bytes) -> Iterator[Object]:
    file = File(path, content.decode(errors="replace").replace("\r\n", "\n"))
    for found in _KIND.finditer(file.text):
        meter.charge(len(file.text) // 50, Place(file))
        before, after = file.text[: found.start()], file.text[found.start() :].partition("\n---")[0]
        document = before.rpartition("\n---")[2] + after
        words = _CONDITION.findall(before)
        is_crd = found[1] == CRD
        yield Object(
            group=_first(_GROUP, document),
            kind=found[1],
            name=_first(_NAME, after),
            namespace="",
            place=Place(file, before.count("\n") + 1, 1, len(found[0])),
            node=None,
            certain=words.count("end") * 2 == len(words) and "helm.sh/hook" not in file.text,
            defines=(_first(_CRD_GROUP, document), _first(_CRD_KIND, document)) if is_crd else None,
        )


def _first(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    return found[1] if found else ""


def with_their_crds(
    objects: Iterable[Object], others: Iterable[Object]
) -> Iterator[tuple[Object, Object]]:
    """Each of `objects` whose kind one of `others` defines, with that CRD."""
    crds = {each.defines: each for each in others if each.defines and each.certain}
    for each in objects:
        if each.certain and (crd := crds.get((each.group, each.kind))):
            yield each, crd
