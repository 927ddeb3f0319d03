"""The two ways in which values reach a bundle: through the cluster's ConfigMap, or inline."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from typing import Any

from gitopsmith import limits
from gitopsmith.engines.fleet.write.bootstrap import forced_namespace
from gitopsmith.engines.fleet.write.bundles import Bundle, Bundles
from gitopsmith.engines.fleet.write.factor import Row
from gitopsmith.engines.fleet.write.live import check_reach, templated
from gitopsmith.engines.layers import Stack, ValueLayer
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX, chart_metadata
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import Problems
from gitopsmith.resolve.value import LIVE, Value, add_to, merged
from gitopsmith.resources import TEMPLATES
from gitopsmith.spec.format import DNS_LABEL, RELEASE
from gitopsmith.spec.model import Cluster
from gitopsmith.yaml.write import dump

_LARGEST_OBJECT = limits.MIB  # a ConfigMap, or the Secret that holds all values of a bundle
VALUES_LABEL = "gitopsmith/values"


class _Delivery:
    def __init__(self, bundles: Bundles, tree: Tree, problems: Problems) -> None:
        self._bundles, self._tree, self._problems = bundles, tree, problems

    def finish(self) -> None:
        """Write what all services have added to."""

    def _set_inline(self, install: Install, row: Row, values: dict[str, Any]) -> None:
        """Turns Fleet's templating on for this cluster alone."""
        assert install.values
        extra = row.get("helm.values", {})
        if row.pop("helm.disablePreProcess", False):
            extra = templated(extra)
        row["helm.values"] = merged(extra, templated(values))
        if install.values.owners & LIVE:
            check_reach(install, install.values, self._problems)


class InlineValues(_Delivery):
    def deliver(self, bundle: Bundle, rows: list[Row], stacks: dict[Install, Stack]) -> list[Any]:
        """Add each install's values to its row. Returns what the bundle must wait for."""
        assert bundle.part
        stored: list[str] = []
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
            paths = [self._tree.add_values(bundle.part, layer) for layer in stack.layers]
            if paths:
                row["helm.valuesFiles"] = [f"../../{path}" for path in paths]
            stored += [path for path in paths if path not in stored[:1]]
            if any(FLEET_LABEL_PREFIX.encode() in self._tree.files[path] for path in paths):
                self._refuse_labels(install, install.values)
        if sum(len(self._tree.files[path]) for path in stored) > _LARGEST_OBJECT:
            message = f"the values of {bundle.name} for all its clusters are over Fleet's 1 MiB"
            help = "use project.fleet.values: configmap, or `selector` entries"
            self._problems.error(message, bundle.place, help)
        return []

    def _refuse_labels(self, install: Install, value: Value) -> None:
        for child in value.data.values() if isinstance(value.data, dict) else value.data:
            if isinstance(child.data, dict | list):
                self._refuse_labels(install, child)
            elif isinstance(value.data, dict) and str(child.data).startswith(FLEET_LABEL_PREFIX):
                message = "Fleet would replace this text with a cluster's label"
                help = "use << live.labels.KEY >> for that, or project.fleet.values: configmap"
                self._problems.error(message, child.place, help, **install.deployment.on)


