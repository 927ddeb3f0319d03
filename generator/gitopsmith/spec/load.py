"""Read a spec and its included files, and check all that can be checked without a cluster."""

import posixpath
from collections.abc import Iterator
from functools import reduce
from itertools import count

from gitopsmith.base import limits, meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map, merge_maps
from gitopsmith.base.yaml.nodes import (
    list_at,
    map_at,
    scalars,
    text_at,
    walk,
    with_data,
    with_entry,
)
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.base.yaml.write import flow
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error, suggest
from gitopsmith.spec.format import VERSION, Format
from gitopsmith.spec.inputs import Inputs, build_products, refuse_conflict
from gitopsmith.spec.model import Cluster, Entry, Policy, Project, Spec
from gitopsmith.spec.names import LABEL_VALUE
from gitopsmith.spec.references import has_reference
from gitopsmith.spec.services import ServiceReader, refuse_tags, scalars_in
from gitopsmith.spec.shape import Reading, Record, Shape
from gitopsmith.system.source import Source, inside, is_glob, with_final_newline

# Stands in for a broken `project`, so that the other errors are found in the same run.
_STAND_IN: Map = {"name": "project", "repo": "https://example.invalid/repo.git"}


def load(
    format: Format, source: Source, file_name: str, problems: Problems, engine: str | None = None
) -> Spec:
    """The spec, less what is wrong with it: that goes to `problems`."""
    if engine is not None and engine not in format.engines:
        raise error(f"unknown engine {engine}", help=suggest(str(engine), format.engines))
    if source.is_past:
        problems.tolerate_secrets()  # nobody can mend the past
    return _Loader(format, source, problems).spec(file_name, engine)


