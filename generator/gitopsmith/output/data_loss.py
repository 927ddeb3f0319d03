"""The data that an engine deletes when a release's objects change.

The guard and `check` both judge by these functions. They differ only in what they can render.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.engines.addresses import address_of
from gitopsmith.engines.installed import store_name
from gitopsmith.engines.parts import release_of
from gitopsmith.kube.data import DataKinds
from gitopsmith.kube.object import CRD, KubeObject, ObjectId
from gitopsmith.output import losses
from gitopsmith.output.losses import Loss
from gitopsmith.problems.problem import Problem, some
from gitopsmith.resolve.estate import Deployment


@dataclass(frozen=True, eq=False)
class ReleaseObjects:
    """One part of a deployment, with those of its objects that are known."""

    deployment: Deployment
    part: str
    objects: Sequence[KubeObject]

    @property
    def name(self) -> str:
        return release_of(self.deployment, self.part)

    @property
    def namespace(self) -> str:
        return self.deployment.settings.namespace

    @property
    def address(self) -> tuple[str, str, str]:
        """Its clusters, namespace and name. A release goes on if another has the same later."""
        return address_of(self.deployment.cluster), self.namespace, self.name

    @property
    def key(self) -> str:
        """The key of its loss."""
        service, cluster = self.deployment.service, self.deployment.cluster
        names = service.installed_as, cluster.installed_as
        return losses.release_key(*names, self.namespace, self.name)


class Deleted(NamedTuple):
    """A store of data that the engine deletes: a whole object, or one of its claim templates."""

    release: ReleaseObjects
    holder: KubeObject
    template: str

    @property
    def loss(self) -> Loss:
        release, deployment = self.release, self.release.deployment
        service, entry = deployment.service.installed_as, deployment.cluster.installed_as
        store = store_name(self.holder, self.template)
        namespace = self.holder.namespace or release.namespace
        return losses.object_loss(service, entry, namespace, release.name, store)


def deleted(old: ReleaseObjects, new: ReleaseObjects | None, kinds: DataKinds) -> Iterator[Deleted]:
    """The data that goes when `old` is upgraded to `new`, or is uninstalled if there is none."""
    settings = old.deployment.settings
    if new is None and settings.protect:
        return
    engine = engines.named(settings.engine)
    successors = _members(new) if new else {}
    for identity, holder in _members(old).items():
        successor = successors.get(identity)
        for template in kinds.stores_in(holder):
            if successor:
                is_lost = bool(template) and template not in kinds.stores_in(successor)
            elif new:
                # An engine may see the new objects before the new settings, or after them.
                both = settings, new.deployment.settings
                is_lost = not all(engine.keeps(side, holder) for side in both)
            else:
                is_lost = not engine.keeps_on_uninstall(settings, holder)
            if is_lost:
                yield Deleted(old, holder, template)


def _members(release: ReleaseObjects) -> dict[ObjectId, KubeObject]:
    """The objects that belong to a release. A hook does not: it runs beside it."""
    rendering = engines.named(release.deployment.settings.engine).rendering()
    return {
        member.id_in(release.namespace): member
        for member in release.objects
        if member.name and not rendering.is_hook(member.annotations)
    }


def victims_of(gone: Deleted, staying: Iterable[ReleaseObjects]) -> list[ReleaseObjects]:
    """The releases that lose objects along with a Namespace or a CRD."""
    if gone.holder.kind not in ("Namespace", CRD):
        return []
    clusters = gone.release.address[0]
    neighbours = (release for release in staying if release.address[0] == clusters)
    return [release for release in neighbours if _depends_on(release, gone.holder)]


def collateral(gone: Deleted, victims: list[ReleaseObjects]) -> Problem:
    """The error for deleting what the spec keeps. No flag accepts that."""
    deployment, holder = gone.release.deployment, gone.holder
    services = some(dict.fromkeys(release.deployment.service.name for release in victims), 10)
    message = (
        f"this change deletes the {holder} of {deployment.service.name}, "
        f"and with it the objects of {services}"
    )
    annotation = engines.named(deployment.settings.engine).keeping_annotation
    help = (
        f"first push the {holder.kind} to the deployed branch with `{annotation}`. "
        f"To delete it all, remove {services} too, without `protect`"
    )
    return Problem(message, help=help)


def _depends_on(release: ReleaseObjects, holder: KubeObject) -> bool:
    if holder.kind == CRD:
        defined = holder.text("spec", "group"), holder.text("spec", "names", "kind")
        return any((member.group, member.kind) == defined for member in release.objects)
    if release.part == "chart" and release.namespace == holder.name:
        return True  # its objects may be unknown
    namespaces = (member.id_in(release.namespace).namespace for member in release.objects)
    return holder.name in namespaces


def recreated(release: ReleaseObjects, kinds: DataKinds) -> Iterator[Problem]:
    """An error for each object that holds data, and that the engine deletes time and again."""
    settings = release.deployment.settings
    engine = engines.named(settings.engine)
    for holder in filter(kinds.stores_in, release.objects):
        if holder.kind == "StatefulSet":
            continue  # it finds its claims again
        if cause := engine.rendering().why_deleted_each_time(settings, holder):
            message = f"{engine.title} deletes the {holder} and its data {cause.when}: {cause.why}"
            yield Problem(message, release.deployment.service.place, cause.help)
