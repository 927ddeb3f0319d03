"""The fields of Argo CD's objects, as in its CRDs, and the settings that do not fit them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gitopsmith.errors import Problem, nearest
from gitopsmith.yaml.nodes import Trail, list_at, map_at
from gitopsmith.yaml.read import Node
from gitopsmith.yaml.write import double_quoted

# A shape is str, bool, int, [shape], {field: shape}, {ANY_KEY: shape}, or None for anything.
Shape = Any
ANY_KEY = "*"
_OPEN: Shape = {ANY_KEY: None}
_TEXTS: Shape = {ANY_KEY: str}
_SPOKEN = {str: "text", bool: "true or false", int: "a number", list: "a list", dict: "a map"}


def _fields(texts: str = "", flags: str = "", lists: str = "", **others: Shape) -> Shape:
    shapes = [(texts, str), (flags, bool), (lists, [str])]
    return {name: shape for names, shape in shapes for name in names.split()} | others


_HELM = _fields(
    "kubeVersion namespace releaseName values version",
    "ignoreMissingValueFiles passCredentials skipCrds skipSchemaValidation skipTests",
    "apiVersions valueFiles",
    fileParameters=[_fields("name path")],
    parameters=[_fields("name value", "forceString")],
    valuesObject=_OPEN,
)
_KUSTOMIZE = _fields(
    "kubeVersion namePrefix nameSuffix namespace version",
    "commonAnnotationsEnvsubst forceCommonAnnotations forceCommonLabels ignoreMissingComponents"
    " labelIncludeTemplates labelWithoutSelector",
    "apiVersions components images",
    commonAnnotations=_TEXTS,
    commonLabels=_TEXTS,
    patches=[_fields("patch path", options=_OPEN, target=_TEXTS)],
    replicas=[_fields("name", count=None)],
)
_SOURCE = _fields(
    "chart name path ref repoURL targetRevision",
    directory=_fields("exclude include", "recurse", jsonnet=_OPEN),
    helm=_HELM,
    kustomize=_KUSTOMIZE,
    plugin=_fields("name", env=[_fields("name value")], parameters=[_OPEN]),
)
_SPEC = _fields(
    "project",
    destination=_fields("name namespace server"),
    ignoreDifferences=[
        _fields(
            "group kind name namespace",
            lists="jqPathExpressions jsonPointers managedFieldsManagers",
        )
    ],
    info=[_fields("name value")],
    revisionHistoryLimit=int,
    source=_SOURCE,
    sources=[_SOURCE],
    sourceHydrator=_OPEN,
    syncPolicy=_fields(
        lists="syncOptions",
        automated=_fields(flags="allowEmpty enabled prune selfHeal"),
        managedNamespaceMetadata=_fields(annotations=_TEXTS, labels=_TEXTS),
        retry=_fields(
            "", "refresh", limit=int, backoff=_fields("duration maxDuration", factor=int)
        ),
    ),
)
_METADATA = _fields("name namespace", lists="finalizers", annotations=_TEXTS, labels=_TEXTS)
_TEMPLATE = _fields(metadata=_METADATA, spec=_SPEC)
_SELECTOR = _fields(matchLabels=_TEXTS, matchExpressions=[_fields("key operator", lists="values")])
_PATHS = [_fields("path", "exclude")]
_GENERATOR = _fields(
    clusters=_fields("", "flatList", selector=_SELECTOR, template=_TEMPLATE, values=_TEXTS),
    git=_fields(
        "pathParamPrefix repoURL revision",
        directories=_PATHS,
        files=_PATHS,
        requeueAfterSeconds=int,
        template=_TEMPLATE,
        values=_TEXTS,
    ),
    list=_fields("elementsYaml", elements=[None], template=_TEMPLATE),
    selector=_SELECTOR,
) | dict.fromkeys(["clusterDecisionResource", "plugin", "pullRequest", "scmProvider"], _OPEN)


def _combining(child: Shape) -> Shape:
    matrix = _fields(generators=[child], template=_TEMPLATE)
    return _GENERATOR | {"matrix": matrix, "merge": matrix | {"mergeKeys": [str]}}


_SET_SPEC = _fields(
    "templatePatch",
    "applyNestedSelectors goTemplate",
    "goTemplateOptions",
    generators=[_combining(_combining(_GENERATOR))],
    ignoreApplicationDifferences=[_fields("name", lists="jqPathExpressions jsonPointers")],
    preservedFields=_fields(lists="annotations labels"),
    strategy=_fields("deletionOrder type", rollingSync=_OPEN),
    syncPolicy=_fields("applicationsSync", "preserveResourcesOnDeletion"),
    template=_TEMPLATE,
)
_PROJECT_SPEC = _fields(
    "description",
    "permitOnlyProjectScopedClusters",
    "sourceNamespaces sourceRepos",
    clusterResourceBlacklist=[_fields("group kind name")],
    clusterResourceWhitelist=[_fields("group kind name")],
    destinations=[_fields("name namespace server")],
    namespaceResourceBlacklist=[_fields("group kind")],
    namespaceResourceWhitelist=[_fields("group kind")],
    orphanedResources=_OPEN,
    **{key: [_OPEN] for key in ("destinationServiceAccounts", "roles", "signatureKeys")},
    syncWindows=[_OPEN],
)
_OBJECT = _fields("apiVersion kind", metadata=_METADATA | _OPEN, operation=None, status=None)
SHAPES = {
    "Application": _OBJECT | {"spec": _SPEC},
    "ApplicationSet": _OBJECT | {"spec": _SET_SPEC},
    "AppProject": _OBJECT | {"spec": _PROJECT_SPEC},
}


def misfits(node: Node, kind: str) -> Iterator[Problem]:
    """Problems of the kinds `type`, `placeholder-type`, `misplaced` and `unknown`."""
    return _misfits(node, SHAPES[kind], (), SHAPES[kind])


def is_refused(problem: Problem) -> bool:
    return problem.kind in ("type", "placeholder-type")


def _misfits(node: Node, shape: Shape, trail: Trail, root: Shape) -> Iterator[Problem]:
    if shape is None or node.data is None:
        return
    wanted = shape if isinstance(shape, type) else type(shape)
    if type(node.data) is not wanted:
        yield _wrong_type(node, wanted, ".".join(trail[-2:]) or "the document")
        return
    for item in list_at(node):
        yield from _misfits(item, shape[0], trail, root)
    for key, child in map_at(node).items():
        if key in shape or ANY_KEY in shape:
            yield from _misfits(child, shape.get(key, shape.get(ANY_KEY)), (*trail, key), root)
        elif not key.startswith(("$", "x-", ".")):  # patch directives, and homes for anchors
            yield _stray(node.keys[key], shape, trail, root)


def _wrong_type(node: Node, wanted: type, name: str) -> Problem:
    message = f"{name} must be {_SPOKEN[wanted]}"
    if "{{" in node.text and wanted is not str:
        message += ", and a placeholder is always text, so the whole object is refused"
        help = "set it in templatePatch, with no quotes around the placeholder"
        return Problem(message, node.place, help, kind="placeholder-type")
    help = f"write it as {_SPOKEN[wanted]}"
    if node.text and wanted is str:
        help = f"write {double_quoted(node.text)}"
    elif node.text and wanted in (bool, int):
        help += ", without quotes"
    elif name == "helm.values":
        help = "write `values: |`, or rename it to valuesObject"
    return Problem(f"{message}, or the whole object is refused", node.place, help, kind="type")


def _stray(key: Node, shape: Shape, trail: Trail, root: Shape) -> Problem:
    def shared(home: Trail) -> int:
        return next((n for n in range(len(trail), 0, -1) if home[:n] == trail[:n]), 0)

    def is_near(home: Trail) -> bool:
        """Above, below, beside, or a block of the same name."""
        in_line = shared(home) == min(len(home), len(trail))
        return in_line or home[:-1] == trail[:-1] or home[-1:] == trail[-1:]

    where = ".".join(trail) or "the top level"
    message = f"{where} has no field {key.text}, so it is dropped, or refused by strict validation"
    match = nearest(key.text, shape)
    homes = [home for home in _homes(key.text, root, ()) if home[:1] == ("spec",) and is_near(home)]
    if homes and (match or "").lower().rstrip("s") != key.text.lower().rstrip("s"):
        closest = min(homes, key=lambda home: len(home) - 2 * shared(home))
        help = f"move it under {'.'.join(closest)}"
        return Problem(message, key.place, help, kind="misplaced")
    help = f"did you mean {match}?" if match else "remove it"
    return Problem(message, key.place, help, kind="unknown")


def _homes(key: str, shape: Shape, trail: Trail) -> Iterator[Trail]:
    shape = shape[0] if isinstance(shape, list) else shape
    if isinstance(shape, dict):
        yield from [trail] if key in shape else []
        for name, child in shape.items():
            yield from _homes(key, child, (*trail, name))


def _flags(shape: Shape) -> Iterator[str]:
    shape = shape[0] if isinstance(shape, list) else shape
    for name, child in shape.items() if isinstance(shape, dict) else []:
        yield from [name] if child is bool else _flags(child)


FLAGS = frozenset(_flags(_SPEC))
