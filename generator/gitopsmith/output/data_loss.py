"""The data that an engine deletes when a release's objects change.

The guard and `check` judge by the same functions. They differ only in what they can render: the
guard, through `compare`, sees just this repo's own manifests, charts and kustomizations.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.engines.addresses import address_of
from gitopsmith.engines.contents import Holders, data_kinds
from gitopsmith.engines.installed import InstalledObject, store_name
from gitopsmith.engines.parts import kinds_of, objects_of, release_of
from gitopsmith.kube.data import DataKinds
from gitopsmith.kube.object import CRD, KubeObject, ObjectId
from gitopsmith.output import losses
from gitopsmith.output.losses import Handover, Loss
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, some
from gitopsmith.render.live import stand_in
from gitopsmith.render.renderer import ClusterFacts, Renderer, RenderResult
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.settings import Settings
from gitopsmith.system import programs


class ReleaseObjects:
    """One part of a deployment, under its installed names, with the objects that are known."""

    def __init__(self, deployment: Deployment, part: str, objects: Sequence[KubeObject]) -> None:
        self.deployment = deployment
        self.part = part
        self.objects = objects
        self.service = deployment.service.installed_as
        self.entry = deployment.cluster.installed_as
        self.clusters = address_of(deployment.cluster)
        self.namespace = deployment.settings.namespace
        self.name = release_of(deployment, part)
        # A release goes on if a later one has the same address.
        self.address = self.clusters, self.namespace, self.name
        self.key = losses.release_key(self.service, self.entry, self.namespace, self.name)


_Releases = list[ReleaseObjects]


class Deleted(NamedTuple):
    """A store of data that the engine deletes: a whole object, or one of its claim templates."""

    release: ReleaseObjects
    holder: KubeObject
    template: str

    @property
    def loss(self) -> Loss:
        release = self.release
        namespace = self.holder.namespace or release.namespace
        identity = store_name(self.holder, self.template), namespace, release.name, release.clusters
        return losses.object_loss(InstalledObject(release.service, release.entry, False, *identity))


@dataclass
class ObjectComparison:
    """The data that a change deletes, and by service why objects could not be compared."""

    losses: list[Loss] = field(default_factory=list)
    errors: Problems = field(default_factory=Problems)
    unknown: dict[str, str] = field(default_factory=dict)


class _Step(NamedTuple):
    """What becomes of one release. `new` is None if it is uninstalled."""

    old: ReleaseObjects
    new: ReleaseObjects | None
    handover: Handover | None = None

    @property
    def releases(self) -> list[ReleaseObjects]:
        return [self.old, self.new] if self.new else [self.old]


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
    neighbours = (release for release in staying if release.clusters == gone.release.clusters)
    return [release for release in neighbours if _depends_on(release, gone.holder)]


def collateral(gone: Deleted, victims: list[ReleaseObjects]) -> Problem:
    """The error for deleting what the spec keeps. No flag accepts that."""
    deployment = gone.release.deployment
    services = some(dict.fromkeys(release.deployment.service.name for release in victims), 10)
    message = (
        f"this change deletes the {gone.holder} of {deployment.service.name}, "
        f"and with it the objects of {services}"
    )
    annotation = engines.named(deployment.settings.engine).keeping_annotation
    help = (
        f"first push the {gone.holder.kind} to the deployed branch with `{annotation}`. "
        f"To delete it all, remove {services} too, without `protect`"
    )
    return Problem(message, help=help)


def _depends_on(release: ReleaseObjects, holder: KubeObject) -> bool:
    """Whether a release has objects of a CRD's kind, or in a Namespace."""
    if holder.kind == CRD:
        return any((member.group, member.kind) == holder.defined_kind for member in release.objects)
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


def compare(
    old: Estate,
    new: Estate,
    services: Collection[str],
    uninstalled: Collection[str] = (),
    handovers: Iterable[Handover] = (),
) -> ObjectComparison:
    """Find the data that some services lose. Raises if Helm or kustomize is needed and missing.

    `services` are named as installed. `uninstalled` has the keys of releases that go though their
    address stays, as when a bundle gets a new name.
    """
    holders = Holders(data_kinds(new.spec.project))
    before, after = list(_releases(old)), list(_releases(new))
    concerned = [release for release in before if release.service in services]
    all_steps = _steps(concerned, after, uninstalled, handovers)
    steps = [step for step in all_steps if _may_lose(step, holders)]
    contents = _Contents(release for step in steps for release in step.releases)
    by_cluster = _staying(before, after)
    comparison = ObjectComparison()
    for step in steps:
        if reason := contents.first_error(step.releases) or _why_render_misses(step):
            comparison.unknown.setdefault(step.old.service, reason)
            continue
        successor = step.new and contents.of(step.new)
        for gone in deleted(contents.of(step.old), successor, holders.kinds):
            staying = () if step.handover else by_cluster[step.old.clusters]
            if victims := victims_of(gone, map(contents.of, staying)):
                cluster = step.old.deployment.cluster.name
                comparison.errors.add(collateral(gone, victims), cluster=cluster)
            if step.new:
                loss = step.handover.narrow(gone.loss) if step.handover else gone.loss
                comparison.losses.append(loss)
    return comparison


def recreation_errors(estate: Estate, services: Collection[str]) -> Problems:
    """The errors for data that some services, named as installed, would lose at every sync."""
    holders = Holders(data_kinds(estate.spec.project))
    releases: list[ReleaseObjects] = []
    for deployment in estate.deployments:
        if deployment.service.installed_as in services:
            for part in kinds_of(deployment):
                if part != "chart" or holders.may_recreate(deployment):
                    releases.append(ReleaseObjects(deployment, part, ()))
    contents = _Contents(releases)
    errors = Problems()
    for release in releases:
        for problem in recreated(contents.of(release), holders.kinds):
            errors.add(problem, **release.deployment.on)
    return errors


