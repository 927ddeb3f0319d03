"""Drift that stays: `comparePatches` that match nothing, and Jobs that delete themselves."""

import re
from collections.abc import Iterator

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import list_at, place_of, text_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import Reach, objects_of
from gitopsmith.engines.fleet.scan import BundleDeployment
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
_STAYS = "so the drift stays"
_KEEP_THE_JOB = "drop the TTL, make it a Helm hook, or add a comparePatches entry with op: ignore"


def check(reach: Reach) -> Iterator[Finding]:
    for folder, deployments in reach.by_folder.items():
        for patch in (x for block in folder.blocks for x in list_at(block, "diff.comparePatches")):
            yield from _pointers(patch)
            if fault := _wrong_type(patch) or _wrong_identity(patch):
                yield DRIFT_RULE_NOOP.at(patch.place, f"{fault[0]}, {_STAYS}", fault[1])
        paths = {path for each in deployments for path in each.paths}
        if any(b"ttlSecondsAfterFinished" in reach.reader.content(path) for path in paths):
            yield from (finding for each in deployments for finding in _jobs(each))


DRIFT_RULE_NOOP = Rule(
    "drift-rule-noop",
    "warning",
    "A rule to ignore drift can match nothing.",
    """On Fleet, it reads `diff.comparePatches`. The `operations` of an item there need the object's
    exact `apiVersion` and `namespace`. All but `ignore` need its `name` too.""",
)


def _edits(patch: Node) -> list[Node]:
    return [each for each in list_at(patch, "operations") if text_at(each, "op") != "ignore"]


def _pointers(patch: Node) -> Iterator[Finding]:
    paths = filter(None, (each.get("path") for each in _edits(patch)))
    for node in (*list_at(patch, "jsonPointers"), *paths):
        if node.text and not node.text.startswith("/"):
            message = f"{node.text} is no JSON pointer, {_STAYS}"
            yield DRIFT_RULE_NOOP.at(node.place, message, "write it like /spec/replicas")
        elif _SPLIT_KEY.search(node.text):
            message = f"a slash in a key starts another level, {_STAYS}"
            yield DRIFT_RULE_NOOP.at(node.place, message, "write ~1 for the slash in the key")


def _wrong_type(patch: Node) -> tuple[str, str] | None:
    """Why the entry's kind is that of no object, and the help."""
    version, kind = texts_at(patch, "apiVersion", "kind")
    if not kind:
        return "an entry with no kind matches nothing", "add kind and apiVersion"
    usual = _NAMESPACED.get(kind, "")
    if "/" in usual and "/" not in version:
        return f"this names a {kind} of the core group", f"write apiVersion: {usual}"
    if not version and not list_at(patch, "jsonPointers"):
        return "operations with no apiVersion match nothing", "add apiVersion"
    return None


def _wrong_identity(patch: Node) -> tuple[str, str] | None:
    """`jsonPointers` take an absent name or namespace for any, but `operations` do not."""
    kind, name, namespace = texts_at(patch, "kind", "name", "namespace")
    if namespace and CLUSTER_SCOPED.fullmatch(kind):
        return f"a {kind} has no namespace, and this entry names one", "remove namespace"
    if _edits(patch) and not name:
        return "operations with no name match nothing", "add name, or use jsonPointers"
    if list_at(patch, "operations") and not namespace and kind in _NAMESPACED:
        return f"operations with no namespace match no {kind}", "add namespace"
    return None


TTL_JOB_DRIFT = Rule(
    "ttl-job-drift", "warning", "A Job deletes itself, and the engine then finds it missing."
)


def _jobs(deployment: BundleDeployment) -> Iterator[Finding]:
    reader = deployment.reader
    # A patch may take the TTL away, or make the Job a hook.
    patches = [path for each in deployment.files for path in each.patches]
    patches += [each.path for each in deployment.files if each.role == "kustomize"]
    texts = (reader.content(path) for path in patches)
    if any(re.search(rb"helm\.sh.{1,2}hook|/ttlSeconds|Finished: *(null|~)", x) for x in texts):
        return
    for each in objects_of(deployment):
        if each.kind == "Job" and (place := _ttl(each)) and not _is_ignored(each, deployment):
            message = "Kubernetes deletes the finished Job, so the bundle stays Modified"
            yield TTL_JOB_DRIFT.at(place, message, f"{_KEEP_THE_JOB} and the Job's namespace")


def _ttl(job: WrittenObject) -> Place | None:
    if job.node:
        return place_of(job.node, TTL) if self_deleting_jobs([job.node]) else None
    # In a template, only where no condition or helper can have a say.
    file = job.place.file
    document = "\n".join(file.lines[job.place.line :]).partition("\n---")[0]
    found = re.search(r"^  ttlSecondsAfterFinished: *\d", document, re.MULTILINE)
    before = document[: found.start()] if found else ""
    if found and job.is_certain and not re.search(r"annotations|\{\{-?\s*(if|with)\b", before):
        return Place(file, job.place.line + before.count("\n") + 1, 3, len(TTL) - len("spec."))
    return None


def _is_ignored(job: WrittenObject, deployment: BundleDeployment) -> bool:
    is_final = job.node and deployment.mode == "raw"  # or else its name may be another
    namespace = text_at(deployment.options, "namespace") or job.namespace or deployment.namespace
    for patch in list_at(deployment.options, "diff.comparePatches"):
        if text_at(patch, "kind") == "Job" and _edits(patch) != list_at(patch, "operations"):
            is_here = text_at(patch, "namespace") in ("", namespace)  # none has its own finding
            if not is_final or (is_here and _may_match(text_at(patch, "name"), job.name)):
                return True
    return False


def _may_match(pattern: str, name: str) -> bool:
    """Fleet takes the name for a regular expression, which is not run here."""
    return pattern in name or not re.fullmatch(r"[\w-]+", pattern)
