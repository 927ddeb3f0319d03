"""The two ways in which values reach a bundle: through the cluster's ConfigMap, or inline."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from gitopsmith.engines.fleet.write import config_map
from gitopsmith.engines.fleet.write.bootstrap import forced_namespace
from gitopsmith.engines.fleet.write.bundles import VALUES_LABEL, Bundle, Bundles
from gitopsmith.engines.fleet.write.factor import Row
from gitopsmith.engines.fleet.write.live import check_live_values, templated
from gitopsmith.engines.fleet.write.sizes import ValueSizes
from gitopsmith.engines.layers import Stack, ValueLayer
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX, chart_metadata
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import Problems
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.resources import TEMPLATES
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.names import DNS_LABEL, RELEASE
from gitopsmith.trees import Json, Map, merged
from gitopsmith.yaml.write import Section, Sections


class _Delivery:
    def __init__(self, bundles: Bundles, tree: Tree, problems: Problems) -> None:
        self._bundles, self._tree, self._problems = bundles, tree, problems
        self._mistakes = Mistakes(bundles.spec.source, problems)
        self._sizes = ValueSizes()

    def store(self, part: Part, stacks: dict[Install, Stack]) -> None:
        """Take a part's values, before they are delivered to its bundles."""

    def check_size(self, bundle: Bundle, common: Row, own: list[Row]) -> None:
        """Refuse a service's bundle that holds more values than Fleet can store."""

    def finish(self) -> None:
        """Write what all services have added to."""

    def _file(self, part: Part, layer: ValueLayer, data: Mapping[str, object]) -> str:
        """A layer's file, as a bundle names it."""
        path = f"../../{self._tree.add_values(part, layer, data)}"
        self._sizes.note(path, data)
        return path

    def _set_inline(self, install: Install, row: Row, values: Mapping[str, object]) -> None:
        """Turns Fleet's templating on for this cluster alone."""
        assert install.values
        extra = row.get("helm.values", {})
        if row.pop("helm.disablePreProcess", False):
            extra = templated(extra)
        row["helm.values"] = merged(extra, templated(values))
        if install.values.owners & LIVE:
            check_live_values(install, install.values, self._mistakes)


class InlineValues(_Delivery):
    def deliver(self, bundle: Bundle, rows: list[Row], stacks: dict[Install, Stack]) -> list[Json]:
        """Add each install's values to its row. Returns what the bundle must wait for."""
        assert bundle.part
        for install, row in zip(bundle.installs, rows, strict=True):
            if install.values is None:
                continue
            stack = stacks[install]
            is_templated = stack.live or "helm.disablePreProcess" not in row
            if is_templated and "${" in repr(values := install.values.plain()):
                # The shared files hold this text unescaped, for the clusters with no templating.
                self._set_inline(install, row, values)
                self._refuse_labels(install, install.values)
                continue
            if stack.live:
                self._set_inline(install, row, stack.live)
            paths = [self._file(bundle.part, layer, layer.data) for layer in stack.layers]
            if paths:
                row["helm.valuesFiles"] = paths
            texts = (self._tree.files[path.removeprefix("../../")] for path in paths)
            if any(FLEET_LABEL_PREFIX.encode() in text for text in texts):
                self._refuse_labels(install, install.values)
        return []

    def check_size(self, bundle: Bundle, common: Row, own: list[Row]) -> None:
        if excess := self._sizes.excess(common, own):
            help = "split the service, or use project.fleet.values: configmap or `selector` entries"
            self._problems.error(f"the values of {bundle.name} {excess}", bundle.place, help)

    def _refuse_labels(self, install: Install, value: Value) -> None:
        for child in value.data.values() if isinstance(value.data, dict) else value.data:
            if isinstance(child.data, dict | list):
                self._refuse_labels(install, child)
            elif isinstance(value.data, dict) and str(child.data).startswith(FLEET_LABEL_PREFIX):
                message = "Fleet would replace this text with a cluster's label"
                help = "use << live.labels.KEY >> for that, or project.fleet.values: configmap"
                self._problems.error(message, child.place, help, **install.deployment.on)


