"""The values that a Helm source gets: its files, then inline values, then parameters."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from gitopsmith.base import globs, limits
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, merged
from gitopsmith.base.yaml.nodes import as_go, at, is_true, list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan.generators import World
from gitopsmith.engines.argocd.scan.model import Application, AppSource, ValuesLayer
from gitopsmith.engines.argocd.scan.placeholders import Frozen, read_embedded
from gitopsmith.engines.scanning.checks import INVALID_YAML, MISSING_PATH
from gitopsmith.engines.scanning.reader import join
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Rule

VARIABLE = re.compile(r"\$(?:\{([^}]*)\}|([*#$@!?\-0-9]|[A-Za-z_]\w*))")
BUILD_VARIABLES = ("ARGOCD_APP_", "KUBE_")
_WILDCARD = re.compile(r"[*?\[]")
_STEP = re.compile(r"\[([0-9]{1,4})\]|((?:\\.|[^.\[\\])+)")


UNDEFINED_REF = Rule(
    "undefined-ref",
    "error",
    "A value file starts with a $ref that no source has.",
    "Add a source with that `ref`. It works only under `sources`.",
)


class HelmValues:
    """Fills in one source's layers, values, faults and unknowns."""

    def __init__(self, source: AppSource, application: Application, world: World) -> None:
        self._source, self._application = source, application
        self._reader, self._known = world.reader, world.values
        self._helm = at(source.node, "helm")
        lenders = application.sources if list_at(application.node, "spec.sources") else []
        self._lenders = {f"${each.ref}": each for each in lenders if each.ref}

    def read(self) -> None:
        self._files()
        if node := at(self._helm, "valuesObject"):
            self._add("valuesObject", "", node, self._application.keeps_nulls)
        elif node := at(self._helm, "values"):
            try:
                self._add("values", "", read_embedded(node.text, node))
            except Frozen as failure:
                self._source.faults.append(failure.finding)
        for layer in self._source.layers:
            self._source.values = merged(self._source.values, layer.values or {})
        self._parameters()

    def _fault(self, rule: Rule, message: str, place: Place, help: str) -> None:
        self._source.faults.append(rule.at(place, message, help))

    def _add(self, origin: str, path: str, node: Node | None, nulls: bool = True) -> None:
        if node and not isinstance(node.data, dict):
            self._fault(INVALID_YAML, "Helm values must be a map", node.place, "write key: value")
            return
        if node and path and node not in self._known:
            self._known[node] = as_go(node)
        values = self._known[node] if node and path else as_go(node, nulls) or {}
        self._source.layers.append(ValuesLayer(origin, path, values, node))

    def _expand(self, given: str) -> str:
        if "$" not in given:
            return given
        source, application = self._source, self._application
        known = {
            "$": "$",
            "ARGOCD_APP_NAME": application.name,
            "ARGOCD_APP_NAMESPACE": application.destination.namespace,
            "ARGOCD_APP_PROJECT_NAME": application.project,
            "ARGOCD_APP_SOURCE_PATH": text_at(source.node, "path"),
            "ARGOCD_APP_SOURCE_REPO_URL": source.repo,
            "ARGOCD_APP_SOURCE_TARGET_REVISION": source.revision,
        }

        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2] or ""
            if name not in known and name.startswith(BUILD_VARIABLES):
                source.unknown.append(f"${name} is known only when Argo CD renders the chart")
                return found[0]
            return known.get(name, "")

        return VARIABLE.sub(value, given)

    def _locate(self, entry: Node) -> str | None:
        """The path in this repo that an entry names. Otherwise says why there is none."""
        source, (first, _, rest) = self._source, entry.text.partition("/")
        if first in self._lenders:
            owner, path = self._lenders[first], join(".", self._expand(rest))
        elif first.startswith("$") and not first.lstrip("${").startswith(BUILD_VARIABLES):
            message = f"no source has `ref: {first[1:]}`, so {entry.text} is not what is read"
            help = "use `sources`, and give the values' repo that ref"
            help = suggest(first, self._lenders) or help
            self._fault(UNDEFINED_REF, message, entry.place, help)
            return None
        else:
            owner, given = source, self._expand(entry.text)
            path = join("." if given.startswith("/") else source.path or ".", given)
        if owner.local and "://" not in entry.text and not VARIABLE.search(path):
            return path
        scheme, has_scheme, _ = entry.text.partition("://")
        where = f"is read through {scheme}://" if has_scheme else "is not in this checkout"
        source.unknown.append(f"the file {entry.text} {where}")
        return None

    def _files(self) -> None:
        located = [(entry, self._locate(entry)) for entry in list_at(self._helm, "valueFiles")]
        named, seen = {path for _, path in located}, set()
        for entry, path in located:
            if path is None:
                self._source.layers.append(ValuesLayer(entry.text, "", None))
                continue
            found = self._matching(path)
            if not found and not is_true(self._helm, "ignoreMissingValueFiles"):
                self._missing(entry, path)
            for file in found:
                if file not in seen and (file == path or file not in named):
                    seen.add(file)
                    self._file(entry.text, file)

    def _missing(self, entry: Node, path: str) -> None:
        if self._source.local and self._reader.kind(self._source.path or ".") != "folder":
            return  # the folder itself is reported
        folder, name = posixpath.split(path)
        help = suggest(name, self._reader.entries(folder or "."))
        message = f"the file {path} is not in the repo, so the chart is not rendered"
        self._fault(MISSING_PATH, message, entry.place, help or "correct the path")

    def _matching(self, path: str) -> list[str]:
        if not (wildcard := _WILDCARD.search(path)):
            return [path] if self._reader.kind(path) == "file" else []
        files = self._reader.files(posixpath.dirname(path[: wildcard.start()]) or ".")
        patterns = globs.choices(path)
        found = (file for file in files if any(globs.double_star(each, file) for each in patterns))
        # A folder's own files come before those of its subfolders.
        return sorted(found, key=lambda file: (file.split("/")[:-1], file))

    def _file(self, origin: str, path: str) -> None:
        parsed = self._reader.parse(path)
        if parsed.is_beyond_us:
            self._source.unknown.append(f"{path} cannot be read here")
            self._source.layers.append(ValuesLayer(origin, "", None))
            return
        if failure := parsed.failure:
            place = failure.place or Place(parsed.file)
            self._fault(INVALID_YAML, failure.message, place, failure.help)
            return
        if len(parsed.documents) > 1:
            self._source.unknown.append(f"{path} holds several documents")
        self._add(origin, path, next(iter(parsed.documents), None))

    def _parameters(self) -> None:
        settings = []
        parameters = list_at(self._helm, "parameters")
        for each in sorted(parameters, key=lambda each: is_true(each, "forceString")):
            name, text = text_at(each, "name"), text_at(each, "value")
            settings.append((name, _set_value(self._expand(text), is_true(each, "forceString"))))
            if text.startswith("{{"):
                self._source.unknown.append(f"Helm cannot parse the parameter {name}")
        for each in list_at(self._helm, "fileParameters"):
            if (entry := each.get("path")) and (path := self._locate(entry)):
                if self._reader.kind(path) != "file":
                    self._missing(entry, path)
                settings.append((text_at(each, "name"), self._reader.parse(path).file.text))
        layer: dict[str, Json] = {}
        for name, value in settings:
            steps = [int(index) if index else _unescape(key) for index, key in _STEP.findall(name)]
            if 0 < len(steps) < limits.NESTING and isinstance(steps[0], str):
                layer = _assigned(layer, steps, value)
                self._source.values = _assigned(self._source.values, steps, value)
        if layer:
            self._source.layers.append(ValuesLayer("parameters", "", layer))


def _unescape(given: str) -> str:
    return re.sub(r"\\(.?)", r"\1", given, flags=re.DOTALL)


def _set_value(given: str, as_text: bool) -> object:
    """What `--set`, or `--set-string`, makes of a value."""
    if given.startswith("{") and given.endswith("}"):
        return [_set_scalar(item, as_text) for item in re.split(r"(?<!\\),", given[1:-1])]
    return _set_scalar(given, as_text)


def _set_scalar(given: str, as_text: bool) -> object:
    given = _unescape(given)
    if as_text:
        return given
    if re.fullmatch(r"0|([1-9]|[-+][0-9])[0-9]{0,18}", given) and abs(int(given)) < 2**63:
        return int(given)
    return {"true": True, "false": False, "null": None}.get(given.lower(), given)


def _assigned(data: object, steps: Sequence[str | int], value: object) -> Any:
    """A copy of the data with the value at that path."""
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        mapping = data if isinstance(data, dict) else {}
        return mapping | {step: _assigned(mapping.get(step), rest, value)}
    padded = list(data) if isinstance(data, list) else []
    padded += [None] * (step + 1 - len(padded))
    padded[step] = _assigned(padded[step], rest, value)
    return padded
