"""The Kubernetes objects that Applications deploy: each alone, and those that two of them claim."""

from collections.abc import Iterator
from functools import cache

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import as_go, map_at, place_of, scalars
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import is_hook
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.lint.contents import ApplicationContents, ObjectSource
from gitopsmith.engines.argocd.scan import Application, ArgoScan
from gitopsmith.engines.argocd.scan.model import HUB_NAME
from gitopsmith.engines.argocd.write import large
from gitopsmith.engines.scanning import manifests
from gitopsmith.kube.object import ParsedObject, is_namespaced
from gitopsmith.problems.rule import Finding, Rule


def check(scan: ArgoScan, contents: ApplicationContents) -> Iterator[Finding]:
    yield from _each_alone(contents)
    yield from _oversized(contents)
    yield from filled_in(_Claims(scan, contents).clashes())


TTL_JOB_DRIFT = Rule(
    "ttl-job-drift",
    "warning",
    "A Job deletes itself, and the engine then finds it missing.",
    """On Argo CD, that is a Job with `ttlSecondsAfterFinished` that is no hook. With
    `selfHeal` it runs again and again.""",
)


def _each_alone(contents: ApplicationContents) -> Iterator[Finding]:
    parts = dict.fromkeys(part for parts in contents.parts.values() for part in parts)
    objects = {each.node: each for part in parts for each in part.objects}
    raw = {each.node for part in parts if not part.is_kustomized for each in part.objects}
    for node in objects:
        for finding in manifests.text_fields([node]):
            if node in raw or finding.place not in _quoted_by_kustomize(node):
                yield finding
    for job in manifests.self_deleting_jobs(objects):
        if not is_hook(objects[job].annotations):
            message = "the finished Job is deleted, so its Application goes out of sync, and each"
            message += " sync runs the Job again"
            help = "drop the TTL, or make the Job a hook with argocd.argoproj.io/hook"
            yield TTL_JOB_DRIFT.at(place_of(job, manifests.TTL), message, help)


def _quoted_by_kustomize(node: Node) -> set[Place]:
    """An object's own annotations, and the words that only YAML 1.1 takes for booleans."""
    booleans = (each for _, each in scalars(node) if isinstance(each.data, bool))
    words = [each for each in booleans if each.text.lower() not in ("true", "false")]
    return {each.place for each in (*map_at(node, "metadata.annotations").values(), *words)}


OVERSIZED_OBJECT = Rule(
    "oversized-object",
    "error",
    "An object is too large for a client-side apply.",
    """The object is copied into an annotation, and those stop at 256 KiB. Add the sync option
    `ServerSideApply=true`.""",
)


def _oversized(contents: ApplicationContents) -> Iterator[Finding]:
    @cache
    def measure(node: Node) -> large.Large | None:
        if len(node.file.text) <= large.WORTH_MEASURING:
            return None
        return large.measured(as_go(node), place_of(node, "metadata.name"), is_certain=True)

    uses = dict.fromkeys(
        (part, any(option in large.WITHOUT_LIMIT for option in application.sync_options))
        for application, parts in contents.parts.items()
        for part in parts
    )
    for part, is_unlimited in uses:
        for each in part.objects:
            if (found := measure(each.node)) and (found.opts_out or not is_unlimited):
                message = f"the {each} is too large for a client-side apply, so the sync fails"
                help = f"add the sync option {large.ON}, to the Application or to this object"
                yield OVERSIZED_OBJECT.at(found.place, message, help)


SHARED_OBJECT = Rule(
    "argo-shared-object",
    "warning",
    "Two Applications deploy one object to one cluster.",
    "Each sync takes it from the other. Rename one, or let a single Application own it.",
)


class _Claims:
    def __init__(self, scan: ArgoScan, contents: ApplicationContents) -> None:
        self._scan, self._parts = scan, contents.parts
        self._made_by = {made: each.node for each in scan.sets for made in each.applications}
        self._children = {node for each in scan.applications for node in each.contents or ()}
        self._starts: dict[Node, set[str]] = {}
        for start, nodes in scan.installations.items():
            for node in nodes:
                self._starts.setdefault(node, set()).add(start)

    def clashes(self) -> Iterator[Finding]:
        claims = cache(_claims)
        for group in self._scan.together():
            first: dict[tuple[str, ...], tuple[Application, ParsedObject]] = {}
            for application in group:
                to = application.destination
                for part in self._parts.get(application, ()) if to.cluster else ():
                    for key, each in claims(part, to.namespace):
                        other, theirs = first.setdefault((to.cluster, *key), (application, each))
                        if self._are_rivals(application, other, each.node is theirs.node):
                            yield _shared(each, application, theirs, other)

    def _are_rivals(self, one: Application, other: Application, of_one_file: bool) -> bool:
        if one.name == other.name:
            return False
        if one.destination.cluster != HUB_NAME:
            return True
        # Each installation has its own in-cluster, so the two must be seen to share one.
        ours, theirs = (self._made_by.get(each, each.node) for each in (one, other))
        if self._starts.get(ours, set()).isdisjoint(self._starts.get(theirs, ())):
            return False
        # Loose Applications over one base are mostly dev and prod, each for its own installation.
        return not of_one_file or ours.file is theirs.file or {ours, theirs} <= self._children


def _claims(part: ObjectSource, default: str) -> list[tuple[tuple[str, ...], ParsedObject]]:
    found: list[tuple[tuple[str, ...], ParsedObject]] = []
    for each in (x for x in part.objects if x.name and not is_hook(x.annotations)):
        namespace = each.namespace or default
        if is_namespaced(each.group, each.kind) is False:
            namespace = ""
        found.append(((each.group, each.kind, namespace, each.name), each))
    return found


def _shared(
    each: ParsedObject, owner: Application, theirs: ParsedObject, other: Application
) -> Finding:
    place = place_of(theirs.node, "metadata.name")
    where = "" if theirs.node is each.node else f" (from {place.file.name}:{place.line})"
    message = (
        f"{owner.name} and {other.name}{where} both deploy the {each}"
        f" to {owner.destination.cluster}, so each sync takes it from the other"
    )
    help = "rename one, or let a single Application own it"
    return SHARED_OBJECT.at(place_of(each.node, "metadata.name"), message, help)
