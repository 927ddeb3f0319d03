"""Compare the objects of this repo's own manifests, charts and kustomizations in two estates."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from gitopsmith import engines
from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.engines.holders import Holders, data_kinds
from gitopsmith.engines.parts import kinds_of, objects_of
from gitopsmith.kube.object import KubeObject
from gitopsmith.output import data_loss
from gitopsmith.output.data_loss import ReleaseObjects
from gitopsmith.output.losses import Loss
from gitopsmith.output.takeovers import Handover
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.render.live import stand_in
from gitopsmith.render.renderer import ClusterFacts, Renderer, RenderResult
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.settings import Settings
from gitopsmith.system import programs


@dataclass
class ObjectComparison:
    """`unknown` says, by service, why its objects could not be compared."""

    losses: list[Loss] = field(default_factory=list)
    errors: Problems = field(default_factory=Problems)
    unknown: dict[str, str] = field(default_factory=dict)


@dataclass
class _Step:
    """What becomes of one release. `new` is None if it is uninstalled."""

    old: ReleaseObjects
    new: ReleaseObjects | None
    handover: Handover | None = None

    def narrowed(self, loss: Loss) -> Loss:
        """A loss on just the clusters that take this step."""
        return self.handover.on(loss) if self.handover else loss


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
    before, after = _releases(old.deployments), _releases(new.deployments)
    steps = _steps([x for x in before if _service(x) in services], after, uninstalled, handovers)
    by_cluster = _staying(before, after)

    steps = [step for step in steps if step.old.part != "chart" or _may_lose(step, holders)]
    contents = _Contents(_sides_of(steps))
    comparison = ObjectComparison()
    for step in steps:
        if reason := contents.failure(step.old) or contents.failure(step.new) or _unseen(step):
            comparison.unknown.setdefault(_service(step.old), reason)
            continue
        successor = step.new and contents.of(step.new)
        for gone in data_loss.deleted(contents.of(step.old), successor, holders.kinds):
            staying = () if step.handover else by_cluster[step.old.address[0]]
            if victims := data_loss.victims_of(gone, map(contents.of, staying)):
                cluster = step.old.deployment.cluster.name
                comparison.errors.add(data_loss.collateral(gone, victims), cluster=cluster)
            if step.new:
                comparison.losses.append(step.narrowed(gone.loss))
    return comparison


def recreated(estate: Estate, services: Collection[str]) -> Problems:
    """The errors for data that some services, named as installed, would lose at every sync."""
    holders = Holders(data_kinds(estate.spec.project))
    deployments = (x for x in estate.deployments if x.service.installed_as in services)
    releases = [
        release
        for release in _releases(deployments)
        if release.part != "chart" or holders.may_recreate(release.deployment)
    ]
    contents, errors = _Contents(releases), Problems()
    for release in releases:
        for problem in data_loss.recreated(contents.of(release), holders.kinds):
            errors.add(problem, **release.deployment.on)
    return errors


def _releases(deployments: Iterable[Deployment]) -> list[ReleaseObjects]:
    """The releases of some deployments, as yet without their objects."""
    return [ReleaseObjects(x, part, ()) for x in deployments for part in kinds_of(x)]


def _service(release: ReleaseObjects) -> str:
    return release.deployment.service.installed_as


def _steps(
    before: list[ReleaseObjects],
    after: list[ReleaseObjects],
    uninstalled: Collection[str],
    handovers: Iterable[Handover],
) -> list[_Step]:
    by_address = {release.address: release for release in after}
    steps = [
        _Step(old, None if old.key in uninstalled else by_address.get(old.address))
        for old in before
    ]
    for handover in handovers:
        for old in before:
            new = by_address.get((handover.address, old.namespace, old.name))
            if new and old.deployment.cluster.installed_as == handover.loser.name:
                steps.append(_Step(old, new, handover))
    return steps


def _sides_of(steps: list[_Step]) -> list[ReleaseObjects]:
    return [side for step in steps for side in (step.old, step.new) if side]


def _staying(
    before: list[ReleaseObjects], after: list[ReleaseObjects]
) -> dict[str, list[ReleaseObjects]]:
    """By the address of each cluster entry, the releases whose workloads are to be there."""
    addresses = {release.address for release in after}
    protected = (release for release in before if release.deployment.settings.protect)
    by_cluster = defaultdict(list)
    for release in (*after, *(x for x in protected if x.address not in addresses)):
        by_cluster[release.address[0]].append(release)
    return by_cluster


def _may_lose(step: _Step, holders: Holders) -> bool:
    """Whether a chart or a kustomization has to be rendered."""
    old = step.old.deployment
    if not holders.may_render(old):
        return False
    if step.new is None:  # the user is asked about the release, so only its neighbours matter
        return not old.settings.protect and holders.may_render_namespace(old)
    return step.new.part != "chart" or not _renders_alike(old, step.new.deployment)


def _renders_alike(old: Deployment, new: Deployment) -> bool:
    def inputs(settings: Settings) -> list[object]:
        chart, kustomization = settings.local_chart, settings.kustomization
        return [
            chart.files if chart else settings.chart,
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
            option = {k: item for k, item in plain_map(option).items() if k != "images"}
        options[f"{settings.engine}.{key}"] = option or None
    return options


def _unseen(step: _Step) -> str:
    """Why a render does not show all that changes, if it does not."""
    if step.new is None or step.old.part != "chart":
        return ""
    old, new = (_left_to_engine(side.deployment.settings) for side in (step.old, step.new))
    changed = [key for key in old if old[key] != new.get(key)]
    return f"{changed[0]} changes, and only the engine can apply that" if changed else ""


class _Contents:
    """The objects of releases. Only the charts and kustomizations of `to_render` are rendered."""

    def __init__(self, to_render: list[ReleaseObjects]) -> None:
        deployments = dict.fromkeys(x.deployment for x in to_render if x.part == "chart")
        self._outcomes = _render(list(deployments)) if deployments else {}

    def of(self, release: ReleaseObjects) -> ReleaseObjects:
        """The release with its objects. A chart that was not rendered has none."""
        deployment, part = release.deployment, release.part
        if part != "chart":
            bodies = (manifest.body.plain() for manifest in objects_of(deployment, part))
            return ReleaseObjects(deployment, part, list(map(KubeObject, bodies)))
        outcome = self._outcomes.get(deployment)
        return ReleaseObjects(deployment, part, outcome.parts.get(part, ()) if outcome else ())

    def failure(self, release: ReleaseObjects | None) -> str:
        outcome = self._outcomes.get(release.deployment) if release else None
        if outcome is None or (release and release.part != "chart"):
            return ""
        return next((x.message for x in outcome.problems if x.severity == "error"), "")


def _render(deployments: list[Deployment]) -> dict[Deployment, RenderResult]:
    with working() as work:
        engine_names = {deployment.settings.engine for deployment in deployments}
        renderers = {name: Renderer(name, work) for name in engine_names}

        def render(deployment: Deployment) -> RenderResult:
            target = ClusterFacts(stand_in(deployment.cluster), deployment.cluster.kubernetes)
            return renderers[deployment.settings.engine].render(deployment, target)

        outcomes = dict(zip(deployments, work.each(render, deployments, lambda: None), strict=True))
    for deployment, outcome in outcomes.items():
        for problem in outcome.problems:
            if problem.kind == programs.MISSING:
                message = (
                    f"{deployment.service.name} can hold data, so its objects before and after "
                    f"this change must be compared: {problem.message}"
                )
                raise GitopsmithError(Problem(message, help=problem.help, kind=problem.kind))
    return outcomes