class ConfigMapValues(_Delivery):
    """A key holds one part's final values, and ends in a hash of them.

    A new key changes the service's options, so Fleet upgrades it, retrying until the key exists.
    A cluster whose values stay the same keeps its key, and is not touched.
    """

    def __init__(self, bundles: Bundles, tree: Tree, problems: Problems) -> None:
        super().__init__(bundles, tree, problems)
        self._project = bundles.spec.project.name
        self._namespace = forced_namespace(bundles.spec.project) or f"{self._project}-values"
        self._keys: dict[Install, str] = {}
        # By cluster and service: the files of the shared layers, and the cluster's own layers.
        self._files: dict[Cluster, dict[str, list[str]]] = defaultdict(dict)
        self._own: dict[Cluster, dict[str, dict[str, Json]]] = defaultdict(dict)

    def store(self, part: Part, stacks: dict[Install, Stack]) -> None:
        name, hashes = config_map.name_of(part), config_map.Hashes()
        self._keys = {
            install: f"{name}.{hashes.of(install.values)}"
            for install, stack in stacks.items()
            if install.values and (stack.shared or stack.own)
        }
        # A shared file names the key for the clusters that add nothing to it. Then a change to it
        # is one line, however many they are.
        named: dict[ValueLayer, str] = {}
        for install, key in self._keys.items():
            if not stacks[install].own:
                named.setdefault(stacks[install].shared[-1], key)

        @cache
        def file_of(layer: ValueLayer) -> str:
            return self._file(part, layer, {name: _layer(named.get(layer), layer)})

        service = part.service.name
        for install, key in self._keys.items():
            (shared, own, _), cluster = stacks[install], install.deployment.cluster
            if shared:
                self._files[cluster].setdefault(service, []).extend(map(file_of, shared))
            if own or named[shared[-1]] != key:
                self._own[cluster].setdefault(service, {})[name] = _layer(key, own)

    def deliver(self, bundle: Bundle, rows: list[Row], stacks: dict[Install, Stack]) -> list[Json]:
        """Add each install's values to its row. Returns what the bundle must wait for."""
        waits: list[Json] = []
        for install, row in zip(bundle.installs, rows, strict=True):
            if install.values is None:
                continue
            stack, cluster = stacks[install], install.deployment.cluster
            if stack.live:
                self._set_inline(install, row, stack.live)
            if key := self._keys.get(install):
                name = self._config_map(cluster)
                source = {"name": name, "namespace": self._namespace, "key": key}
                others = row.get("helm.valuesFrom", [])
                row["helm.valuesFrom"] = [{"configMapKeyRef": source}, *others]
                waits = [{"selector": {"matchLabels": {VALUES_LABEL: self._project}}}]
                if not stack.own and not stack.shared[-1].owner:
                    bundle.ordinary.append(cluster)
        return waits

    def _config_map(self, cluster: Cluster) -> str:
        return f"{self._project}-values{self._bundles.suffix(cluster)}"

    def finish(self) -> None:
        spec = self._bundles.spec
        template = (TEMPLATES / "generated/values-configmap.yaml").read_text()
        chart = {"Chart.yaml": chart_metadata("values"), "templates/configmap.yaml": template}
        if not DNS_LABEL.accepts(self._namespace):
            message = f"the namespace {self._namespace} is over the limit of 63 characters"
            self._problems.error(message, spec.project.node.place, "shorten the project's name")
        for cluster in spec.clusters.values():
            self._write_bundle(cluster, chart)

    def _write_bundle(self, cluster: Cluster, chart: dict[str, str]) -> None:
        """The own layers go into a customization, since top-level files outrank values there."""
        release = f"values-{cluster.name}"
        if not RELEASE.accepts(release):
            message = f"the release {release} is over Helm's limit of 53 characters"
            self._problems.error(message, cluster.place, "shorten this name, and set `target`")
        bundle = self._bundles.new(
            f"{self._project}-{release}",
            cluster.workspace,
            f"the values of {cluster.name}",
            f"clusters.{cluster.name} ({cluster.place}), or a service's override for it",
            cluster.place,
        )
        bundle.carry_chart(self._tree, chart)
        helm: Map = {
            "releaseName": release,
            "chart": bundle.chart_folder,
            "disablePreProcess": True,
        }
        if self._files[cluster]:
            helm["valuesFiles"] = self._by_service(cluster, self._files[cluster])
        name = {config_map.NAME: self._config_map(cluster)}
        own = self._by_service(cluster, self._own[cluster])
        own.insert(0, Section(bundle.lock_piece, name))
        labels = {VALUES_LABEL: self._project}
        options = {"labels": labels, "defaultNamespace": self._namespace, "helm": helm}
        self._bundles.write(bundle, options, {cluster: {"helm": {"values": own}}})
        self._check_config_map(cluster, len(self._tree.files[bundle.file]))

    def _check_config_map(self, cluster: Cluster, yaml_size: int) -> None:
        files = [path for paths in self._files[cluster].values() for path in paths]
        if self._sizes.surely_fit(files, yaml_size):
            return
        values = {key: item for each in self._own[cluster].values() for key, item in each.items()}
        if excess := self._sizes.excess({"helm.valuesFiles": files}, [{"helm.values": values}]):
            message = f"the values in the ConfigMap of {cluster.name} {excess}"
            self._problems.error(message, cluster.place, "use project.fleet.values: inline")

    def _by_service(self, cluster: Cluster, data: Map) -> Sections:
        """Every service has its place, even an empty one, so that two branches never share one."""
        services = self._bundles.spec.services
        return Sections([Section(name, data.get(name, []), name) for name in services])


def _layer(key: str | None, layer: ValueLayer | None) -> dict[str, Json]:
    entry: Map = {"key": key} if key else {}
    if layer:
        entry["values"] = config_map.packed(layer.data)
    return entry
