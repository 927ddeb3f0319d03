"""Argo CD's own objects, where they come from a kustomization, a chart or an Application."""

from collections.abc import Iterator
from functools import cache

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan.discover import HELM_TEMPLATE, KIND, chart_of, is_whole, kind_of
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.argocd.scan.model import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning.reader import join
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.kube.kustomization import PATCH_FIELDS, RESOURCE_FIELDS, Kustomization
from gitopsmith.kube.object import MANIFEST_SUFFIXES
from gitopsmith.problems.problem import GitopsmithError, Problem
from gitopsmith.problems.rule import Rule

_CHANGES_NOTHING = ("apiVersion", "kind", "metadata", *RESOURCE_FIELDS)
# Without a build, the others are taken to leave an Application as it is.
_CHANGES = (
    *PATCH_FIELDS,
    *("replacements", "components"),
    *("transformers", "vars", "namePrefix", "nameSuffix"),
)
# Of a source's `kustomize`, those that have the same name in a kustomization.
_OPTIONS = ("patches", "components", "namePrefix", "nameSuffix", "namespace", "commonLabels")


NOT_READ = Rule(
    "not-read",
    "warning",
    "A chart or kustomization of Applications could not be built.",
    """Its Applications are not checked. The finding gives the cause, or the `--root` and
    `--values` to run with.""",
)


