"""Keys that a merge's override sets, and that nothing in the set reads."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import Trail, at, is_true, list_at, map_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan import ApplicationSet, ArgoScan
from gitopsmith.engines.argocd.scan.generators import generators_of
from gitopsmith.problems.rule import Finding, Rule

_TAG = re.compile(r"\{\{-?(.*?)-?\}\}", re.DOTALL)
_FIELDS = re.compile(r"(?<![\w.])(?:\$\w*)?\.(\w+(?:\.\w+)*)")
_QUOTED = re.compile(r'["`]([^"`]*)["`]')
_WHOLE_ROW = re.compile(r"(?<![\w)])[.$](?![\w.])")
_BY_NAME = re.compile(r'\b(index|get|hasKey) +[.$] +"|\bdig +"')


MERGE_OVERRIDE_UNUSED = Rule(
    "merge-override-unused",
    "warning",
    "A merge's override sets a key that nothing reads.",
    """The row sets `release`, and the template reads `.values.release`. Write `values:
    {release: 1.5.0}`.""",
)


def check(scan: ArgoScan) -> Iterator[Finding]:
    for each in scan.sets:
        merges = list(filter(map_at, generators_of(each.node, "merge")))
        if merges and not each.kustomized_by and not each.failure:
            yield from _Overrides(each).check(merges)


class _Overrides:
    def __init__(self, found: ApplicationSet) -> None:
        self._go = is_true(found.node, "spec.goTemplate")
        self._read: set[Trail] = set()  # by placeholders; the empty trail is the whole row
        self._matched: set[str] = set()  # by merge keys and selectors
        for trail, node in walk(at(found.node, "spec")):
            if "mergeKeys" in trail or "selector" in trail:
                self._matched.add(node.text)
            for tag in _TAG.findall(node.text):
                self._read.update(self._reads(tag))

    def _reads(self, tag: str) -> Iterator[Trail]:
        if not self._go:
            yield tuple(tag.strip(" .").split("."))  # a leading dot is reported on its own
            return
        yield from (tuple(chain.split(".")) for chain in _FIELDS.findall(tag))
        bare = _QUOTED.sub('""', tag)
        if whole := len(_WHOLE_ROW.findall(bare)):
            yield from ((name,) for name in _QUOTED.findall(tag))
            if whole > len(_BY_NAME.findall(bare)):
                yield ()

    def check(self, merges: list[Node]) -> Iterator[Finding]:
        for child in (each for merge in merges for each in list_at(merge, "generators")[1:]):
            for row in list_at(child, "list.elements"):
                yield from self._row(dict(self._leaves(row, ())))
            for kind in ("clusters", "git"):
                # A git row also holds its file's keys, so there only a near miss tells.
                values = self._leaves(at(child, f"{kind}.values"), ("values",))
                yield from self._row(dict(values), is_whole=kind == "clusters")

    def _leaves(self, node: Node | None, above: Trail) -> Iterator[tuple[Trail, Node]]:
        for key, child in map_at(node).items():
            trail = (*above, key) if self._go else (*above, *key.split("."))
            if map_at(child):
                yield from self._leaves(child, trail)
            elif node and ".".join(trail) not in self._matched and trail[0] not in self._matched:
                yield trail, node.keys[key]

    def _row(self, leaves: dict[Trail, Node], is_whole: bool = True) -> Iterator[Finding]:
        unread = [
            trail
            for trail in leaves
            if not any(trail[: len(each)] == each[: len(trail)] for each in self._read)
        ]
        for trail in unread:
            last = trail[-1].rpartition(".")[2]
            meant = min((x for x in self._read if x[-1] == last and x not in leaves), default=None)
            # Beside a key that works, another may be a mere note.
            if meant or (is_whole and len(unread) == len(leaves)):
                message = f"nothing in the set reads {'.'.join(trail)}, so it overrides nothing"
                help = "use a key that the template reads"
                if meant:
                    help = f"the template reads {'.'.join(meant)}; nest the key like that"
                yield MERGE_OVERRIDE_UNUSED.at(leaves[trail].place, message, help)
