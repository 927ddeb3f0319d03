"""A Kubernetes object, with where it came from."""

import re
from dataclasses import dataclass
from functools import cached_property

from gitopsmith.resolve.value import Value
from gitopsmith.trees import Map, find
from gitopsmith.yaml.nodes import text_map, text_of

_IN_CRDS = re.compile(r"([^/]+/(charts/[^/]+/)*)?crds/")


@dataclass(frozen=True, eq=False)
class Rendered:
    """Deployments share these, so `body` must not be changed."""

    body: Map
    template: str = ""  # the chart's file, as Helm names it
    manifest: Value | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.name or self.text('metadata', 'generateName')}".strip()

    def text(self, *path: str) -> str:
        return text_of(find(self.body, path))

    @cached_property
    def kind(self) -> str:
        return self.text("kind")

    @cached_property
    def api_version(self) -> str:
        return self.text("apiVersion")

    @cached_property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @cached_property
    def name(self) -> str:
        return self.text("metadata", "name")

    @cached_property
    def namespace(self) -> str:
        return self.text("metadata", "namespace")

    @cached_property
    def annotations(self) -> dict[str, str]:
        return text_map(find(self.body, ("metadata", "annotations")))

    @property
    def is_in_crds(self) -> bool:
        """Helm installs that folder first, and never changes or deletes what is in it."""
        return bool(_IN_CRDS.match(self.template)) and "/templates/" not in self.template
