"""Where a spec names a cluster or a service: in lists, overrides and the assertions of rules."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import list_at, map_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.model import Entry, Spec, names_in

_STRING = r"""[rR]?(?:"[^"\n]*"|'[^'\n]*')"""
_LIST = rf"\[\s*(?:{_STRING}\s*,?\s*)*\]"
_STRING_OR_COMMENT = re.compile(r"""//[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")

# What may stand around a name. A `+` or a `.` beside a text would make it part of something else.
_COMPARED_AFTER = re.compile(rf"\s*(?:[=!]=\s*({_STRING})|in\s*({_LIST}))(?!\s*[+.\[])")
_COMPARED_BEFORE = re.compile(rf"(?:^|[(,&|?:])\s*({_STRING})\s*[=!]=\s*\Z")
_TESTED = re.compile(rf"\s*\.(startsWith|endsWith|contains|matches)\(\s*({_STRING})\s*\)")


class Mentions(NamedTuple):
    """The places at which one entry of a spec, or its top level, names a cluster."""

    file: str
    path_in_file: tuple[str, ...]  # to the holder
    holder: Node
    nodes: dict[tuple[str, str], Node]  # by their paths within the holder


def cluster_mentions(spec: Spec, name: str) -> Iterator[Mentions]:
    """Where a cluster is the key of an override, or an item of a list such as `only`.

    It may be joined with label groups there, as in `shops+pi`.
    """
    if nodes := _items_named(name, spec.node, "stages"):
        yield Mentions(spec.file_name, (), spec.node, nodes)
    sections: dict[str, Mapping[str, Entry]] = {
        "clusters": spec.entries,
        "templates": spec.templates,
        "services": spec.definitions,
        "rules": spec.rules,
    }
    for section, entries in sections.items():
        for entry in entries.values():
            nodes = {}
            for layer in map_at(entry.node, "overrides"):
                if name in names_in(layer):
                    nodes["overrides", layer] = entry.node.data["overrides"].keys[layer]
            nodes |= _items_named(name, entry.node, "only", "except", "yieldsTo")
            if nodes:
                yield Mentions(entry.place.file.name, (section, entry.name), entry.node, nodes)


def _items_named(name: str, holder: Node, *list_keys: str) -> dict[tuple[str, str], Node]:
    return {
        (key, str(index)): item
        for key in list_keys
        for index, item in enumerate(list_at(holder, key))
        if name in names_in(item.text)
    }


def dependencies(spec: Spec) -> Iterator[tuple[Entry | None, Node]]:
    """Each item of any `dependsOn`, with the entry that holds it: None for the top level."""
    yield from ((None, item) for item in list_at(spec.node, "defaults.dependsOn"))
    for scope in spec.scopes:
        yield from ((scope, item) for item in list_at(scope.node, "defaults.dependsOn"))
    for entry in (*spec.templates.values(), *spec.definitions.values()):
        for layer in (entry.node, *map_at(entry.node, "overrides").values()):
            yield from ((entry, item) for item in list_at(layer, "dependsOn"))


def names_service(text: str, spec: Spec, name: str) -> bool:
    """Whether a text is the name of the definition `name`, or of one of its instances."""
    if text in spec.services or text in spec.definitions:
        return text == name or text in spec.made_by[name]
    return spec.definitions[name].makes_instances and text.startswith(f"{name}-")


def renamed_assertions(spec: Spec, variable: str, names: Mapping[str, str]) -> dict[Node, str]:
    """The new text of each assertion that compares the name of a `service` or a `cluster`.

    `names` has each old name with its new one. Raises where a rule's answer could still change.
    """
    texts = {}
    problems = Problems()
    for rule in spec.rules.values():
        text = _renamed_assertion(rule.assertion.text, variable, names)
        if text is None:
            old, new = next(iter(names.items()))
            message = f"the rule {rule.name} reads {variable}.name, which goes from {old} to {new}"
            help = "make the rule fit the new name, and add --keep-rules to say that it does"
            problems.error(message, rule.assertion.place, help)
        elif text != rule.assertion.text:
            texts[rule.assertion] = text
    problems.raise_errors()
    return texts


def _renamed_assertion(assertion: str, variable: str, names: Mapping[str, str]) -> str | None:
    """The assertion with the new names. None if it reads a name in a way that is not understood."""
    code = _STRING_OR_COMMENT.sub(lambda token: " " * len(token[0]), assertion)
    compared: list[tuple[int, int]] = []  # where the texts stand that the name is compared with
    for use in re.finditer(rf"(?<![\w.?]){variable}\b(?:\s*\.\??(\w+))?", code):
        if use[1] is None:
            return None  # it is indexed, or passed on whole
        if use[1] != "name":
            continue
        before = _COMPARED_BEFORE.search(assertion, 0, use.start())
        if after := _COMPARED_AFTER.match(assertion, use.end()):
            if code[: use.start()].rstrip().endswith("+"):
                return None
            compared.append(after.span(1) if after[1] else after.span(2))
        elif test := _TESTED.match(assertion, use.end()):
            if not all(_answers_alike(test[1], test[2], *pair) for pair in names.items()):
                return None
        elif before and not code[use.end() :].lstrip().startswith(("+", ".", "[")):
            compared.append(before.span(1))
        else:
            return None

    for start, end in reversed(compared):
        texts = _with_new_names(assertion[start:end], names)
        if texts is None:
            return None
        assertion = assertion[:start] + texts + assertion[end:]
    return assertion


def _with_new_names(texts: str, names: Mapping[str, str]) -> str | None:
    """Rename within quoted texts. None if they have a new name already, without the old one."""
    listed = {_unquoted(string) for string in re.findall(_STRING, texts)}
    if any(new in listed and old not in listed for old, new in names.items()):
        return None

    def renamed(string: re.Match[str]) -> str:
        name = _unquoted(string[0])
        quote = string[0][-1]
        return f"{quote}{names[name]}{quote}" if name in names else string[0]

    return re.sub(_STRING, renamed, texts)


def _answers_alike(function: str, string: str, old: str, new: str) -> bool:
    """Whether CEL's `name.FUNCTION(string)` surely gives the same for the old and the new name."""
    argument = _unquoted(string)
    if function == "matches":
        pattern = argument if string[0] in "rR" else argument.replace("\\\\", "\\")
        if "[:" in pattern:
            return False  # CEL knows classes such as [[:alpha:]], and Python does not
    else:
        start = "^" if function == "startsWith" else ""
        end = "$" if function == "endsWith" else ""
        pattern = start + re.escape(argument) + end
    try:
        return bool(re.search(pattern, old)) == bool(re.search(pattern, new))
    except re.error:
        return False


def _unquoted(string: str) -> str:
    return string.lstrip("rR")[1:-1]
