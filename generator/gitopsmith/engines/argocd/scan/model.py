"""What a scan holds.

`faults` and `failure` are what Argo CD trips over.
`unknown` is what the repo alone cannot tell. Whatever has neither is exact.
Applications share the values of a file that they share, so copy before you change any.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import (
    as_go,
    at,
    list_at,
    map_at,
    place_of,
    plain_map,
    text_at,
    texts_at,
)
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import Tool
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.scanning.reader import Parsed
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.problem import Problem, some
from gitopsmith.problems.rule import Finding

HUB_NAME, HUB_SERVER = "in-cluster", "https://kubernetes.default.svc"

# `ref` only lends its files to other sources. `unknown` is a folder that is not in this repo.
SourceKind = Tool | Literal["ref", "unknown"]
Parameters = Map


class ValuesLayer(NamedTuple):
    origin: str  # a valueFiles entry as written, or `values`, `valuesObject` or `parameters`
    path: str  # the file in this repo, if it is one
    values: Map | None  # None if it cannot be read from here
    node: Node | None = None


@dataclass
class AppSource:
    node: Node  # with what an .argocd-source.yaml adds
    repo: str
    revision: str  # for a chart, its version
    chart: str
    path: str
    ref: str
    written: Node  # without that
    local: bool  # whether `path` is in the scanned tree
    kind: SourceKind = "unknown"
    release: str = ""
    layers: list[ValuesLayer] = field(default_factory=list)  # lowest first
    values: Map = field(default_factory=dict)  # the layers merged, without the chart's
    files: list[str] = field(default_factory=list)  # a directory's manifests
    faults: list[Finding] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    @property
    def is_oci(self) -> bool:
        """Whether `repo` is an artefact's whole address. Argo CD then ignores `chart`."""
        return self.repo.startswith("oci://")

    @property
    def options(self) -> Map:
        """The block for this kind of source, such as `helm`."""
        return plain_map(as_go(at(self.node, self.kind), nulls=False))


class Destination(NamedTuple):
    name: str
    server: str
    namespace: str
    cluster: str  # the name, or that of the server where it is known, or else the server


@dataclass(eq=False)
class _Named:
    node: Node  # for an Application that a set makes, the rendered template

    @cached_property
    def name(self) -> str:
        return text_at(self.node, "metadata.name")

    @property
    def place(self) -> Place:
        return place_of(self.node, "metadata.name")


@dataclass(eq=False)
class Application(_Named):
    destination: Destination
    sources: list[AppSource] = field(default_factory=list)
    set_name: str = ""
    parameters: Parameters = field(default_factory=dict)  # the set's row
    blocked: Finding | None = None  # why Argo CD does not create it
    kustomized_by: str = ""  # a kustomization that changes it, and could not be built
    contents: list[Node] | None = None  # all that it deploys, if Applications are among that
    unbuilt: str = ""  # why that is not known, though it looks so
    assumed: str = ""  # why `contents` are only the files here, and it may deploy them changed
    keeps_nulls: bool = False  # whether a null in `valuesObject` reaches Helm

    @cached_property
    def project(self) -> str:
        return text_at(self.node, "spec.project")

    @cached_property
    def manifest(self) -> Map:
        """Its `metadata` and `spec`, as plain data."""
        return {key: as_go(at(self.node, key), nulls=False) for key in ("metadata", "spec")}

    def annotation(self, key: str) -> str:
        found = map_at(self.node, "metadata.annotations").get(key)
        return found.text if found else ""

    @property
    def sync_policy(self) -> Map:
        return plain_map(as_go(at(self.node, "spec.syncPolicy"), nulls=False))

    @property
    def sync_options(self) -> list[str]:
        return [option.text for option in list_at(self.node, "spec.syncPolicy.syncOptions")]

    @property
    def unknown(self) -> list[str]:
        """Why what it deploys cannot be told in full."""
        changed = [f"{self.kustomized_by} changes it"] if self.kustomized_by else []
        if at(self.node, "spec.sourceHydrator"):
            changed.append("its manifests come from the source hydrator")
        return changed + [reason for source in self.sources for reason in source.unknown]


