"""The values that stand in a service's own bundle.

The base is in `helm.values`, a group's layer is a file that its clusters list, and a cluster's own
layer is in its customization. So each value stands once.
"""

from collections.abc import Mapping
from functools import reduce

from gitopsmith.base.trees import Map, merged
from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.factor import Row, can_share_files
from gitopsmith.engines.fleet.write.live import check_live_values, templated
from gitopsmith.engines.fleet.write.sizes import ValueSizes, layers_fit
from gitopsmith.engines.layers import LayeredValues, ValueLayer, common_start
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.mistakes import Mistakes

_LONGEST_IN_PLACE = 5  # lines of a cluster's own or live values; more go into a file
_NO_VALUES = LayeredValues((), None, {})


class BundleValues:
    """One part's values. `rows` has the options of each install of each of the part's bundles."""

    def __init__(
        self,
        part: Part,
        stacks: Mapping[Install, LayeredValues],
        rows: Mapping[Bundle, list[Row]],
        tree: Tree,
    ) -> None:
        self._part, self._rows, self._tree = part, rows, tree
        self._sizes = ValueSizes()
        self._in_files: dict[str, Map] = {}  # by path
        self._live_layers: dict[str, ValueLayer] = {}  # by their data, as text
        self._stacks = {
            install: _safe_from_templating(stacks.get(install, _NO_VALUES), row)
            for bundle in rows
            for install, row in zip(bundle.installs, rows[bundle], strict=True)
        }
        self._base = self._base_in_place()

    def _base_in_place(self) -> ValueLayer | None:
        """The base layer, if it can stand in fleet.yaml. Otherwise it is a file, as a group's."""
        rows, *of_other_bundles = self._rows.values()
        # A service's `fleet.helm.values` rank below ours, even from a customization.
        if of_other_bundles or any("helm.values" in row for row in rows):
            return None
        lowest = {stack.shared[0] if stack.shared else None for stack in self._stacks.values()}
        layer = lowest.pop()
        return layer if layer and layer.kind == "base" and not lowest else None

    def fits(self) -> bool:
        """Whether Fleet can surely store these values with the bundles."""
        return all(map(self._fits_in, self._rows))

    def _fits_in(self, bundle: Bundle) -> bool:
        rows, stacks = self._rows[bundle], [self._stacks[install] for install in bundle.installs]
        layers = [stack.layers for stack in stacks]
        others = [
            [templated(row.get("helm.values", {})), templated(stack.live)]
            for row, stack in zip(rows, stacks, strict=True)
            if stack.live or "helm.values" in row
        ]
        if layers_fit(layers, {self._base} if self._base else set(), others):
            return True
        if others or not can_share_files(rows):
            return False
        return layers_fit(layers, set(common_start([stack.shared for stack in stacks])), [])

    def add_shared_options(self, bundle: Bundle, mistakes: Mistakes) -> None:
        """Add to each row what `factor` may move to the top: the shared files, and live values."""
        for install, row in zip(bundle.installs, self._rows[bundle], strict=True):
            stack = self._stacks[install]
            layers = list(stack.shared[1:] if self._base else stack.shared)
            if stack.live:
                layers += self._add_live(install, row, stack.live)
            if install.values and install.values.varies_by & LIVE:
                check_live_values(install, install.values, mistakes)
            if layers:
                row["helm.valuesFiles"] = list(map(self._file, layers))

    def _add_live(self, install: Install, row: Row, live: Map) -> list[ValueLayer]:
        """Turn Fleet's templating on for one entry, and add the values that need it to its row.

        If they are long, it returns them as a layer instead, which entries that agree share.
        """
        if row.pop("helm.disablePreProcess", False) and "helm.values" in row:
            row["helm.values"] = templated(row["helm.values"])
        values = templated(live)
        if _lines(values) <= _LONGEST_IN_PLACE:
            row["helm.values"] = merged(row.get("helm.values", {}), values)
            return []
        owner = install.deployment.cluster.name if self._live_layers else ""
        return [self._live_layers.setdefault(repr(values), ValueLayer("live", owner, values))]

    def add_layers(self, bundle: Bundle, common: Row, own: list[Row]) -> None:
        """Add the base and the clusters' own layers to a bundle's factored options.

        A cluster's own values stay its own even where all agree, so that an edit is one line.
        """
        if self._base:
            common["helm.values"] = merged(self._base.data, common.get("helm.values", {}))
        for install, row in zip(bundle.installs, own, strict=True):
            layer = self._stacks[install].own
            if layer is None:
                continue
            # Within a customization, the files outrank the values.
            files = row.get("helm.valuesFiles", [])
            is_outranked = any(_overlap(layer.data, self._in_files[path]) for path in files)
            if is_outranked or _lines(layer.data) > _LONGEST_IN_PLACE:
                row["helm.valuesFiles"] = [*files, self._file(layer)]
            else:
                row["helm.values"] = merged(row.get("helm.values", {}), layer.data)

    def check_size(self, bundle: Bundle, common: Row, own: list[Row], problems: Problems) -> None:
        """Refuse a service's bundle that holds more values than Fleet can store."""
        for path, data in self._in_files.items():
            self._sizes.note(path, data)
        if excess := self._sizes.excess(common, own):
            help = "split the service, or use project.fleet.values: configmap or `selector` entries"
            problems.error(f"the values of {bundle.name} {excess}", bundle.place, help)

    def _file(self, layer: ValueLayer) -> str:
        """A layer's file, as a bundle names it."""
        path = f"../../{self._tree.add_values(self._part, layer)}"
        self._in_files[path] = layer.data
        return path


