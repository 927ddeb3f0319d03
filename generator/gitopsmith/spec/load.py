"""Read a spec and its included files, and check all that can be checked without a cluster."""

import posixpath
from collections.abc import Iterator
from functools import reduce

from gitopsmith.base import limits, meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map, merge_maps
from gitopsmith.base.yaml.nodes import list_at, map_at, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error, suggest
from gitopsmith.spec.clusters import ClusterReader
from gitopsmith.spec.format import VERSION, Format
from gitopsmith.spec.inputs import Inputs, build_products, refuse_conflict
from gitopsmith.spec.model import Entry, Policy, Spec
from gitopsmith.spec.projects import ProjectReader
from gitopsmith.spec.services import ServiceReader, scalars_in
from gitopsmith.spec.shape import Reading, Record, read_quietly
from gitopsmith.system.source import Source, inside, is_glob, with_final_newline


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
        projects = ProjectReader(self._format, self._problems)
        project = projects.project(root, engine)
        installations = projects.installations(root, project, engine)
        self._inputs = Inputs(self._source, self._problems, build_products(project.node))
        self._inputs.refuse_encrypted(file_name, Place(File(file_name)))
        files = [root, *self._included(root, project.path)]
        entries = ClusterReader(self._format, installations, self._problems)
        groups = entries.groups(self._entries(files, "groups", self._layers))
        if len(groups) > limits.GROUPS:
            message = f"there are more groups than the limit of {limits.GROUPS:,}"
            raise error(message, list(groups.values())[limits.GROUPS].place)
        clusters = entries.clusters(self._entries(files, "clusters", self._layers))
        reader = ServiceReader(groups, clusters, self._problems)
        reader.add_templates([entry for entry, _ in self._entries(files, "templates", {})])
        written = self._entries(files, "services", {})
        services = {entry.name: reader.service(entry) for entry, _ in written}
        _, flawed = read_quietly(self._format.root.fields["defaults"], root.get("defaults"))
        if shared := self._shared(files):
            root = with_entry(root, "shared", shared)
        rules = self._policies(files, reader)
        stages = reader.stages(root.get("stages"))
        sections = (
            installations,
            groups,
            clusters,
            reader.templates,
            services,
            services,
            rules,
            stages,
        )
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
                data, flawed = read_quietly(shape.item, node)
                taken[name] = Entry(name, key, node, flawed)
                yield taken[name], data or {}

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
