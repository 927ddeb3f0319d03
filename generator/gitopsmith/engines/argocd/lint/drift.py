"""Entries of `ignoreDifferences` that can match nothing."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import is_set, list_at, place_of, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.scan import ArgoScan
from gitopsmith.kube.object import GROUP_OF
from gitopsmith.problems.rule import Finding, Rule

_WHAT = ("jsonPointers", "jqPathExpressions", "managedFieldsManagers")
_SLASH_IN_KEY = re.compile(r"(.*/metadata/(?:annotations|labels)/)(.+/.+)")
_STAYS = ", so the drift stays"


DRIFT_RULE_NOOP = Rule(
    "drift-rule-noop",
    "warning",
    "A rule to ignore drift can match nothing.",
    """On Argo CD, that is an `ignoreDifferences` entry with a wrong or missing `group`, a `*`
    in its `name`, no field, or a pointer such as `.spec.replicas`. In a label's or
    annotation's key, write `/` as `~1`.""",
)


def check(scan: ArgoScan) -> Iterator[Finding]:
    seen = set()
    for application in scan.unpatched:
        for entry in list_at(application.node, "spec.ignoreDifferences"):
            key = entry.place, repr(entry.plain())
            if key not in seen and isinstance(entry.data, dict):
                seen.add(key)
                yield from filled_in(_entry(entry))


def _entry(entry: Node) -> Iterator[Finding]:
    yield from _group(entry)
    if entry.data.keys() <= {"group", "kind", "name", "namespace"}:
        message = f"this entry names no field{_STAYS}"
        yield DRIFT_RULE_NOOP.at(place_of(entry, "kind"), message, f"add {' or '.join(_WHAT)}")
    for key in ("name", "namespace") if not is_set(entry, "managedFieldsManagers") else ():
        if (node := entry.get(key)) and "*" in node.text:
            message = f"a {key} is no pattern here, and nothing is called {node.text}{_STAYS}"
            yield DRIFT_RULE_NOOP.at(node.place, message, f"leave {key} out to match any")
    for pointer in list_at(entry, "jsonPointers"):
        yield from _pointer(pointer)


def _group(entry: Node) -> Iterator[Finding]:
    group, kind = texts_at(entry, "group", "kind")
    if not kind.isalnum() or re.search(r"[*?\[{]", group):
        return
    right = GROUP_OF.get(kind)
    is_no_group = "/" in group or group in ("v1", "core")
    if is_no_group or (group in GROUP_OF.values() and group != right):
        has = f"the group {group}" if group else "the core group, which an empty group means,"
        help = {None: "give the kind's API group, without a version", "": "leave group out"}
        place = place_of(entry, "group" if group else "kind")
        message = f"{has} has no {kind}{_STAYS}"
        yield DRIFT_RULE_NOOP.at(place, message, help.get(right, f"write group: {right}"))


def _pointer(node: Node) -> Iterator[Finding]:
    text = node.text
    if not text.startswith(("/", "./", "#/")):  # what precedes the first slash is passed over
        message = f"{text} is not a JSON pointer{_STAYS}"
        yield DRIFT_RULE_NOOP.at(node.place, message, "write it like /spec/replicas")
    elif "*" in text or re.search(r"\[\d*\]", text):
        message = f"a JSON pointer has no wildcards or brackets, and {text} names nothing{_STAYS}"
        yield DRIFT_RULE_NOOP.at(node.place, message, "use jqPathExpressions")
    elif found := _SLASH_IN_KEY.fullmatch(text):
        message = f"the slash in {found[2]} starts another step of the pointer{_STAYS}"
        help = f"write {found[1]}{found[2].replace('/', '~1')}"
        yield DRIFT_RULE_NOOP.at(node.place, message, help)