class ConfigMapValues(_Delivery):
    """A key holds one layer of one service, as text, and ends in a hash of that text.

    A new key changes the service's options, so Fleet upgrades it, retrying until the key exists.
    """

    def __init__(self, bundles: Bundles, tree: Tree, problems: Problems) -> None:
        super().__init__(bundles, tree, problems)
        self._project = bundles.spec.project.name
        self._namespace = forced_namespace(bundles.spec.project) or f"{self._project}-values"
        self._shared: dict[ValueLayer, tuple[str, str, int]] = {}  # key, file, size
        self._files: dict[Cluster, list[str]] = defaultdict(list)
        self._own: dict[Cluster, dict[str, str]] = defaultdict(dict)
        self._sizes: dict[Cluster, int] = defaultdict(int)

    def deliver(self, bundle: Bundle, rows: list[Row], stacks: dict[Install, Stack]) -> list[Any]:
        """Add each install's values to its row. Returns what the bundle must wait for."""
        assert bundle.part
        waits = False
        for install, row in zip(bundle.installs, rows, strict=True):
            if install.values is None:
                continue
            stack, cluster = stacks[install], install.deployment.cluster
            if stack.live:
                self._set_inline(install, row, stack.live)
            if keys := self._store(bundle.part, stack, cluster):
                name, namespace = self._config_map(cluster), self._namespace
                refs = [
                    {"configMapKeyRef": {"name": name, "namespace": namespace, "key": key}}
                    for key in keys
                ]
                row["helm.valuesFrom"] = refs + row.get("helm.valuesFrom", [])
                waits = True
        return [{"selector": {"matchLabels": {VALUES_LABEL: self._project}}}] * waits

    def _config_map(self, cluster: Cluster) -> str:
        return f"{self._project}-values{self._bundles.lane(cluster)}"

    def _store(self, part: Part, stack: Stack, cluster: Cluster) -> list[str]:
        keys = []
        for layer in stack.shared:
            if layer not in self._shared:
                key, text = _keyed(part, layer)
                path = self._tree.add_values(part, layer, {"data": {key: text}})
                self._shared[layer] = key, f"../../{path}", len(key) + len(text.encode())
            key, path, size = self._shared[layer]
            keys.append(key)
            self._files[cluster].append(path)
            self._sizes[cluster] += size
        if stack.own:
            key, text = _keyed(part, stack.own)
            keys.append(key)
            self._own[cluster][key] = text
            self._sizes[cluster] += len(key) + len(text.encode())
        return keys

    def finish(self) -> None:
        spec = self._bundles.spec
        template = (TEMPLATES / "generated/values-configmap.yaml").read_text()
        chart = {"Chart.yaml": chart_metadata("values"), "templates/configmap.yaml": template}
        if not DNS_LABEL.accepts(self._namespace):
            message = f"the namespace {self._namespace} is over the limit of 63 characters"
            self._problems.error(message, spec.project.node.place, "shorten the project's name")
        for cluster in spec.clusters.values():
            release = f"values-{cluster.name}"
            origin = f"clusters.{cluster.name} ({cluster.place}), or a service's override for it"
            bundle = self._bundles.new(
                f"{self._project}-{release}",
                cluster.workspace,
                f"the values of {cluster.name}",
                origin,
                cluster.place,
            )
            bundle.carry_chart(self._tree, chart)
            helm = {"releaseName": release, "chart": bundle.chart_folder, "disablePreProcess": True}
            values = {"name": self._config_map(cluster), "data": self._own[cluster]}
            helm = add_to(helm, {"valuesFiles": self._files[cluster] or None, "values": values})
            labels = {VALUES_LABEL: self._project}
            options = {"labels": labels, "defaultNamespace": self._namespace, "helm": helm}
            self._bundles.write(bundle, options, {cluster: {}})
            self._check(cluster, release)

    def _check(self, cluster: Cluster, release: str) -> None:
        if not RELEASE.accepts(release):
            message = f"the release {release} is over Helm's limit of 53 characters"
            self._problems.error(message, cluster.place, "shorten this name, and set `target`")
        # Fleet keeps the text as JSON in a Secret of the same limit, where it is a little larger.
        if self._sizes[cluster] * 1.1 > _LARGEST_OBJECT:
            message = f"the values of {cluster.name} are over the limit of 1 MiB for a ConfigMap"
            self._problems.error(message, cluster.place, "use project.fleet.values: inline")


def _keyed(part: Part, layer: ValueLayer) -> tuple[str, str]:
    text = dump(layer.data)
    if text.startswith(FLEET_LABEL_PREFIX):
        text = f"---\n{text}"
    digest = hashlib.sha256(text.encode()).hexdigest()[:10]
    return f"{part.name}.{layer.name}.{digest}", text
