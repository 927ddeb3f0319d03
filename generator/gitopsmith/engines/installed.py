"""What a generated folder installs: its roots, their releases, and the objects that hold data.

If the `identity` of one changes, the engine uninstalls the old one.
"""

from typing import NamedTuple

from gitopsmith.kube.object import CRD, KubeObject


class InstalledRoot(NamedTuple):
    """A GitRepo or a root Application. It is applied by hand, and owns all the rest."""

    engine: str
    name: str
    namespace: str

    @property
    def identity(self) -> tuple[str, ...]:
        return self


class InstalledRelease(NamedTuple):
    """One part of a service on one cluster entry."""

    service: str
    entry: str
    protected: bool
    engine: str
    layout: str  # empty if the engine has only one
    name: str  # of the bundle or Application
    namespace: str
    release: str
    where: str  # the entry's address

    @property
    def installer(self) -> str:
        """The engine with its layout, as the lock and messages spell it: `argocd-applications`."""
        return f"{self.engine}-{self.layout}" if self.layout else self.engine

    @property
    def identity(self) -> tuple[str, ...]:
        return self.installer, self.name, self.namespace, self.release, self.where


class InstalledObject(NamedTuple):
    """An object of a release that holds data, or one of its claim templates."""

    service: str
    entry: str
    protected: bool  # whether the engine keeps the object when it leaves its release
    name: str  # as `store_name` gives it
    namespace: str
    release: str
    where: str

    @property
    def identity(self) -> tuple[str, ...]:
        return self.name, self.namespace, self.release, self.where


InstalledOnCluster = InstalledRelease | InstalledObject
Installed = InstalledRoot | InstalledOnCluster


def releases_in(installed: list[Installed]) -> list[InstalledRelease]:
    return [item for item in installed if isinstance(item, InstalledRelease)]


def objects_in(installed: list[Installed]) -> list[InstalledObject]:
    return [item for item in installed if isinstance(item, InstalledObject)]


def without_roots(installed: list[Installed]) -> list[InstalledOnCluster]:
    return [item for item in installed if not isinstance(item, InstalledRoot)]


def store_name(holder: KubeObject, template: str) -> str:
    """`KIND/NAME`, with the API group of an operator's kind, and a claim template's name."""
    has_group = "." in holder.group and holder.kind != CRD
    kind = f"{holder.kind}.{holder.group}" if has_group else holder.kind
    name = "/".join(filter(None, [kind, holder.name, template]))
    return "".join(name.split())  # spaces part the lock's fields
