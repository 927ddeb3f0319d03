"""Whether the changes between two commits reach one cluster of a bundle."""

import posixpath
from functools import cache, reduce

import yaml

from gitopsmith.base.trees import Map, merged
from gitopsmith.base.yaml.nodes import plain_list, plain_map
from gitopsmith.engines.fleet.write.bundles import ALL_OTHERS
from gitopsmith.engines.observing import Changes, CommitJudge

_CHOOSERS = ("clusterName", "clusterSelector")
_NOT_DEPLOYED = ("name", "dependsOn", "overrideTargets", "targetCustomizations", *_CHOOSERS)


class BundleChanges:
    """A key of the ConfigMap ends in the hash of its values, so they need not be looked at."""

    def __init__(self, history: CommitJudge) -> None:
        self._history = history
        self._data, self._carried = cache(self._parse), cache(_changes_carried)
        self._customizations = cache(self._by_name)

    def reach(self, file: str, entry: str, changes: Changes) -> bool:
        if self._carried(changes, posixpath.dirname(file), file):
            return True
        if file not in changes.paths and not self._lists_changed_file(file, changes):
            return False
        return self._options(changes.new, file, entry) != self._options(changes.old, file, entry)

    def _lists_changed_file(self, file: str, changes: Changes) -> bool:
        """A quick test, which may also be true where no file of the bundle has changed."""
        if "values" not in changes.paths:
            return False
        return b"valuesFiles:" in self._history.read(changes.new, file)

    def _options(self, commit: str, file: str, entry: str) -> tuple[Map, str]:
        """What decides whether Fleet runs Helm for an entry: its options, and its final values."""
        common, by_name = self._data(commit, file), self._customizations(commit, file)
        own = by_name.get(entry, by_name.get(ALL_OTHERS["name"], {}))
        options = merged(_without_values(common), _without_values(own), lists_add=True)
        layers = [*self._layers(commit, file, common), *self._layers(commit, file, own)]
        # As text, since to Python 1 equals true.
        return options, repr(_in_key_order(reduce(merged, layers)))

    def _layers(self, commit: str, file: str, options: Map) -> list[Map]:
        """The values of the top level or of a customization, lowest first."""
        helm, folder = plain_map(options.get("helm")), posixpath.dirname(file)
        paths = (posixpath.normpath(f"{folder}/{x}") for x in plain_list(helm.get("valuesFiles")))
        return [plain_map(helm.get("values")), *(self._data(commit, path) for path in paths)]

    def _by_name(self, commit: str, file: str) -> dict[object, Map]:
        listed = plain_list(self._data(commit, file).get("targetCustomizations"))
        return {options.get("name"): options for options in map(plain_map, listed)}

    def _parse(self, commit: str, file: str) -> Map:
        try:
            return plain_map(yaml.load(self._history.read(commit, file), yaml.CSafeLoader))
        except yaml.YAMLError:
            return {}  # unlike any that we generate


def _without_values(options: Map) -> Map:
    """The options that are deployed, apart from the values in the bundle."""
    helm = plain_map(options.get("helm"))
    deployed = {key: option for key, option in options.items() if key not in _NOT_DEPLOYED}
    return deployed | {"helm": {key: helm[key] for key in helm.keys() - {"values", "valuesFiles"}}}


def _in_key_order(data: object) -> object:
    if isinstance(data, dict):
        return {key: _in_key_order(data[key]) for key in sorted(data, key=str)}
    return list(map(_in_key_order, data)) if isinstance(data, list) else data


def _changes_carried(changes: Changes, folder: str, file: str) -> bool:
    """Every cluster gets all of a bundle's files."""
    if folder not in changes.paths:
        return False
    return any(path.startswith(f"{folder}/") and path != file for path in changes.paths)
