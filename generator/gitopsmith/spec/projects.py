"""Read `project` and `installations`: where the generated folders go, and for which engine."""

import posixpath
from dataclasses import replace
from itertools import permutations

from gitopsmith.base.trees import Map, merge_maps
from gitopsmith.base.yaml.nodes import map_at, place_of, scalars, text_at, walk, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.spec.format import Format
from gitopsmith.spec.model import Project
from gitopsmith.spec.references import has_reference
from gitopsmith.spec.services import refuse_tags, scalars_in
from gitopsmith.spec.shape import read_quietly
from gitopsmith.system.source import inside

# Stands in for a broken `project`, so that the other errors are found in the same run.
_STAND_IN: Map = {"name": "project", "repo": "https://example.invalid/repo.git"}


class ProjectReader:
    def __init__(self, format: Format, problems: Problems) -> None:
        self._format, self._problems = format, problems

    def project(self, root: Node, engine: str | None) -> Project:
        """The `project` of a spec's document. `engine` takes the place of its own."""
        self._check_plain(root, "project")
        node = root.get("project") or root
        for entry in scalars_in(node.get("buildProducts")):
            self._check_build_product(entry)
        return self._project(node, engine)

    def installations(self, root: Node, project: Project, engine: str | None) -> dict[str, Project]:
        """Each installation's project, by its name. A spec without any has one, named ""."""
        given = map_at(root, "installations")
        if not given:
            return {"": project}
        if engine:
            place = place_of(root, "installations")
            raise error(
                "--engine cannot stand for several installations", place, "set `engine` there"
            )
        self._check_plain(root, "installations")
        paths = {name: text_at(node, "path") for name, node in given.items()}
        # An estate that exists keeps its folder, and then the others cannot lie inside that.
        keeps_folder = any(posixpath.normpath(path) == project.path for path in paths.values())
        installations = {}
        for name, node in given.items():
            default = f"{project.path}{'-' if keeps_folder else '/'}{name}"
            keys = {key: item for key, item in map_at(node).items() if key != "context"}
            merged = _overlaid(project.node, with_data(node, keys))
            installations[name] = replace(
                self._project(merged, None),
                path=posixpath.normpath(paths[name] or default),
                installation=name,
                context=text_at(node, "context") or None,
            )
        self._check_folders(root, installations)
        return installations

    def _project(self, node: Node, engine: str | None) -> Project:
        checked, _ = read_quietly(self._format.root.fields["project"], node)
        data = checked or _STAND_IN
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

    def _check_plain(self, root: Node, key: str) -> None:
        """Refuse references and tags in a section, which is read before any has a value."""
        for _, leaf in scalars(root.get(key)):
            if has_reference(leaf.data):
                self._problems.error(f"`{key}` cannot hold references", leaf.place, "write it out")
        refuse_tags((part for _, part in walk(root.get(key))), self._problems)

    def _check_build_product(self, entry: Node) -> None:
        try:
            inside(entry.text, entry.place)
        except GitopsmithError as failure:
            self._problems.absorb(failure)
        if "*" in entry.text:
            message = "a build product is a file or a folder, and not a glob"
            self._problems.error(message, entry.place, "name the folder")

    def _check_folders(self, root: Node, installations: dict[str, Project]) -> None:
        """Refuse a folder that lies in another: each is written and tidied by itself."""
        for inner, outer in permutations(installations.values(), 2):
            # Some file systems take `Deploy` for `deploy`.
            if f"{inner.path}/".lower().startswith(f"{outer.path}/".lower()):
                message = f"the folder {inner.path} of {inner.installation} lies within"
                message += f" the folder {outer.path} of {outer.installation}"
                place = place_of(root, f"installations.{inner.installation}.path")
                self._problems.error(message, place, "give each a `path` beside the other")
                return


def _overlaid(low: Node, high: Node) -> Node:
    """Two nodes merged: maps key by key. All else replaces, but a key with nothing after it."""
    if not (isinstance(low.data, dict) and isinstance(high.data, dict)):
        return low if high.data is None and not high.text else high
    return with_data(high, merge_maps(low.data, high.data, _overlaid), low.keys | high.keys)
