"""One deployment's objects. Deployments that agree share one run of helm or kustomize."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gitopsmith import engines
from gitopsmith.documents import read_documents
from gitopsmith.engines.inventory import objects
from gitopsmith.engines.parts import kinds_of, objects_of
from gitopsmith.errors import GitopsmithError, Problem, Problems, error
from gitopsmith.places import Place
from gitopsmith.programs import lay_out, run
from gitopsmith.render import kustomize
from gitopsmith.render.charts import Chart, Charts
from gitopsmith.render.live import LiveCluster
from gitopsmith.render.secrets import secrets_of
from gitopsmith.render.work import Work
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import Kustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value
from gitopsmith.secrecy.text import hide
from gitopsmith.trees import Map, find, rebuilt
from gitopsmith.yaml.write import dump

Object = Map
Parts = dict[str, list[Object]]  # by kind of part, in the order of installing


class Renderer:
    def __init__(
        self, engine: str, work: Work, live: LiveCluster | None, helm_flags: Sequence[str]
    ) -> None:
        self._engine, self._rendering = engine, engines.named(engine).rendering()
        self._work, self._charts = work, Charts(self._rendering, work)
        self._live, self._helm_flags = live, helm_flags

    def render(self, deployment: Deployment) -> tuple[Parts, list[Problem]]:
        """Errors are returned among the problems, so that the other deployments go on."""
        problems = list(self._caveats(deployment.settings))
        try:
            parts = {kind: self._part(deployment, kind, problems) for kind in kinds_of(deployment)}
        except GitopsmithError as failure:
            known = secrets_of(deployment)
            problems += (replace(x, message=hide(x.message, known)) for x in failure.problems)
            return {}, problems
        return parts, problems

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

    def _part(self, deployment: Deployment, kind: str, problems: list[Problem]) -> list[Object]:
        settings = deployment.settings
        if kind != "chart":
            return [self._plain(each.body) for each in objects_of(deployment, kind)]
        content = self._charts.of(settings) if settings.chart else None
        if isinstance(content, Chart):
            return self._chart(content, deployment, problems)
        place = settings.value.at("kustomize" if settings.kustomization else "chart").place
        if content is not None and settings.kustomization:
            message = "beside kustomize, Fleet deploys nothing of a git folder that has no chart"
            help = "copy its files into the kustomization, or give it a service of its own"
            problems.append(Problem(message, place, help, "warning"))
        source = settings.kustomization or content
        if isinstance(source, Kustomization):
            return self._work.once(self._build, source, None, place=place)
        return [each.plain() for each in source or ()]

    def _plain(self, value: Value) -> Map:
        return dict(rebuilt(value.plain(), self._live.fill) if self._live else value.plain())

    def _chart(self, chart: Chart, deployment: Deployment, problems: list[Problem]) -> list[Object]:
        settings = deployment.settings
        place = settings.value.at("chart").place
        flags = [f"--namespace={settings.namespace}", "--skip-tests", *self._helm_flags]
        if chart.outside:
            message = f"the values are not checked: the chart's schema refers to {chart.outside}"
            problems.append(Problem(message, place, "render reads only the chart", "warning"))
        if chart.outside or _is_set(settings, self._rendering.skip_schema_option):
            flags.append("--skip-schema-validation")
        values = dump(self._plain(deployment.values))

        def template(*more: str) -> list[Object]:
            arguments = chart, settings.release, values, (*flags, *more)
            return self._work.once(self._template, *arguments, place=place)

        with_crds = self._rendering.installs_crds(settings)
        whole = template("--include-crds") if with_crds else template()
        if not settings.kustomization:
            return whole
        # Helm installs crds/ by itself, so Fleet's kustomize never sees them.
        templated = template()
        crds = [each for each in whole if each["kind"] == "CustomResourceDefinition"]
        output = "---\n".join(map(dump, templated)).encode()
        place = settings.value.at("kustomize").place
        built = self._work.once(self._build, settings.kustomization, output, place=place)
        return [each for each in crds if each not in templated] + built

    def _template(
        self, chart: Chart, release: str, values: str, flags: tuple[str, ...], place: Place
    ) -> list[Object]:
        folder = lay_out(self._work.folder(), {"values.yaml": values.encode()})
        command = ["helm", "template", *flags, "--values=values.yaml", "--", release]
        output = run([*command, str(chart.path)], folder, "helm cannot render this chart", place)
        return _read(output, place)

    def _build(self, source: Kustomization, chart: bytes | None, place: Place) -> list[Object]:
        source = replace(source, files=self._rendering.carried(source.files))
        return _read(kustomize.build(source, chart, self._work.folder(), place), place)


def _is_set(settings: Settings, option: str) -> bool:
    return bool(find(settings.engine_options, option.split(".")))


def _read(output: bytes, place: Place) -> list[Object]:
    documents = read_documents(output, "the rendered objects", Problems())
    found = [node.plain() for node in objects(documents) if node.data]
    for each in found:
        if not isinstance(each.get("kind"), str):
            start = dump(each).partition("\n")[0]
            raise error(f"this renders a document with no kind, which starts with {start}", place)
    return found
