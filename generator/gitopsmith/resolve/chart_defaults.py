"""Refuse an image tag in a local chart's own values.yaml that Helm would turn into another.

The file is copied as it is, so the tag cannot be made text on the way, as one in the spec is.
"""

import re
from collections.abc import Iterator
from functools import cache

from gitopsmith.base import meter
from gitopsmith.base.trees import descend, entries
from gitopsmith.base.yaml.ambiguity import is_printed_with_exponent
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import loses_spelling
from gitopsmith.kube.image import is_image_version
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.scalars import NUMBER
from gitopsmith.spec.mistakes import Mistakes

# Most files have no such line, and need not be parsed.
_BARE_NUMBER = re.compile(rb"(?i)(tag|version|digest): +(&\S+ +)?\d[\d_e]*+\.?\d*+[\s,}]")

Tag = tuple[tuple[str, ...], Node]  # with the keys that lead to it


class ChartDefaults:
    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._misread_tags = cache(_misread_tags)

    def check(self, deployment: Deployment) -> None:
        chart = deployment.settings.local_chart
        if chart is None or chart.ref:  # nobody can mend a pinned chart
            return
        for path, tag in self._misread_tags(chart):
            last, rest = descend(deployment.values, path)
            if rest and isinstance(last.data, dict):  # no value of the spec replaces it
                message = f"Helm reads the tag {tag.text} as a number, so another image would run"
                help = f'write "{tag.text}"'
                self._mistakes.refuse_unless_allowed(
                    NUMBER, message, tag.place, help, **deployment.on
                )


def _misread_tags(chart: LocalChart) -> list[Tag]:
    content = chart.files.get("values.yaml", b"")
    if not _BARE_NUMBER.search(content + b"\n"):
        return []
    try:
        root = read_document(content, f"{chart.path}/values.yaml", Problems())
    except GitopsmithError:
        return []  # Helm will say what is wrong with it
    return list(_misread_below(root, ()))


def _misread_below(parent: Node, path: tuple[str, ...]) -> Iterator[Tag]:
    meter.charge(len(entries(parent)))
    for key, node in entries(parent).items():
        if isinstance(node.data, dict):
            yield from _misread_below(node, (*path, key))
        elif _is_misread_number(node) and is_image_version((*path, key), [parent]):
            yield (*path, key), node


def _is_misread_number(node: Node) -> bool:
    if type(node.data) not in (int, float):
        return False
    return loses_spelling(node.text, node.data) or is_printed_with_exponent(node.data)
