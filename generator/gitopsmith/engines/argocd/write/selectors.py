"""Selector entries as cluster generators, and live values as template actions."""

from collections.abc import Mapping
from typing import Any

from gitopsmith import meter
from gitopsmith.engines.argocd.write.apps import App, is_server
from gitopsmith.engines.gotext import go_string
from gitopsmith.engines.live import missing_name
from gitopsmith.resolve.value import Live, LiveField
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.trees import Map, add_to
from gitopsmith.yaml.scalars import spell
from gitopsmith.yaml.write import Verbatim

# Leaves out the hub's built-in entry, which has no labels to read.
_REGISTERED = {"matchLabels": {"argocd.argoproj.io/secret-type": "cluster"}}


def cluster_generator(spec: Spec, app: App, part: str, template: Mapping[str, object]) -> Map:
    entry = app.install.deployment.cluster
    clusters = {"selector": add_to(_REGISTERED, entry.selector), "values": {"part": part}}
    if not (taken := _taken(spec, entry)):
        return {"clusters": clusters | {"template": template}}
    # Before Argo CD 3.4, a generator's `selector` sees neither a cluster's labels nor its `values`.
    # It does see a list's row, which a matrix renders for each cluster.
    generators = [{"clusters": clusters}, {"list": {"elements": [{"taken": taken}]}}]
    return {
        "matrix": {"generators": generators, "template": template},
        "selector": {"matchLabels": {"taken": "false"}},
    }


def _taken(spec: Spec, entry: Cluster) -> str:
    """A template that says whether a cluster belongs to an entry that outranks this one."""
    rivals = spec.outranking(entry)
    earlier = [each.selector for each in rivals if each.selector is not None]
    tests = list(map(_matches, earlier))
    meter.charge(2 * len(spec.clusters) + sum(map(len, tests)), entry)
    targets = dict.fromkeys(each.target for each in rivals if each.target)
    # To Argo CD, a server is the same with or without a final slash.
    if servers := [each.rstrip("/") for each in targets if is_server(each)]:
        tests.insert(0, f'(has (trimAll "/" .server) {_list(servers)})')
    if names := [each for each in targets if not is_server(each)]:
        tests.insert(0, f"(has .name {_list(names)})")
    if not tests:
        return ""
    labels = "{{ $labels := .metadata.labels | toJson | fromJson }}" if earlier else ""
    return f"{labels}{{{{ or {' '.join(tests)} }}}}"


def _list(texts: list[str]) -> str:
    return f"(list {' '.join(map(go_string, texts))})"


def _matches(selector: Map) -> str:
    terms = [(key, "In", [text]) for key, text in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append((term["key"], term["operator"], term.get("values")))
    tests = []
    for key, operator, texts in terms:
        label = go_string(key)
        test = f"(hasKey $labels {label})"
        if texts:
            test = f"(has (index $labels {label}) {_list(texts)})"
        tests.append(test if operator in ("In", "Exists") else f"(not {test})")
    return f"(and {' '.join(tests)})" if len(tests) > 1 else "".join(tests) or "true"


def live_values(values: Mapping[str, object]) -> Verbatim:
    """`helm.values`: JSON, as one string. Unlike valuesObject, that keeps nulls."""
    return Verbatim(f"{{{{ {_expression(values)[1:-1]} | toJson | toJson }}}}")


def stopping_options(lacking: list[LiveField], helm: Map) -> dict[str, Verbatim]:
    """The Helm options that stop an Application whose cluster lacks a label or annotation.

    Such a cluster gets one more value file, which does not exist. The others get no more.
    """
    files = []
    for live in lacking:
        is_present = f'(kindIs "string" {_lookup(live, "false")})'
        file = go_string(f"$values/{missing_name(live)}")
        files.append(f'(ternary "" {file} {is_present})')
    missing = f"(compact (list {' '.join(files)}))"
    listed = _expression(helm.get("valueFiles", []))
    options = {"valueFiles": Verbatim(f"{{{{ concat {missing} {listed} | toJson }}}}")}
    if helm.get("ignoreMissingValueFiles"):
        options["ignoreMissingValueFiles"] = Verbatim(f"{{{{ empty {missing} }}}}")
    return options


def _expression(data: Any) -> str:
    if isinstance(data, dict):
        pairs = (f" {go_string(key)} {_expression(item)}" for key, item in data.items())
        return f"(dict{''.join(pairs)})"
    if isinstance(data, list):
        return f"(list{''.join(f' {_expression(item)}' for item in data)})"
    if isinstance(data, Live):
        return f"(print {' '.join(map(_operand, data.parts))})"
    if isinstance(data, str):
        return go_string(data)
    return "nil" if data is None else spell(data)


def _operand(part: str | LiveField) -> str:
    if isinstance(part, str):
        return go_string(part)
    if part.field == "name":
        return ".name"
    # Without a default, a cluster that lacks the key is stopped.
    return _lookup(part, go_string(part.default or ""))


def _lookup(live: LiveField, otherwise: str) -> str:
    """An expression for a cluster's label or annotation. `otherwise` is an expression too."""
    keys = " ".join(map(go_string, ("metadata", live.field, live.key)))
    # Labels are a map of a type that dig does not take, until they have been through JSON.
    return f"(dig {keys} {otherwise} (toJson . | fromJson))"