@dataclass(eq=False)
class ApplicationSet(_Named):
    applications: list[Application] = field(default_factory=list)
    rows: list[Parameters] = field(default_factory=list)
    failure: Finding | None = None  # freezes the whole set
    faults: list[Finding] = field(default_factory=list)  # silent ones
    unknown: list[Problem] = field(default_factory=list)  # why Applications may be missing
    files: list[str] = field(default_factory=list)  # what its git generators read
    sketch: Application | None = None  # the template as written, if there are no Applications
    kustomized_by: str = ""


@dataclass
class ArgoScan:
    reader: ExistingRepo
    applications: list[Application] = field(default_factory=list)  # those of the sets too
    sets: list[ApplicationSet] = field(default_factory=list)
    projects: list[Node] = field(default_factory=list)
    documents: list[Parsed] = field(default_factory=list)  # the files that hold all those
    unread: dict[str, str] = field(default_factory=dict)  # files that may hold more, and why
    kustomized: dict[str, str] = field(default_factory=dict)  # a file, and what changes it unseen
    unbuilt: list[Finding] = field(default_factory=list)  # each leaves Applications unread
    # By where each starts: its Applications, its sets and its projects.
    installations: dict[str, set[Node]] = field(default_factory=dict)
    clusters: list[LiveCluster] = field(default_factory=list)  # none if they are unknown
    has_export: bool = False  # else those are only the clusters that the repo registers
    repo: str = ""  # the URL that is taken to mean the scanned tree

    def __bool__(self) -> bool:
        return bool(self.documents or self.unread or self.applications or self.sets)

    @property
    def notes(self) -> list[str]:
        """What the scan left out."""
        reasons = [(each.name, reason.kind) for each in self.sets for reason in each.unknown]
        of_clusters = [name for name, kind in reasons if kind == "clusters"]
        others = [name for name, kind in reasons if kind != "clusters"]
        notes = {
            "without --clusters, the Applications of {} are not known": of_clusters,
            "the repo alone does not tell all the Applications of {}": others,
            "the objects in {} are not read": list(self.unread),
        }
        return [text.format(some(dict.fromkeys(names))) for text, names in notes.items() if names]

    @property
    def is_whole(self) -> bool:
        return not self.notes

    def known_projects(self) -> dict[str, Node]:
        """By name, those that the repo defines once."""
        names = Counter(text_at(node, "metadata.name") for node in self.projects)
        return {
            name: node
            for node in self.projects
            if names[name := text_at(node, "metadata.name")] == 1
            and node.file.name not in self.kustomized
        }

    def together(self) -> list[list[Application]]:
        """The Applications of each installation. Where no names clash, all are one."""
        made_by = {made: each.node for each in self.sets for made in each.applications}
        groups = [
            [each for each in self.applications if made_by.get(each, each.node) in nodes]
            for nodes in self.installations.values()
        ]
        return groups if self.are_several else [self.applications]

    @cached_property
    def are_several(self) -> bool:
        """Whether two installations have each their own Application or set of one name."""
        first: dict[tuple[str, ...], Node] = {}
        for nodes in self.installations.values():
            named = {tuple(texts_at(x, "kind", "metadata.name")): x for x in nodes}
            named = {key: x for key, x in named.items() if key[0] != "AppProject"}
            if any(first.setdefault(key, node) is not node for key, node in named.items()):
                return True
        return False

    @property
    def with_sketches(self) -> list[Application]:
        return self.applications + [each.sketch for each in self.sets if each.sketch]

    @property
    def unpatched(self) -> list[Application]:
        """The Applications and sketches that no kustomization changes unseen."""
        return [each for each in self.with_sketches if not each.kustomized_by]


def source_nodes(application: Node) -> list[Node]:
    """`sources` if there are any; only then `source`."""
    single = at(application, "spec.source")
    return list_at(application, "spec.sources") or ([single] if single else [])