def _releases(estate: Estate) -> Iterator[ReleaseObjects]:
    """The releases of an estate, as yet without their objects."""
    for deployment in estate.deployments:
        yield from (ReleaseObjects(deployment, part, ()) for part in kinds_of(deployment))


def _steps(
    before: _Releases, after: _Releases, uninstalled: Collection[str], handovers: Iterable[Handover]
) -> list[_Step]:
    """What becomes of each old release: on its own entry, and on each that takes its clusters."""
    by_address = {release.address: release for release in after}
    steps = []
    for old in before:
        steps.append(_Step(old, None if old.key in uninstalled else by_address.get(old.address)))
    for handover in handovers:
        for old in before:
            new = by_address.get((address_of(handover.taker), old.namespace, old.name))
            if new and old.entry == handover.loser.name:
                steps.append(_Step(old, new, handover))
    return steps


def _staying(before: _Releases, after: _Releases) -> dict[str, _Releases]:
    """The releases whose workloads are there after the change, by their clusters."""
    addresses = {release.address for release in after}
    protected = (release for release in before if release.deployment.settings.protect)
    abandoned = [release for release in protected if release.address not in addresses]
    by_cluster = defaultdict(list)
    for release in after + abandoned:
        by_cluster[release.clusters].append(release)
    return by_cluster


def _may_lose(step: _Step, holders: Holders) -> bool:
    """Whether a step may lose data. This spares most charts and kustomizations a render."""
    if step.old.part != "chart":
        return True
    old = step.old.deployment
    if not holders.may_render(old):
        return False
    if step.new is None:  # the user is asked about the release, so only its neighbours matter
        return not old.settings.protect and holders.may_render_namespace(old)
    return step.new.part != "chart" or not _renders_alike(old, step.new.deployment)


def _renders_alike(old: Deployment, new: Deployment) -> bool:
    def inputs(settings: Settings) -> list[object]:
        kustomization = settings.kustomization
        return [
            settings.local_chart.files if settings.local_chart else settings.chart,
            kustomization and (kustomization.path, kustomization.files),
            settings.skip_crds,
            _left_to_engine(settings),
        ]

    return old.values.same(new.values) and inputs(old.settings) == inputs(new.settings)


def _left_to_engine(settings: Settings) -> dict[str, object]:
    """The settings that change a chart's objects, and that only the engine can apply."""
    options: dict[str, object] = {"valuesFrom": settings.values_from or None}
    for key in engines.named(settings.engine).rendering().not_applied:
        option = find(settings.engine_options, key.split("."))
        if key.endswith("kustomize"):  # a new image deletes nothing
            option = {name: item for name, item in plain_map(option).items() if name != "images"}
        options[f"{settings.engine}.{key}"] = option or None
    return options


def _why_render_misses(step: _Step) -> str:
    """Why a render does not show all that changes, if it does not."""
    if step.new is None or step.old.part != "chart":
        return ""
    old, new = (_left_to_engine(side.deployment.settings) for side in (step.old, step.new))
    changed = [key for key in old if old[key] != new.get(key)]
    return f"{changed[0]} changes, and only the engine can apply that" if changed else ""


class _Contents:
    """The objects of releases. Only the charts and kustomizations of `to_render` are rendered."""

    def __init__(self, to_render: Iterable[ReleaseObjects]) -> None:
        charts = [release.deployment for release in to_render if release.part == "chart"]
        self._results = _render(list(dict.fromkeys(charts))) if charts else {}

    def of(self, release: ReleaseObjects) -> ReleaseObjects:
        """The release with its objects. A chart that was not rendered has none."""
        objects: Sequence[KubeObject] = ()
        if release.part != "chart":
            manifests = objects_of(release.deployment, release.part)
            objects = [KubeObject(manifest.body.plain()) for manifest in manifests]
        elif result := self._results.get(release.deployment):
            objects = result.parts.get("chart", ())
        return ReleaseObjects(release.deployment, release.part, objects)

    def first_error(self, releases: list[ReleaseObjects]) -> str:
        """The message of the first error from rendering some releases, or empty text."""
        charts = (release.deployment for release in releases if release.part == "chart")
        problems = (problem for chart in charts for problem in self._results[chart].problems)
        return next((problem.message for problem in problems if problem.severity == "error"), "")


def _render(deployments: list[Deployment]) -> dict[Deployment, RenderResult]:
    """Render each deployment for its own engine. Raises if Helm or kustomize is missing."""
    with working() as work:
        engine_names = {deployment.settings.engine for deployment in deployments}
        renderers = {name: Renderer(name, work) for name in engine_names}

        def render(deployment: Deployment) -> RenderResult:
            target = ClusterFacts(stand_in(deployment.cluster), deployment.cluster.kubernetes)
            return renderers[deployment.settings.engine].render(deployment, target)

        results = dict(zip(deployments, work.each(render, deployments, lambda: None), strict=True))
    for deployment, result in results.items():
        for problem in result.problems:
            if problem.kind == programs.MISSING:
                message = (
                    f"{deployment.service.name} can hold data, so its objects before and after "
                    f"this change must be compared: {problem.message}"
                )
                raise GitopsmithError(Problem(message, help=problem.help, kind=problem.kind))
    return results
