"""What an engine gives back: files, and what those install."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gitopsmith.base import limits, meter
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import dump, dump_sections, flow
from gitopsmith.engines.contents import PartContents
from gitopsmith.engines.gotext import escape_braces
from gitopsmith.engines.holders import Holders
from gitopsmith.engines.layers import ValueLayer
from gitopsmith.engines.paragraphs import paragraph_digests
from gitopsmith.engines.parts import Install, Part
from gitopsmith.kube.object import CRD, KubeObject
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.settings import Settings
from gitopsmith.spec.model import Cluster

COPY = "source."  # starts the owner's name for a copied folder that services may share
OBJECT = "object"  # the `engine` of an Installed that is one object within a release

# Whether the engine keeps an object when it leaves its release.
Keeps = Callable[[Settings, KubeObject], bool]

PROJECT = ""  # the owner of what belongs to no service


class EntryPoint(NamedTuple):
    """What a file in `bootstrap/` makes: it reads one folder, and no push can change which."""

    title: str
    folder: str
    prepare_move: str  # the command after which a push may move the folder there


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


class EngineUnit(NamedTuple):
    """A bundle or an Application that a deployment needs, as `status` looks for it."""

    deployment: Deployment
    name: str
    file: str  # that defines it
    spec: Map | None = None  # what it should hold, where the engine shows that
    live: Map | None = None  # the values that the engine fills in, which `spec` lacks


@dataclass
class Tree:
    """Paths are relative to the generated folder, and `location` is its path in the git repo.

    `pins` are choices that must outlast the spec that led to them: an engine gets those of the
    last run. `origins` say where in the spec a change to a file belongs. `owners` name the block of
    the lock that records each file: a service, PROJECT, or something that services share.
    """

    header: str
    location: str
    entries: list[Cluster]
    services: list[str]
    holders: Holders
    pins: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    in_sections: set[str] = field(default_factory=set)
    paragraphs: dict[str, list[str]] = field(default_factory=dict)  # the digests, of those files
    installed: list[Installed] = field(default_factory=list)
    # The services whose data shows only once a chart or a kustomization of this repo is rendered.
    rendered: set[str] = field(default_factory=set)
    recreating: set[str] = field(default_factory=set)  # those whose data may be in a hook
    readers: dict[str, EntryPoint] = field(default_factory=dict)  # by the file that makes each
    manual_steps: dict[str, str] = field(default_factory=dict)  # to run when that path changes
    # By an Installed's name: what reaches all clusters of it, so that a change upgrades them all.
    # By `NAME ENTRY`: what upgrades that entry alone, even if its values stay the same.
    shipped: dict[str, list[object]] = field(default_factory=dict)
    units: list[EngineUnit] | None = None  # kept only if they are asked for
    contents: PartContents = field(default_factory=PartContents)
    _size: int = 0

    def add(self, path: str, content: bytes, origin: str, owner: str = PROJECT) -> None:
        meter.charge(5)
        if path not in self.files:
            self._size += len(content)
            if self._size > limits.OUTPUT_SIZE or len(self.files) >= limits.OUTPUT_FILES:
                limit = f"{limits.spell(limits.OUTPUT_SIZE)} or {limits.OUTPUT_FILES:,} files"
                meter.stop(f"the output is over the limit of {limit}", f"it ends in {origin}")
        self.files[path], self.origins[path], self.owners[path] = content, origin, owner

    def add_yaml(self, path: str, origin: str, *documents: object, owner: str = PROJECT) -> None:
        self.add(path, (self.header + "---\n".join(map(dump, documents))).encode(), origin, owner)

    def add_sections(self, path: str, origin: str, owner: str, *documents: object) -> None:
        """Add a file that several services change. Each has a Section, so that branches merge."""
        stretches = []
        for index, document in enumerate(documents):
            (first_owner, text), *others = dump_sections(document, owner)
            stretches += [(first_owner, ("---\n" if index else self.header) + text), *others]
        content = "\n\n".join([text for _, text in stretches]) + "\n"
        meter.charge(len(content) // 16 + 2 * content.count("\n"))
        self.add(path, content.encode(), origin, owner)
        self.in_sections.add(path)
        for each, text in stretches:
            if digests := paragraph_digests(path, text):
                self.paragraphs.setdefault(each, []).extend(digests)

    def is_read(self, path: str) -> bool:
        """Whether a file lies in a folder from which the engine takes all that it finds."""
        folders = (reader.folder for reader in self.readers.values())
        return any(f"{self.location}/{path}".startswith(f"{folder}/") for folder in folders)

    def template(self, text: str) -> bytes:
        """A file of a generated chart."""
        return (escape_braces(self.header) + text).encode()

    def add_values(self, part: Part, layer: ValueLayer, data: object = None) -> str:
        """A file for a layer. It is never named values.yaml, which Fleet would drop from charts."""
        path = f"values/{part.folder}/{layer.name}.yaml"
        if path not in self.files:
            text = self.header + dump(layer.data if data is None else data)
            self.add(path, text.encode(), part.origin_of_values(layer.owner), part.service.name)
        return path

    def record(
        self, install: Install, engine: str, name: str, keeps: Keeps, label: str | None = None
    ) -> None:
        """`label` is the cluster label that holds the target, if it is not matched by name."""
        deployment = install.deployment
        cluster, settings = deployment.cluster, deployment.settings
        self.installed.append(
            Installed(
                deployment.service.name,
                cluster.name,
                settings.protect,
                engine,
                name.replace(" ", ""),  # it may be a template, and spaces part the lock's fields
                settings.namespace,
                install.release,
                address_of(cluster, label),
            )
        )
        if install.kind != "chart":
            self._record_objects(install, self.installed[-1], keeps)
        elif self.holders.may_render(deployment):
            self.rendered.add(deployment.service.name)
            if self.holders.may_recreate(deployment):
                self.recreating.add(deployment.service.name)

    def _record_objects(self, install: Install, release: Installed, keeps: Keeps) -> None:
        for holder in self.holders.in_manifests(install.deployment, install.kind):
            if holder.annotations or install.deployment.settings.engine_options:
                self.recreating.add(release.service)
            for template in self.holders.kinds.stores_in(holder):
                store = release._replace(
                    protected=keeps(install.deployment.settings, holder),
                    engine=OBJECT,
                    name=store_name(holder, template),
                    namespace="".join(holder.namespace.split()) or release.namespace,
                )
                self.installed.append(store)


def address_of(cluster: Cluster, label: str | None = None) -> str:
    """The clusters that an entry stands for. `label` holds the target, if that is not a name."""
    where = cluster.target or flow(unordered(cluster.selector))
    if label and cluster.target:
        where = f"{label}={where}"
    return f"{cluster.workspace}/{where}" if cluster.workspace else where


def store_name(holder: KubeObject, template: str) -> str:
    """`KIND/NAME`, with the API group of an operator's kind, and a claim template's name."""
    has_group = "." in holder.group and holder.kind != CRD
    kind = f"{holder.kind}.{holder.group}" if has_group else holder.kind
    name = "/".join(filter(None, [kind, holder.name, template]))
    return "".join(name.split())  # spaces part the lock's fields


def unordered(data: object) -> object:
    """Reordering a selector does not change what it selects."""
    if isinstance(data, dict):
        return {key: unordered(data[key]) for key in sorted(data)}
    return sorted(map(unordered, data), key=flow) if isinstance(data, list) else data
