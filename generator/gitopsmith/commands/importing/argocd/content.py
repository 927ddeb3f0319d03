"""What an Application's source holds: a chart, a kustomization or plain objects."""

import re

from gitopsmith.base.yaml.nodes import as_go, at, is_set, list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing.model import Data
from gitopsmith.engines.argocd.fields import field_faults, is_refused
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, AppSource
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.kube.object import objects
from gitopsmith.spec.names import DNS_LABEL

# `helm` keys that only say how the values are put together, or that a spec has a setting for.
_FOLDED = (
    *("valueFiles", "values", "valuesObject", "parameters", "fileParameters"),
    *("ignoreMissingValueFiles", "releaseName"),
)
# Marks that a tool leaves, and one that names paths of the old repo.
OLD_PATHS = "argocd.argoproj.io/manifest-generate-paths"
_MARKS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
    OLD_PATHS,
)
_WAVE = "argocd.argoproj.io/sync-wave"
_SET_POWERS = ("strategy", "ignoreApplicationDifferences", "preservedFields")
_FIRST_SOURCE = {
    "jsonPointers": (r"^/spec/source\b", "/spec/sources/0"),
    "jqPathExpressions": (r"\.spec\.source\b", ".spec.sources[0]"),
}
_CLUSTER = re.compile(r"\w[^\x00-\x1f<>]*")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def content_sources(application: Application) -> list[AppSource]:
    return [each for each in application.sources if each.kind != "ref"]


def refusal(application: Application) -> str:
    """Why Argo CD does not take the Application, or why that is not known. Or nothing."""
    problems = [
        application.blocked,
        *filter(is_refused, field_faults(application.node, "Application")),
    ]
    if problem := next(filter(None, problems), None):
        return problem.message
    if not application.project or not _CLUSTER.fullmatch(application.destination.cluster):
        return "it needs a project, and the name or the server of a cluster"
    of_sources = {why for each in application.sources for why in each.unknown}
    reasons = (why for why in application.unknown if why not in of_sources)
    return next(reasons, "" if content_sources(application) else "it has no source")


def fault(application: Application) -> str:
    """Why Argo CD cannot render it, or nothing."""
    return next((x.message for each in application.sources for x in each.faults), "")


def opacity(application: Application, home: str) -> str:
    """Why what its sources hold cannot be told from this checkout, or nothing."""
    sources = content_sources(application)
    for each in application.sources:
        is_home = RepoRevision.of(each.repo, "") == RepoRevision.of(home, "")
        if is_home and not each.local and not each.chart:
            return f"it reads {each.revision or 'HEAD'} of this repo, and a spec has one branch"
        if each.is_oci and each.path not in ("", ".") and each is sources[0]:
            return f"it reads the folder {each.path} inside {each.repo}"
    harmless = _harmless_unknowns(sources)
    reasons = [why for why in application.unknown if why not in harmless]
    if len(sources) > 1 and any(each.local or each.layers for each in sources[1:]):
        reasons.append("it has a second source with files or values, and a service has one")
    return next(iter(reasons), "")


def written_sources(application: Application) -> list[Data]:
    """For `sources`, where one without a path would be taken to deploy nothing."""
    written = [as_go(each.written, nulls=False) for each in application.sources]
    if not list_at(application.node, "spec.sources") and not application.sources[0].chart:
        written[0]["path"] = written[0].get("path") or "."
    return written


def set_options(made_by: ApplicationSet) -> Data:
    """What a set does to its Applications, beyond making them."""
    spec = {key: as_go(at(made_by.node, f"spec.{key}"), nulls=False) for key in _SET_POWERS}
    if syncs := text_at(made_by.node, "spec.syncPolicy.applicationsSync"):
        spec["syncPolicy"] = {"applicationsSync": syncs}
    for rule in spec["ignoreApplicationDifferences"] or ():
        # A generated Application has `sources`, where the old one may have had `source`.
        for key, (single, first) in _FIRST_SOURCE.items():
            twins = (re.sub(single, first, each) for each in rule.get(key, ()))
            rule |= {key: list(dict.fromkeys([*rule[key], *twins]))} if key in rule else {}
    return {key: item for key, item in spec.items() if item}


def _harmless_unknowns(sources: list[AppSource]) -> set[str]:
    """A chart in another git repo is deployed by its address, so its content need not be known."""
    by_address = [each for each in sources[1:] if not each.local]
    by_address += [each for each in sources[:1] if each.kind == "helm" and not each.local]
    return {why for each in by_address for why in each.unknown if f" is in {each.repo} " in why}


def namespace_of(application: Application) -> str:
    """Under none, or `*`, only objects that name their own or need none can be deployed."""
    given = application.destination.namespace
    return given if DNS_LABEL.accepts(given) else "default"


def remote_chart(source: AppSource) -> Data:
    """The chart that Argo CD pulls, in the spec's form."""
    repo = source.repo
    if source.is_oci:
        registry, _, name = repo.rstrip("/").rpartition("/")
        return {"repo": registry, "name": name, "version": source.revision or "*"}
    if source.chart:
        repo = repo if "://" in repo else f"oci://{repo}"
        return {"repo": repo, "name": source.chart, "version": source.revision or "*"}
    return {"git": repo, "path": source.path or ".", "ref": source.revision or "HEAD"}


def source_options(source: AppSource) -> Data:
    """The keys of a source that have an effect, and that the spec's own settings do not give."""
    # A spec's chart is generated without `oci://`. Repository Secrets and AppProjects match the
    # address as it is spelt, so they would no longer cover it.
    address = {"repoURL": source.repo} if source.is_oci else {}
    return address | _tool_options(source)


def _tool_options(source: AppSource) -> Data:
    """The `helm` or `kustomize` block, less what has no effect or is among the values."""
    if source.kind not in ("helm", "kustomize"):
        return {}
    options = {key: item for key, item in source.options.items() if item and key not in _FOLDED}
    numbers = [each for each in number_parameters(source) if is_large(each)]
    options |= {"parameters": list(map(as_go, numbers))} if numbers else {}
    return {source.kind: options} if options else {}


def number_parameters(source: AppSource) -> list[Node]:
    """Helm reads these as integers, and the numbers of a values file as floats."""
    parameters = list_at(source.node, "helm.parameters")
    numbers = (each for each in parameters if _INTEGER.fullmatch(text_at(each, "value")))
    return [each for each in numbers if not is_set(each, "forceString")]


def is_large(parameter: Node) -> bool:
    """From a values file, a chart would print 12345678 as 1.2345678e+07."""
    return abs(int(text_at(parameter, "value"))) >= 1_000_000


def own_metadata(application: Application) -> Data:
    """Its labels, annotations and finalizers."""
    given = application.manifest["metadata"] or {}
    annotations = {
        key: item
        for key, item in given.get("annotations", {}).items()
        if key not in _MARKS and (key, item) != (_WAVE, "0")
    }
    finalizers = list(filter(None, given.get("finalizers", ())))
    found = {"labels": given.get("labels"), "annotations": annotations, "finalizers": finalizers}
    return {key: item for key, item in found.items() if item}


def plain_objects(source: AppSource, reader: RepoReader) -> list[Data]:
    documents = (node for path in source.files for node in reader.parse_objects(path).documents)
    return [as_go(node) for node in objects(documents) if node.data]
