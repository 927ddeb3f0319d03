"""What an engine gives back: files, and what those install."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gitopsmith import limits, meter
from gitopsmith.engines.gotext import escape_braces
from gitopsmith.engines.layers import ValueLayer
from gitopsmith.engines.parts import SUFFIXES, Install, Part
from gitopsmith.spec.model import Cluster
from gitopsmith.yaml.write import dump, flow


class Installed(NamedTuple):
    """Something that an engine uninstalls if any part of its `identity` changes."""

    service: str
    entry: str
    protected: bool
    engine: str
    name: str
    namespace: str
    release: str
    where: str

    @classmethod
    def root(cls, engine: str, name: str, namespace: str) -> Installed:
        """The GitRepo or the root Application, which owns all the rest."""
        return cls("-", "-", False, engine, name, namespace, "-", "-")

    @property
    def identity(self) -> tuple[str, ...]:
        return self.engine, self.name, self.namespace, self.release, self.where


@dataclass
class Tree:
    """Paths are relative to the generated folder.

    `pins` are choices that must outlast the spec that led to them: an engine gets those of the
    last run. `origins` say where in the spec a change to a file belongs.
    """

    header: str
    entries: list[Cluster]
    pins: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    installed: list[Installed] = field(default_factory=list)
    manual_steps: dict[str, str] = field(default_factory=dict)  # to run when that path changes
    _size: int = 0

    def add(self, path: str, content: bytes, origin: str) -> None:
        meter.charge(5)
        if path not in self.files:
            self._size += len(content)
            if self._size > limits.OUTPUT_SIZE or len(self.files) >= limits.OUTPUT_FILES:
                limit = f"{limits.spell(limits.OUTPUT_SIZE)} or {limits.OUTPUT_FILES:,} files"
                meter.stop(f"the output is over the limit of {limit}", f"it ends in {origin}")
        self.files[path], self.origins[path] = content, origin

    def add_yaml(self, path: str, origin: str, *documents: Any) -> None:
        self.add(path, (self.header + "---\n".join(map(dump, documents))).encode(), origin)

    def template(self, text: str) -> bytes:
        """A file of a generated chart."""
        return (escape_braces(self.header) + text).encode()

    def add_values(self, part: Part, layer: ValueLayer, data: Any = None) -> str:
        """A file for a layer. It is never named values.yaml, which Fleet would drop from charts."""
        # Not the part's name, which another service may have: `vault` and `vault-secrets`.
        folder = part.service.name + SUFFIXES[part.kind].replace("-", "/")
        path = f"values/{folder}/{layer.name}.yaml"
        if path not in self.files:
            self.add_yaml(path, origin_of(part, layer), layer.data if data is None else data)
        return path

    def record(self, install: Install, engine: str, name: str, label: str | None = None) -> None:
        """`label` is the cluster label that holds the target, if it is not matched by name."""
        deployment = install.deployment
        cluster, settings = deployment.cluster, deployment.settings
        where = cluster.target or flow(unordered(cluster.selector))
        where = f"{label}={where}" if label and cluster.target else where
        self.installed.append(
            Installed(
                deployment.service.name,
                cluster.name,
                settings.protect,
                engine,
                name.replace(" ", ""),  # it may be a template, and spaces part the lock's fields
                settings.namespace,
                install.release,
                f"{cluster.workspace}/{where}" if cluster.workspace else where,
            )
        )


def origin_of(part: Part, layer: ValueLayer) -> str:
    if part.kind != "chart":
        return f"{part.origin}, or the shared values that it uses"
    override = f".overrides.{layer.owner}" if layer.owner else ""
    return f"services.{part.service.name}{override}.values ({part.service.place})"


def unordered(data: Any) -> Any:
    """Reordering a selector does not change what it selects."""
    if isinstance(data, dict):
        return {key: unordered(data[key]) for key in sorted(data)}
    return sorted(map(unordered, data), key=flow) if isinstance(data, list) else data
