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


def config_name(reader: RepoReader, folder: str) -> str | None:
    return next((name for name in FLEET_NAMES if reader.entries(folder).get(name)), None)


PATH_LEAVES_BUNDLE = Rule(
    "path-leaves-bundle", "error", "A chart, kustomize base or symlink is outside its bundle."
)
PATH_LEAVES_REPO = Rule("path-leaves-repo", "warning", "A values file is outside `DIR`.")


class FolderReader:
    """Reads one bundle's folder, once, and notes the mistakes that it meets."""

    def __init__(self, reader: RepoReader, path: str, options_file: str = "") -> None:
        self._reader = reader
        self._path = path
        self._options_file = options_file
        self._mistakes: list[Finding] = []
        self._dropped: dict[str, str] = {}  # the files that Fleet reads itself, each with why

    def read(self) -> BundleFolder:
        name = self._options_file or config_name(self._reader, self._path)
        if not name:
            return self.with_options(None, Node({}, File(self._path)))
        config = self._reader.parse(join(self._path, name))
        return self.with_options(config, self._first_document(config))

    def with_options(self, config: Parsed | None, written: Node) -> BundleFolder:
        """The folder under options that are `written` in the file `config`."""
        decoder = FleetDecoder(FLEET_YAML, any_case=True)
        options = decoder.decode(written)
        self._mistakes += decoder.mistakes

        entries = list_at(options, "targets") + list_at(options, "targetCustomizations")
        customizations = []
        for index, entry in enumerate(entries):
            target = BundleTarget.of(entry, f"target{index:03}")
            layers = tuple(self._layers(entry, target.name))
            customizations.append(Customization(target, entry, layers))
        layers = tuple(self._layers(options, None))

        blocks = options, *entries
        listed = [file.data for block in blocks for file in list_at(block, "helm.valuesFiles")]
        reason = "it has the base name of a valuesFiles entry"
        self._dropped = dict.fromkeys(map(posixpath.basename, listed), reason)
        self._dropped |= dict.fromkeys(listed, "it is a values file")
        self._dropped |= dict.fromkeys(["fleet.yaml", self._options_file], "it holds the options")
        folder = BundleFolder(self._path, config, options, layers, customizations, self._mistakes)
        self._carry(folder, ".", [])
        return folder

    def _first_document(self, parsed: Parsed) -> Node:
        self._mistakes += yaml_faults(parsed)
        for later in parsed.documents[1:2]:
            message = "Fleet reads only the first YAML document of this file"
            self._mistakes.append(IGNORED_OPTION.at(later.place, message, "join the documents"))
        return parsed.documents[0] if parsed.documents else Node({}, parsed.file)

    def _layers(self, block: Node, owner: str | None) -> Iterator[ValuesSource]:
        """The values of the customization `owner`, or with None of the top level, lowest first."""
        if inline := at(block, "helm.values"):
            yield ValuesSource(inline, None, owner)
        if owner is None and not names_chart(block):
            return  # Fleet then ignores the top-level valuesFiles
        for entry in list_at(block, "helm.valuesFiles"):
            path = join(self._path, entry.data)
            if path.startswith("../"):
                message = f"{entry.data} is above the folder that was read, so it goes unchecked"
                help = "start from the repo's root"
                self._mistakes.append(PATH_LEAVES_REPO.at(entry.place, message, help))
            elif self._reader.kind(path) != "file":
                outcome = "the GitRepo fails for all its bundles"
                self._mistakes.append(missing_path(self._reader, path, entry.place, outcome))
            elif isinstance((values := self._first_document(self._reader.parse(path))).data, dict):
                yield ValuesSource(values, path, owner)
            else:
                message = "a values file must be a map, so the GitRepo fails for all its bundles"
                help = "write `key: value` lines"
                self._mistakes.append(WRONG_TYPE.at(values.place, message, help))

    def _carry(self, folder: BundleFolder, subfolder: str, patterns: list[str]) -> None:
        """Add each entry of a subfolder to the folder's `files`, or to its `ignored`."""
        here = join(self._path, subfolder)
        entries = self._reader.entries(here)
        if ".fleetignore" in entries:
            patterns = [*patterns, *self._ignore_patterns(join(here, ".fleetignore"))]
        for base, kind in entries.items():
            name = join(subfolder, base)
            path = join(here, base)
            shown = f"{name}/" if kind == "folder" else name
            real = self._reader.real(path)
            is_real_folder = kind == "folder" and real == path
            if name in self._dropped and kind != "folder":
                folder.ignored[name] = self._dropped[name]
            elif why := why_not_carried(base, is_real_folder, patterns):
                folder.ignored[shown] = why
            elif is_real_folder:
                self._carry(folder, name, patterns)
            elif kind == "file" and (self._path == "." or real.startswith(f"{self._path}/")):
                folder.files[name] = path
            elif "\\" in base or not base.isprintable():
                folder.ignored[name] = "its name is not portable, so it goes unread here"
            else:
                leads = "to a folder" if kind == "folder" else "out of the bundle"
                folder.ignored[shown] = f"it is a symlink that leads {leads}"
                message = f"this symlink leads {leads}, so the GitRepo fails on Fleet 0.16"
                help = "copy what it names into the bundle, or list it in .fleetignore"
                self._mistakes.append(PATH_LEAVES_BUNDLE.at(Place(File(path)), message, help))

    def _ignore_patterns(self, path: str) -> Iterator[str]:
        for pattern, place in ignore_patterns(File.decode(path, self._reader.content(path))):
            if pattern.startswith("!") or "/" in pattern.removesuffix("/*"):
                message = f"{pattern} matches nothing: Fleet compares base names, and has no !"
                help = "write a base name such as notes.yaml, or NAME/* for a folder"
                self._mistakes.append(IGNORED_OPTION.at(place, message, help))
            yield pattern


def names_chart(options: Node) -> bool:
    return is_set(options, "helm.chart") or is_set(options, "helm.repo")
