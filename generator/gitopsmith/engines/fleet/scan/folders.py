"""Read one bundle's folder: its fleet.yaml, its values files and what it carries."""

import posixpath
from collections.abc import Iterator

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import at, is_set, list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import ignore_patterns, why_not_carried
from gitopsmith.engines.fleet.fields import FLEET_YAML, FleetDecoder
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization, ValuesSource
from gitopsmith.engines.fleet.scan.targets import BundleTarget
from gitopsmith.engines.scanning.checks import IGNORED_OPTION, missing_path, yaml_faults
from gitopsmith.engines.scanning.reader import Parsed, RepoReader, join
from gitopsmith.engines.scanning.shapes import WRONG_TYPE
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.folders import FLEET_NAMES

NAMED_LIKE_VALUES_FILE = "it has the base name of a valuesFiles entry"


def config_name(reader: RepoReader, folder: str) -> str | None:
    return next((name for name in FLEET_NAMES if reader.entries(folder).get(name)), None)


def read_folder(reader: RepoReader, path: str, options_file: str = "") -> BundleFolder:
    return _FolderReader(reader, path, options_file).read()


def folder_of_options(reader: RepoReader, options: Node) -> BundleFolder:
    """For a bundle that has no files. Its path is that of the file which holds the options."""
    return _FolderReader(reader, options.file.name, "").with_options(
        reader.parse(options.file.name), options
    )


PATH_LEAVES_BUNDLE = Rule(
    "path-leaves-bundle", "error", "A chart, kustomize base or symlink is outside its bundle."
)
PATH_LEAVES_REPO = Rule("path-leaves-repo", "warning", "A values file is outside `DIR`.")


class _FolderReader:
    def __init__(self, reader: RepoReader, path: str, options_file: str) -> None:
        self._reader, self._path, self._options_file = reader, path, options_file
        self._mistakes: list[Finding] = []
        self._files: dict[str, str] = {}
        self._ignored: dict[str, str] = {}
        self._dropped: dict[str, str] = {}

    def read(self) -> BundleFolder:
        name = self._options_file or config_name(self._reader, self._path)
        config = self._reader.parse(join(self._path, name)) if name else None
        return self.with_options(
            config, self._first(config) if config else Node({}, File(self._path))
        )

    def with_options(self, config: Parsed | None, written: Node) -> BundleFolder:
        decoder = FleetDecoder(FLEET_YAML, any_case=True)
        options = decoder.decode(written)
        self._mistakes += decoder.mistakes

        entries = list_at(options, "targets") + list_at(options, "targetCustomizations")
        customizations = []
        for index, entry in enumerate(entries):
            target = BundleTarget.of(entry, f"target{index:03}")
            layers = tuple(self._layers(entry, target.name, with_files=True))
            customizations.append(Customization(target, entry, layers))
        layers = tuple(self._layers(options, None, with_files=reads_values_files(options)))

        blocks = options, *entries
        listed = [each.data for block in blocks for each in list_at(block, "helm.valuesFiles")]
        self._dropped = dict.fromkeys(map(posixpath.basename, listed), NAMED_LIKE_VALUES_FILE)
        self._dropped |= dict.fromkeys(listed, "it is a values file")
        self._dropped |= dict.fromkeys(["fleet.yaml", self._options_file], "it holds the options")
        self._carry(".", [])
        return BundleFolder(
            self._path,
            config,
            options,
            layers,
            tuple(customizations),
            self._files,
            self._ignored,
            tuple(self._mistakes),
        )

    def _note(self, rule: Rule, place: Place, message: str, help: str) -> None:
        self._mistakes.append(rule.at(place, message, help))

    def _first(self, parsed: Parsed) -> Node:
        self._mistakes += yaml_faults(parsed)
        for later in parsed.documents[1:2]:
            message = "Fleet reads only the first YAML document of this file"
            self._note(IGNORED_OPTION, later.place, message, "join the documents")
        return parsed.documents[0] if parsed.documents else Node({}, parsed.file)

    def _layers(
        self, block: Node, owner: str | None, *, with_files: bool
    ) -> Iterator[ValuesSource]:
        if inline := at(block, "helm.values"):
            yield ValuesSource(inline, None, owner)
        for entry in list_at(block, "helm.valuesFiles") if with_files else []:
            path = join(self._path, entry.data)
            if path.startswith("../"):
                message = f"{entry.data} is above the folder that was read, so it goes unchecked"
                self._note(PATH_LEAVES_REPO, entry.place, message, "start from the repo's root")
            elif self._reader.kind(path) != "file":
                outcome = "the GitRepo fails for all its bundles"
                self._mistakes.append(missing_path(self._reader, path, entry.place, outcome))
            elif isinstance((values := self._first(self._reader.parse(path))).data, dict):
                yield ValuesSource(values, path, owner)
            else:
                message = "a values file must be a map, so the GitRepo fails for all its bundles"
                self._note(WRONG_TYPE, values.place, message, "write `key: value` lines")

    def _carry(self, folder: str, patterns: list[str]) -> None:
        here = join(self._path, folder)
        entries = self._reader.entries(here)
        if ".fleetignore" in entries:
            patterns = [*patterns, *self._patterns(join(here, ".fleetignore"))]
        for base, kind in entries.items():
            name, path = join(folder, base), join(here, base)
            shown = f"{name}/" if kind == "folder" else name
            real = self._reader.real(path)
            if name in self._dropped and kind != "folder":
                self._ignored[name] = self._dropped[name]
            elif why := why_not_carried(base, kind == "folder" and real == path, patterns):
                self._ignored[shown] = why
            elif kind == "folder" and real == path:
                self._carry(name, patterns)
            elif kind == "file" and (self._path == "." or real.startswith(f"{self._path}/")):
                self._files[name] = path
            elif "\\" in base or not base.isprintable():
                self._ignored[name] = "its name is not portable, so it goes unread here"
            else:
                self._refuse_link(path, shown, is_folder=kind == "folder")

    def _patterns(self, path: str) -> Iterator[str]:
        for pattern, place in ignore_patterns(File.decode(path, self._reader.content(path))):
            if pattern.startswith("!") or "/" in pattern.removesuffix("/*"):
                message = f"{pattern} matches nothing: Fleet compares base names, and has no !"
                help = "write a base name such as notes.yaml, or NAME/* for a folder"
                self._note(IGNORED_OPTION, place, message, help)
            yield pattern

    def _refuse_link(self, path: str, shown: str, *, is_folder: bool) -> None:
        leads = "to a folder" if is_folder else "out of the bundle"
        self._ignored[shown] = f"it is a symlink that leads {leads}"
        message = f"this symlink leads {leads}, so the GitRepo fails on Fleet 0.16"
        help = "copy what it names into the bundle, or list it in .fleetignore"
        self._note(PATH_LEAVES_BUNDLE, Place(File(path)), message, help)


def reads_values_files(options: Node) -> bool:
    """Whether the top-level `valuesFiles` count. A customization's always do."""
    return is_set(options, "helm.chart") or is_set(options, "helm.repo")