def refuse_label_texts(part: Part, problems: Problems) -> None:
    """Refuse the texts that Fleet would replace with a label, where no ConfigMap can take them."""
    message = "Fleet would replace this text with a cluster's label"
    help = "use << live.labels.KEY >> for that, or project.fleet.values: configmap"
    known: dict[Value, list[Value]] = {}
    for install in part.installs:
        for text in _label_texts(install.values, known) if install.values else ():
            problems.error(message, text.place, help, **install.deployment.on)


def _label_texts(value: Value, known: dict[Value, list[Value]]) -> list[Value]:
    """The texts below a map or a list that name a label. Fleet passes over a list's own items."""
    if value not in known:
        is_map = isinstance(value.data, dict)
        texts = []
        for child in value.data.values() if is_map else value.data:
            if isinstance(child.data, dict | list):
                texts += _label_texts(child, known)
            elif is_map and str(child.data).startswith(FLEET_LABEL_PREFIX):
                texts.append(child)
        known[value] = texts
    return known[value]


def is_templated(install: Install, row: Row) -> bool:
    """Whether Fleet runs its `${ }` over the values in an install's bundle."""
    has_live_values = bool(install.values and install.values.varies_by & LIVE)
    return has_live_values or "helm.disablePreProcess" not in row


def _safe_from_templating(stack: LayeredValues, row: Row) -> LayeredValues:
    """A stack with no layers, if Fleet would template a `${` in them.

    The layers hold that text as it is, for the clusters with no templating. So this cluster gets
    all its values in the way of live ones, which are escaped.
    """
    if not stack.live and "helm.disablePreProcess" in row:
        return stack
    values: Map = reduce(merged, [layer.data for layer in stack.layers], {})
    return LayeredValues((), None, merged(values, stack.live)) if "${" in repr(values) else stack


def _overlap(first: object, second: object) -> bool:
    """Whether it matters which of two layers is merged last."""
    if not isinstance(first, dict) or not isinstance(second, dict):
        return True
    return any(_overlap(first[key], second[key]) for key in first.keys() & second.keys())


def _lines(data: object) -> int:
    """About how many lines the items of a map or a list take."""
    if isinstance(data, dict):
        return sum(1 + _lines(item) for item in data.values())
    if isinstance(data, list):
        return sum(max(1, _lines(item)) for item in data)
    return data.count("\n") if isinstance(data, str) else 0