class Parents:
    def __init__(
        self, scan: ArgoScan, written: list[Node], kustomizations: list[Kustomization]
    ) -> None:
        self._scan, self._reader, self._builds = scan, scan.reader, scan.reader.builds
        self._written = written
        self._kustomizations = {each.folder: each.document for each in kustomizations}
        self._holders = {node.file.name for node in written}
        self._charts = {
            x: chart_of(self._reader, x) for x, why in scan.unread.items() if why == HELM_TEMPLATE
        }
        self._used_charts: set[str] = set()
        self._below = cache(self._reach)

    def starts(self) -> dict[str, list[Node]]:
        """What might be applied by hand: each file and kustomization that no other lists."""
        root = self._reader.root
        if root.path:
            self._mark_built(join(".", root.path))
            return {root.path: argo_objects(self._builds.at_root())}
        with_objects = [
            x for x in self._kustomizations if not self._holders.isdisjoint(self._below(x))
        ]
        listed = {path for folder in with_objects for path in self._below(folder) if path != folder}
        found: dict[str, list[Node]] = {}
        for node in self._written:
            if node.file.name not in listed:
                found.setdefault(node.file.name, []).append(node)
        tops = (folder for folder in with_objects if folder not in listed)
        return found | {folder: argo_objects(self._of_kustomization(folder, {})) for folder in tops}

    def follow(self, application: Application) -> list[Node]:
        """Notes what it deploys, if that has Argo CD's own objects. Gives those."""
        contents: list[Node] = []
        for source in (each for each in application.sources if not each.faults):
            try:
                if why := self._why_unseen(source):
                    assumed = self._assumed_of(source, application, why)
                    application.assumed = why if assumed else application.assumed
                    contents += assumed
                elif source.local:
                    contents += self._of_source(source, application)
            except GitopsmithError as failure:
                if source.kind != "helm" or self._makes_applications(source.path or "."):
                    application.unbuilt = failure.problems[0].message
                self._note(failure, application.place)
        found = argo_objects(contents)
        if any(kind_of(each) != "AppProject" for each in found):
            application.contents = contents
        return found

    def finish(self) -> None:
        """A chart that no Application renders may be where an installation starts."""
        scan, root = self._scan, self._reader.root
        for path, chart in self._charts.items():
            if root.path or chart in self._used_charts:
                scan.unread.pop(path, None)
        for chart in dict.fromkeys(self._charts[x] for x in self._charts if x in scan.unread):
            message = f"the chart {chart} can make Applications, and no Application here renders it"
            help = "\n    ".join(
                ["to read them, run one of these:", *commands_for(self._reader, chart)]
            )
            scan.unbuilt.append(NOT_READ.at(Place(File(join(chart, "Chart.yaml"))), message, help))

    def _why_unseen(self, source: AppSource) -> str:
        """Why a folder of this repo does not tell all that a source makes of it, or nothing."""
        if source.local:
            return "a plugin makes its manifests" if source.kind == "plugin" else ""
        is_this_repo = RepoRevision.of(source.repo, "") == RepoRevision.of(self._scan.repo, "")
        if source.kind == "ref" or source.chart or not is_this_repo:
            return ""
        # If another Application reads the folder at this revision, the objects here are its own.
        others = (other for each in self._scan.applications for other in each.sources)
        if any(other.local and other.path == source.path for other in others):
            return ""
        return f"it reads {source.revision or 'HEAD'} of this repo"

    def _assumed_of(self, source: AppSource, application: Application, why: str) -> list[Node]:
        """The objects in a source's folder, if other Applications or sets are among them."""
        folder = source.path or "."
        if self._makes_applications(folder):
            self._mark_built(folder)
            application.unbuilt = why
            return []
        if folder in self._kustomizations:
            is_parent = not self._holders.isdisjoint(self._below(folder))
            contents = self._of_kustomization(folder, {}) if is_parent else []
        else:
            # A plugin at the top of a repo seldom deploys all that lies below.
            reader = self._reader
            paths = reader.children(folder, "file") if folder == "." else reader.files(folder)
            manifests = [path for path in paths if path.endswith(MANIFEST_SUFFIXES)]
            is_parent = not self._holders.isdisjoint(map(reader.real, manifests))
            contents = self._builds.written(manifests) if is_parent else []
        children = (node for node in argo_objects(contents) if kind_of(node) != "AppProject")
        itself = (application.name, application.set_name)
        has_children = any(text_at(node, "metadata.name") not in itself for node in children)
        return contents if has_children else []

    def _of_source(self, source: AppSource, application: Application) -> list[Node]:
        folder = source.path or "."
        if source.kind == "directory":
            is_parent = not self._holders.isdisjoint(map(self._reader.real, source.files))
            return self._builds.written(source.files) if is_parent else []
        if source.kind == "kustomize" and not self._holders.isdisjoint(self._below(folder)):
            more = {key: item for key, item in source.options.items() if key in _OPTIONS}
            return self._of_kustomization(folder, more)
        if source.kind == "helm" and self._mark_built(folder):
            if source.unknown:
                raise GitopsmithError(Problem(source.unknown[0]))
            namespace = application.destination.namespace or "default"
            return self._builds.chart(folder, source.values, source.release, namespace)
        return []

    def _templates_in(self, folder: str) -> dict[str, str]:
        """Those of Argo CD's objects in a chart or in its charts/, each with its own chart."""
        return {
            path: chart
            for path, chart in self._charts.items()
            if f"{chart}/".startswith(f"{folder}/charts/") or chart == folder
        }

    def _mark_built(self, folder: str) -> bool:
        """Whether a chart has templates of Argo CD's objects."""
        own = self._templates_in(folder)
        self._used_charts.update(own.values())
        return bool(own)

    def _makes_applications(self, chart: str) -> bool:
        """As opposed to AppProjects alone."""
        contents = map(self._reader.content, self._templates_in(chart))
        return any(kind != b"AppProject" for each in contents for kind in KIND.findall(each))

    def _of_kustomization(self, folder: str, more: dict[str, object]) -> list[Node]:
        below = self._below(folder)
        documents = [self._kustomizations[x] for x in below if x in self._kustomizations]
        if more or any(key not in _CHANGES_NOTHING for each in documents for key in each.keys):
            try:
                return self._builds.kustomization(folder, more)
            except GitopsmithError as failure:
                changing = (each for each in documents if any(map(each.get, _CHANGES)))
                if culprit := next(changing, documents[0] if more else None):
                    self._scan.kustomized |= dict.fromkeys(below, culprit.file.name)
                    self._note(failure, culprit.place)
        return self._builds.written([x for x in below if self._reader.kind(x) == "file"])

    def _note(self, failure: GitopsmithError, place: Place) -> None:
        first = failure.problems[0]
        help = first.help or "its Applications are not checked until it builds offline"
        message = f"this cannot be built: {first.message}"
        self._scan.unbuilt.append(NOT_READ.at(place, message, help))

    def _reach(self, folder: str) -> list[str]:
        """A kustomization's folder, and the files and folders that it lists at any depth."""
        root = self._reader.kustomization(folder)
        listed = [entry.path for entry in root.walk()] if root else []
        return list(map(self._reader.real, [folder, *listed]))


def argo_objects(nodes: list[Node]) -> list[Node]:
    return list(filter(is_whole, nodes))


def commands_for(reader: ExistingRepo, chart: str) -> Iterator[str]:
    """One for each file of values beside a chart's own, or else one without any."""
    names = (x for x in reader.entries(chart) if x.endswith((".yaml", ".yml")))
    files = [
        join(chart, x)
        for x in names
        if x not in ("Chart.yaml", "values.yaml") and "secret" not in x
    ]
    yield from (reader.root.suggest(chart, each) for each in files)
    if not files:
        yield reader.root.suggest(chart)