class _Loader:
    def __init__(self, format: Format, source: Source, problems: Problems) -> None:
        self._format, self._source, self._problems = format, source, problems
        self._inputs = Inputs(source, problems)
        self._selector_ranks = count(1)
        self._layers: dict[str, Entry] = {}  # the groups and the clusters

    def spec(self, file_name: str, engine: str | None) -> Spec:
        root = self._document(file_name)
        version = root.get("version")
        if version and type(version.data) is int and version.data > VERSION:
            message = f"this spec has format version {version.data}: upgrade gitopsmith"
            raise error(message, version.place, f"this one reads up to version {VERSION}")
        self._check_shape(self._format.root, root)
        if not isinstance(root.data, dict):
            raise GitopsmithError(*self._problems)
        project = self._project(root, engine)
        self._inputs = Inputs(self._source, self._problems, build_products(project.node))
        self._inputs.refuse_encrypted(file_name, Place(File(file_name)))
        files = [root, *self._included(root, project.path)]
        groups = {entry.name: entry for entry, _ in self._entries(files, "groups", self._layers)}
        if len(groups) > limits.GROUPS:
            message = f"there are more groups than the limit of {limits.GROUPS:,}"
            raise error(message, list(groups.values())[limits.GROUPS].place)
        clusters = {
            entry.name: self._cluster(entry, data, project, groups)
            for entry, data in self._entries(files, "clusters", self._layers)
        }
        reader = ServiceReader(groups, self._layers, self._problems)
        reader.add_templates([entry for entry, _ in self._entries(files, "templates", {})])
        entries = self._entries(files, "services", {})
        services = {entry.name: reader.service(entry) for entry, _ in entries}
        _, flawed = _read_quietly(self._format.root.fields["defaults"], root.get("defaults"))
        if shared := self._shared(files):
            root = with_entry(root, "shared", shared)
        rules = self._policies(files, reader)
        stages = reader.stages(root.get("stages"), clusters)
        sections = groups, clusters, reader.templates, services, services, rules, stages
        spec = Spec(self._format, self._source, root, files, flawed, project, *sections)
        spec.check_size()
        return spec

    def _shared(self, files: list[Node]) -> Node | None:
        """The `shared` of all files together. No file is above another, so none may overlap."""

        def joined(first: Node, second: Node) -> Node:
            if first.tag or second.tag or not type(first.data) is type(second.data) is dict:
                help = f"it is first defined at {first.place}; override it in a group or a cluster"
                self._problems.error("this shared value is defined twice", second.place, help)
                return first
            meter.charge(len(first.data) + len(second.data), second)
            data = merge_maps(first.data, second.data, joined)
            return with_data(first, data, second.keys | first.keys)

        given = [shared for file in files if (shared := file.get("shared"))]
        return reduce(joined, given) if given else None

    def _document(self, path: str) -> Node:
        content = self._source.read(path)
        self._inputs.refuse_locked(path, content)
        refuse_conflict(path, content)
        return read_document(with_final_newline(content), path, self._problems, TAGS)

    def _check_shape(self, shape: Record, node: Node) -> None:
        reading = Reading()
        shape.read(node, "", reading)
        self._problems.absorb(GitopsmithError(*reading.problems))

    def _included(self, root: Node, generated: str) -> Iterator[Node]:
        """The document of each file that `include` leads to."""
        seen = {root.file.name}
        patterns = scalars_in(root.get("include"))
        named = {posixpath.normpath(pattern.text) for pattern in patterns} | seen
        for pattern in patterns:
            for path in self._paths_of(pattern, generated, named):
                if path in seen:
                    continue
                seen.add(path)
                try:
                    self._inputs.refuse_private(path, pattern.place)
                    node = self._document(path)
                except GitopsmithError as failure:
                    self._problems.absorb(failure)
                    continue
                self._check_shape(self._format.included, node)
                yield node

    def _paths_of(self, pattern: Node, generated: str, named: set[str]) -> list[str]:
        """The files that one entry of `include` stands for."""
        place = pattern.place
        if is_glob(pattern.text):
            paths = self._inputs.readable(self._source.glob(pattern.text, place, generated), place)
            if not paths:
                self._report_no_match(pattern.text, place, generated)
            return self._inputs.without_ignored(paths, place, named)
        path = inside(pattern.text, place)
        kind = self._source.kind(path, place)
        if kind is None:
            self._problems.absorb(self._source.missing(path, place))
        elif kind == "folder":
            self._problems.error(f"{path} is a folder", place, f"write {path}/*.yaml")
        return [path] if kind == "file" else []

    def _report_no_match(self, glob: str, place: Place, generated: str) -> None:
        """Warn of a glob without files. Refuse it if files with the other suffix would match."""
        message = f"{glob} matches no file"
        stem, suffix = posixpath.splitext(glob)
        other = stem + {".yaml": ".yml", ".yml": ".yaml"}.get(suffix, suffix)
        if other != glob and self._source.glob(other, place, generated):
            help = f"write {other}"
            self._inputs.mistakes.refuse_unless_allowed("absent-path", message, place, help)
        else:
            self._problems.warn(message, place)

    def _project(self, root: Node, engine: str | None) -> Project:
        node = root.get("project") or root
        checked, _ = _read_quietly(self._format.root.fields["project"], root.get("project"))
        data = checked or _STAND_IN
        for _, leaf in scalars(root.get("project")):
            if has_reference(leaf.data):
                self._problems.error("`project` cannot hold references", leaf.place, "write it out")
        refuse_tags((part for _, part in walk(root.get("project"))), self._problems)
        for entry in scalars_in(node.get("buildProducts")):
            self._check_build_product(entry)
        charts = (node.get("credentials") or node).get("charts")
        if charts and (repos := charts.get("repos")) and repos.data == []:
            self._problems.error("no repo would get these credentials", repos.place, "list its URL")
        engine = engine or data.get("engine", self._format.default_engine)
        engine_format = self._format.engines[engine]
        options = {**engine_format.project_defaults, **data.get(engine, {})}
        return Project(
            name=data["name"],
            repo=data["repo"],
            branch=data.get("branch", "main"),
            path=posixpath.normpath(data.get("path", "deploy")),
            engine=engine,
            root_name=data.get("rootName"),
            credentials=data.get("credentials", {}),
            engine_options=options,
            target_label=engine_format.target_label(options),
            node=node,
        )

    def _check_build_product(self, entry: Node) -> None:
        try:
            inside(entry.text, entry.place)
        except GitopsmithError as failure:
            self._problems.absorb(failure)
        if "*" in entry.text:
            message = "a build product is a file or a folder, and not a glob"
            self._problems.error(message, entry.place, "name the folder")

    def _entries(
        self, files: list[Node], section: str, taken: dict[str, Entry]
    ) -> Iterator[tuple[Entry, Map]]:
        """Each entry of a section, with its checked data. Each is also added to `taken`."""
        shape = self._format.sections[section]
        for file in files:
            for name, node in map_at(file, section).items():
                key = file.data[section].keys[name]
                if name in taken:
                    help = f"it is first defined at {taken[name].place}"
                    if taken is self._layers:
                        help += "; groups and clusters share one set of names"
                    self._problems.error(f"{name} is defined twice", key.place, help)
                    continue
                data, flawed = _read_quietly(shape.item, node)
                taken[name] = Entry(name, key, node, flawed)
                yield taken[name], data or {}

    def _cluster(
        self, entry: Entry, data: Map, project: Project, groups: dict[str, Entry]
    ) -> Cluster:
        selector = data.get("selector")
        if "selector" in map_at(entry.node):
            self._check_selector(entry, selector, "target" in data)
        target = None if selector is not None else data.get("target", entry.name)
        if target and project.target_label and not LABEL_VALUE.accepts(target):
            message = f"{target} cannot be a value of the label {project.target_label}"
            place = (entry.node.get("target") or entry.key).place
            self._problems.error(message, place, LABEL_VALUE.rule)
        engine = self._format.engines[project.engine]
        own_groups = self._known_groups(scalars_in(entry.node.get("groups")), groups)
        highest_first = [entry, *(groups[name] for name in reversed(own_groups))]
        versions = (text_at(layer.node, "kubernetes") for layer in highest_first)
        return Cluster(
            **vars(entry),
            groups=own_groups,
            kubernetes=next(filter(None, versions), ""),
            target=target,
            selector=selector,
            rank=0 if selector is None else next(self._selector_ranks),
            workspace=engine.workspace(project.engine_options, target, data.get("workspace")),
        )

    def _policies(self, files: list[Node], reader: ServiceReader) -> dict[str, Policy]:
        policies = {}
        for entry, data in self._entries(files, "rules", {}):
            node = entry.node
            if not data:
                if not entry.flawed:
                    self._problems.error(f"rules.{entry.name} needs assert", entry.place)
                continue
            if "kinds" in node.data and not list_at(node, "kinds"):
                help = "list some, or remove it to run the rule once for each deployment"
                self._problems.error("`kinds` lists no kind", node.keys["kinds"].place, help)
            policies[entry.name] = Policy(
                **vars(entry),
                only=reader.layers_in(node.get("only")) if node.get("only") else None,
                excluded=reader.layers_in(node.get("except")),
                kinds=tuple(data.get("kinds", ())),
                assertion=node.data["assert"],
                message=data.get("message", "").strip(),
                severity=data.get("severity", "error"),
            )
        return policies

    def _known_groups(self, names: list[Node], known: dict[str, Entry]) -> tuple[str, ...]:
        for node in names:
            if node.text not in known:
                help = suggest(node.text, known) or "define it under `groups` or `clusters`"
                self._problems.error(f"{node.text} is not a group", node.place, help)
        return tuple(dict.fromkeys(node.text for node in names if node.text in known))

    def _check_selector(self, entry: Entry, selector: Map | None, has_target: bool) -> None:
        node = entry.node.data["selector"]
        if has_target:
            self._problems.error("a cluster has `target` or `selector`, not both", node.place)
        if node.data is None:
            self._problems.error("this selector is empty", node.place, "write {} to match all")
        for key, value in map_at(node, "matchLabels").items():
            if value.data is None:
                self._problems.error(f"the label {key} has no value", value.place, 'write ""')
        for term in (selector or {}).get("matchExpressions", ()):
            if bool(term.get("values")) != (term["operator"] in ("In", "NotIn")):
                help = "In and NotIn need values; Exists and DoesNotExist take none"
                self._problems.error(f"{flow(term)} is not a valid requirement", node.place, help)


def _read_quietly(shape: Shape, node: Node | None) -> tuple[Map | None, bool]:
    """A node's checked data, and whether it has errors. Those were reported with its file."""
    reading = Reading()
    return shape.read(node, "", reading) if node else None, bool(reading.problems)
