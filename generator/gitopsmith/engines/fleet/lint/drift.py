"""Drift that stays: `comparePatches` that match nothing, and Jobs that delete themselves."""

import re
from collections.abc import Iterator
from itertools import chain

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import list_at, place_of, text_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import BundleReach, objects_of
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.scanning.manifests import TTL, self_deleting_jobs
from gitopsmith.kube.object import CLUSTER_SCOPED, WrittenObject
from gitopsmith.problems.rule import Finding, Rule

# Common kinds that live in a namespace, with the apiVersion of each.
_NAMESPACED = {
    **dict.fromkeys(["ConfigMap", "Secret", "Service", "ServiceAccount"], "v1"),
    **dict.fromkeys(["Deployment", "StatefulSet", "DaemonSet"], "apps/v1"),
    **dict.fromkeys(["Job", "CronJob"], "batch/v1"),
    **dict.fromkeys(["Ingress", "NetworkPolicy"], "networking.k8s.io/v1"),
    **dict.fromkeys(["Role", "RoleBinding"], "rbac.authorization.k8s.io/v1"),
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "PodDisruptionBudget": "policy/v1",
    "PersistentVolumeClaim": "v1",
}
_SPLIT_KEY = re.compile("/metadata/(labels|annotations)/[^/]+/.")
# A patch may make a Job a hook, or take its TTL away.
_SAVES_JOB = re.compile(rb"helm\.sh.{1,2}hook|/ttlSeconds|Finished: *(null|~)")
_STAYS = "so the drift stays"
_KEEP_THE_JOB = "drop the TTL, make it a Helm hook, or add a comparePatches entry with op: ignore"


def check(reach: BundleReach) -> Iterator[Finding]:
    for folder, deployments in reach.by_folder.items():
        for patch in folder.listed("diff.comparePatches"):
            yield from _bad_pointers(patch)
            if fault := _why_matches_nothing(patch):
                message, help = fault
                yield DRIFT_RULE_NOOP.at(patch.place, f"{message}, {_STAYS}", help)
        paths = {path for deployment in deployments for path in deployment.paths}
        if any(b"ttlSecondsAfterFinished" in reach.reader.content(path) for path in paths):
            yield from chain.from_iterable(map(_vanishing_jobs, deployments))


DRIFT_RULE_NOOP = Rule(
    "drift-rule-noop",
    "warning",
    "A rule to ignore drift can match nothing.",
    """On Fleet, it reads `diff.comparePatches`. The `operations` of an item there need the object's
    exact `apiVersion` and `namespace`. All but `ignore` need its `name` too.""",
)


def _editing_operations(patch: Node) -> list[Node]:
    return [step for step in list_at(patch, "operations") if text_at(step, "op") != "ignore"]


def _bad_pointers(patch: Node) -> Iterator[Finding]:
    paths = filter(None, (step.get("path") for step in _editing_operations(patch)))
    for node in (*list_at(patch, "jsonPointers"), *paths):
        if node.text and not node.text.startswith("/"):
            message = f"{node.text} is no JSON pointer, {_STAYS}"
            yield DRIFT_RULE_NOOP.at(node.place, message, "write it like /spec/replicas")
        elif _SPLIT_KEY.search(node.text):
            message = f"a slash in a key starts another level, {_STAYS}"
            yield DRIFT_RULE_NOOP.at(node.place, message, "write ~1 for the slash in the key")


def _why_matches_nothing(patch: Node) -> tuple[str, str] | None:
    """Why an entry of `comparePatches` fits no object, and the help."""
    version, kind, name, namespace = texts_at(patch, "apiVersion", "kind", "name", "namespace")
    if not kind:
        return "an entry with no kind matches nothing", "add kind and apiVersion"
    usual = _NAMESPACED.get(kind, "")
    if "/" in usual and "/" not in version:
        return f"this names a {kind} of the core group", f"write apiVersion: {usual}"
    if not version and not list_at(patch, "jsonPointers"):
        return "operations with no apiVersion match nothing", "add apiVersion"
    if namespace and CLUSTER_SCOPED.fullmatch(kind):
        return f"a {kind} has no namespace, and this entry names one", "remove namespace"
    # `jsonPointers` take an absent name or namespace for any, but `operations` do not.
    if _editing_operations(patch) and not name:
        return "operations with no name match nothing", "add name, or use jsonPointers"
    if list_at(patch, "operations") and not namespace and kind in _NAMESPACED:
        return f"operations with no namespace match no {kind}", "add namespace"
    return None


TTL_JOB_DRIFT = Rule(
    "ttl-job-drift", "warning", "A Job deletes itself, and the engine then finds it missing."
)


def _vanishing_jobs(deployment: BundleDeployment) -> Iterator[Finding]:
    patches = [path for file in deployment.files for path in file.patches]
    patches += deployment.paths_of("kustomize")
    if any(_SAVES_JOB.search(deployment.reader.content(path)) for path in patches):
        return
    for job in objects_of(deployment):
        if job.kind == "Job" and (place := _place_of_ttl(job)) and not _is_ignored(job, deployment):
            message = "Kubernetes deletes the finished Job, so the bundle stays Modified"
            yield TTL_JOB_DRIFT.at(place, message, f"{_KEEP_THE_JOB} and the Job's namespace")


def _place_of_ttl(job: WrittenObject) -> Place | None:
    if job.node:
        return place_of(job.node, TTL) if self_deleting_jobs([job.node]) else None
    # In a template, only where no condition or helper can have a say.
    file = job.place.file
    document = "\n".join(file.lines[job.place.line :]).partition("\n---")[0]
    ttl = re.search(r"^  ttlSecondsAfterFinished: *\d", document, re.MULTILINE)
    before = document[: ttl.start()] if ttl else ""
    if ttl and job.is_certain and not re.search(r"annotations|\{\{-?\s*(if|with)\b", before):
        return Place(file, job.place.line + before.count("\n") + 1, 3, len(TTL) - len("spec."))
    return None


def _is_ignored(job: WrittenObject, deployment: BundleDeployment) -> bool:
    """Whether an `ignore` operation of `comparePatches` may cover a Job."""
    is_final = job.node and deployment.mode == "raw"  # or else its name may be another
    for patch in list_at(deployment.options, "diff.comparePatches"):
        kind, name, namespace = texts_at(patch, "kind", "name", "namespace")
        if kind == "Job" and _editing_operations(patch) != list_at(patch, "operations"):
            is_here = namespace in ("", deployment.namespace_of(job))  # none has its own finding
            # Fleet takes the name for a regular expression, which is not run here.
            may_match = name in job.name or not re.fullmatch(r"[\w-]+", name)
            if not is_final or (is_here and may_match):
                return True
    return False
