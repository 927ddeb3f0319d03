"""One deployment's objects. Deployments that agree share one run of helm or kustomize."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map, find, rebuilt
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.write import dump
from gitopsmith.engines.parts import kinds_of, objects_of
from gitopsmith.kube.object import CRD
from gitopsmith.problems.problem import GitopsmithError, Problem
from gitopsmith.problems.secrecy.files import spans_in_file
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.problems.secrecy.trees import Finder
from gitopsmith.render import kustomize
from gitopsmith.render.cache import Cache, digest_of_files
from gitopsmith.render.charts import ChartOnDisk, Charts
from gitopsmith.render.live import LiveCluster
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.outputs import Outputs
from gitopsmith.render.steady import await_next_second
from gitopsmith.render.work import RenderPool
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folder_leaks import generator_inputs
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value
from gitopsmith.system.programs import TOO_SLOW, lay_out


class RenderResult(NamedTuple):
    """`parts` are by their kind, in the order of installing. After an error there are none."""

    parts: dict[str, list[RenderedObject]]
    problems: list[Problem]


class ClusterFacts(NamedTuple):
    """What a render knows of the cluster. Without `live`, live values stay placeholders."""

    live: LiveCluster | None = None
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()

    def filled(self, value: Value) -> Map:
        return dict(rebuilt(value.plain(), self.live.fill) if self.live else value.plain())

    @property
    def flags(self) -> list[str]:
        flags = [f"--kube-version={self.kube_version}"] if self.kube_version else []
        return flags + [f"--api-versions={each}" for each in self.api_versions]


class Renderer:
    def __init__(self, engine: str, work: RenderPool, cache: Cache | None = None) -> None:
        self._engine, self._rendering = engine, engines.named(engine).rendering()
        self._work, self._charts = work, Charts(self._rendering, work)
        self._outputs = Outputs(work, cache)
        self._too_slow: dict[tuple[ChartOnDisk, str], GitopsmithError] = {}  # by release

    def render(self, deployment: Deployment, target: ClusterFacts) -> RenderResult:
        """Errors are returned among the problems, so that the other deployments go on."""
        problems = list(self._caveats(deployment.settings))
        try:
            parts = {x: self._part(deployment, x, target, problems) for x in kinds_of(deployment)}
        except GitopsmithError as failure:
            known = secrets_of(deployment)
            problems += (replace(x, message=hide(x.message, known)) for x in failure.problems)
            return RenderResult({}, problems)
        return RenderResult(parts, problems)

    def chart_of(self, settings: Settings) -> ChartOnDisk | None:
        """None also if it cannot be fetched, which `render` reports."""
        try:
            content = self._charts.of(settings) if settings.chart else None
        except GitopsmithError:
            return None
        return content if isinstance(content, ChartOnDisk) else None

    def experiment(
        self,
        chart: ChartOnDisk,
        settings: Settings,
        values: Map,
        target: ClusterFacts,
        attempt: int = 1,
    ) -> list[RenderedObject] | None:
        """A chart with other values, and without its schema. Each `attempt` is a run of its own."""
        flags = [*target.flags, "--skip-schema-validation"]
        try:
            return self._chart(chart, settings, dump(values), flags, attempt)
        except GitopsmithError:
            return None

    def _caveats(self, settings: Settings) -> Iterator[Problem]:
        """Where a cluster may get something other than what is rendered here."""
        if settings.values_from and settings.chart:
            message = "valuesFrom is read on the cluster, so this is rendered without those values"
            help = "on the cluster they outrank all others"
            yield Problem(message, settings.value.at("valuesFrom").place, help, "warning")
        for key in self._rendering.not_applied:
            if _is_set(settings, key):
                option = f"{self._engine}.{key}"
                message = f"{option} is left to the engine, so this is rendered without it"
                place = settings.value.at(self._engine, *key.split(".")).place
                yield Problem(message, place, "the cluster's objects may differ", "warning")

    def _part(
        self, deployment: Deployment, kind: str, target: ClusterFacts, problems: list[Problem]
    ) -> list[RenderedObject]:
        settings = deployment.settings
        if kind != "chart":
            bodies = (each.body for each in objects_of(deployment, kind))
            return [RenderedObject(target.filled(body), manifest=body) for body in bodies]
        content = self._charts.of(settings) if settings.chart else None
        if isinstance(content, ChartOnDisk):
            flags = target.flags + self._schema_flags(content, settings, problems)
            return self._chart(content, settings, dump(target.filled(deployment.values)), flags)
        place = settings.value.at("kustomize" if settings.kustomization else "chart").place
        if content is not None and settings.kustomization:
            message = "beside kustomize, Fleet deploys nothing of a git folder that has no chart"
            help = "copy its files into the kustomization, or give it a service of its own"
            problems.append(Problem(message, place, help, "warning"))
        source = settings.kustomization or content
        if isinstance(source, LocalKustomization):
            return self._build(source, None, place)
        return self._work.once(_plain, tuple(source or ()))

    def _schema_flags(
        self, chart: ChartOnDisk, settings: Settings, problems: list[Problem]
    ) -> list[str]:
        if chart.outside:
            message = f"the values are not checked: the chart's schema refers to {chart.outside}"
            place = settings.value.at("chart").place
            problems.append(Problem(message, place, "render reads only the chart", "warning"))
        if chart.outside or _is_set(settings, self._rendering.skip_schema_option):
            return ["--skip-schema-validation"]
        return []

    def _chart(
        self,
        chart: ChartOnDisk,
        settings: Settings,
        values: str,
        flags: list[str],
        attempt: int = 0,
    ) -> list[RenderedObject]:
        def template(*more: str) -> list[RenderedObject]:
            arguments = [f"--namespace={settings.namespace}", "--skip-tests", *flags, *more]
            inputs = chart.digest, settings.release, values, str(attempt), *arguments
            run = partial(self._helm, chart, settings, values, arguments, is_repeat=attempt > 1)
            return self._outputs.of("helm", inputs, run, settings.value.at("chart").place)

        with_crds = self._rendering.installs_crds(settings)
        whole = template("--include-crds") if with_crds else template()
        if not settings.kustomization:
            return whole
        # Helm installs crds/ by itself, so Fleet's kustomize never sees them.
        templated = [each.body for each in template()]
        crds = [each for each in whole if each.kind == CRD and each.body not in templated]
        output = "---\n".join(map(dump, templated)).encode()
        place = settings.value.at("kustomize").place
        return crds + self._build(settings.kustomization, output, place)

    def _helm(
        self, chart: ChartOnDisk, settings: Settings, values: str, flags: list[str], is_repeat: bool
    ) -> bytes:
        if is_repeat:
            self._work.once(await_next_second)
        if earlier := self._too_slow.get((chart, settings.release)):
            raise earlier  # or a run would wait that long again for each cluster
        folder = lay_out(self._work.folder(), {"values.yaml": values.encode()})
        command = ["helm", "template", *flags, "--values=values.yaml", "--", settings.release]
        failure, place = "helm cannot render this chart", settings.value.at("chart").place
        try:
            return self._work.run([*command, str(chart.path)], folder, failure, place)
        except GitopsmithError as failed:
            if failed.problems[0].kind == TOO_SLOW:
                self._too_slow[chart, settings.release] = failed
            raise

    def _build(
        self, source: LocalKustomization, chart: bytes | None, place: Place
    ) -> list[RenderedObject]:
        carried = replace(source, files=self._rendering.carried(source.files))
        inputs = source.path, digest_of_files(carried.files), str(chart is None), chart or b""
        run = partial(kustomize.build, carried, chart, self._work, place)
        return self._outputs.of("kustomize", inputs, run, place, lasts=not source.remote)


def _is_set(settings: Settings, option: str) -> bool:
    return bool(find(settings.engine_options, option.split(".")))


def _plain(documents: tuple[Node, ...]) -> list[RenderedObject]:
    return [RenderedObject(each.plain()) for each in documents]


def secrets_of(deployment: Deployment) -> frozenset[str]:
    """The secrets that helm or kustomize is given, and so may quote in a complaint."""
    settings, found = deployment.settings, Finder().secrets(deployment.values, "")
    for folder in settings.local_chart, settings.kustomization:
        if folder:
            found |= _secrets_in(folder)
    return found


@lru_cache(maxsize=64)
def _secrets_in(folder: LocalChart | LocalKustomization) -> set[str]:
    found: set[str] = set()
    inputs = generator_inputs(folder.files)
    for path, content in folder.files.items():
        text = content.decode(errors="replace")
        if path in inputs:
            found.update(line.split("=", 1)[-1] for line in text.splitlines())
        elif "\0" not in text:
            found.update(text[start:end] for start, end in spans_in_file(File(path, text)))
    return found
