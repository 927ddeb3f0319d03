"""What an old root or app of apps deploys besides Applications, as a service of its own.

It cannot have the parent's name, or it would prune the Applications that the parent made.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import as_go, at, text_at, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing.argocd import project
from gitopsmith.commands.importing.argocd.family import Family
from gitopsmith.commands.importing.argocd.settings import bare_unit
from gitopsmith.commands.importing.model import Data, ImportedRelease
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.engines.argocd.scan import Application
from gitopsmith.engines.argocd.scan.discover import kind_of


class Remainder(NamedTuple):
    application: Application  # the parent under a new name
    objects: list[Node]

    def unit(self, family: Family) -> ImportedRelease:
        unit = bare_unit(self.application, family, {})
        unit.objects = list(map(as_go, self.objects))
        reader = family.scan.reader
        paths = (each.file.name for each in self.objects)
        unit.files = {path: reader.content(path) for path in paths if reader.kind(path) == "file"}
        unit.origins = list(unit.files)
        return unit


def remainders(family: Family, imported: list[Application], settings: Data) -> Iterator[Remainder]:
    names = {each.name for each in family.scan.applications}
    taken: set[Node] = set()
    for parent in family.parents(imported):
        if parent.assumed:  # a copy could lack what a plugin fills in
            continue
        left = project.left_behind(family, parent, [], settings)
        if objects := [x for x in left if x not in taken and _can_be_copied(x)]:
            taken.update(objects)
            names.add(name := unused(slug(f"{parent.name}-objects"), names))
            yield Remainder(_renamed(parent, name), objects)


def _can_be_copied(node: Node) -> bool:
    """A Secret may be encrypted, or built from what is not in git."""
    return text_at(node, "kind") != "Secret" and kind_of(node) in ("", "AppProject")


def _renamed(parent: Application, name: str) -> Application:
    """Its labels and annotations describe a parent, so they stay behind."""
    metadata = with_entry(with_data(parent.node, {}, {}), "name", with_data(parent.node, name))
    if finalizers := at(parent.node, "metadata.finalizers"):
        metadata = with_entry(metadata, "finalizers", finalizers)
    node = with_entry(parent.node, "metadata", metadata)
    return replace(parent, node=node, sources=[], contents=None, set_name="")
