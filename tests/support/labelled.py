"""Random specs whose groups go by labels, each with a twin that names every cluster.

The twin has no selector at all, so it says by older means what each cluster must get.
"""

import json
import random
from copy import deepcopy
from typing import NamedTuple

from support import write

LABELS = {"hardware": ["pi", "nuc", "jetson"], "wave": ["1", "2"], "mesh": ["true"], "gpu": ["a"]}


def _expression(key, operator, *values):
    term = {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
    return {"matchExpressions": [term]}


# Each group's selector, and what that means.
GROUPS = {
    "pi": ({"matchLabels": {"hardware": "pi"}}, lambda has: has.get("hardware") == "pi"),
    "arm": (
        _expression("hardware", "In", "pi", "jetson"),
        lambda has: has.get("hardware") in ("pi", "jetson"),
    ),
    "early": ({"matchLabels": {"wave": "1"}}, lambda has: has.get("wave") == "1"),
    "late": (_expression("wave", "NotIn", "1"), lambda has: has.get("wave") != "1"),
    "mesh": ({"matchLabels": {"mesh": "true"}}, lambda has: "mesh" in has),
    "no-gpu": (_expression("gpu", "DoesNotExist"), lambda has: "gpu" not in has),
    "pilot": (
        {"matchLabels": {"wave": "2"}} | _expression("gpu", "Exists"),
        lambda has: has.get("wave") == "2" and "gpu" in has,
    ),
}
FILES = {
    "charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
    "charts/app/templates/values.yaml": (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}'}\n"
        "data: {values: {{ toJson .Values | toJson }} }\n"
    ),
    "objects/size.yaml": (
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '<< service.name >>-size'},"
        " data: {size: 'is << shared.size >>'}}"
    ),
}
_REFERENCES = ["<< shared.size >>", "<< shared.derived >>", "<< shared.deep.key >>"]


class LabelledEstate(NamedTuple):
    spec: dict  # with the selector entries `shops` and `kiosks`, and the named entry `lab`
    twin: dict  # with an entry for each of the `clusters`
    clusters: dict  # the labels of each real cluster, by its name

    def write(self, root, is_twin=False, **project):
        """Write one of the specs and its files, with more keys in `project`. Gives its path."""
        spec = self.twin if is_twin else self.spec
        spec = spec | {"project": spec["project"] | project}
        return write(root, FILES | {"gitopsmith.yaml": json.dumps(spec, indent=1)})


def labelled_estate(seed, clusters=8):
    choose = random.Random(seed)
    names = choose.sample(list(GROUPS), choose.randint(2, 5))
    spec = {
        "version": 1,
        "project": {"name": "p", "repo": "https://git.example.com/p.git"},
        "shared": {"size": 1, "derived": "of << shared.size >>", "deep": {"key": "base"}},
        "defaults": {
            "chart": {"path": "charts/app"},
            "values": {"all": "<< shared.derived >>" if choose.random() < 0.3 else 0},
        },
        "groups": {name: {"selector": GROUPS[name][0]} | _scope(choose, name) for name in names},
        "clusters": {
            "lab": {"groups": choose.sample(names, 2)},
            "shops": {"selector": {"matchLabels": {"kind": "shop"}}} | _scope(choose, "shops"),
            "kiosks": {"selector": {"matchLabels": {"kind": "kiosk"}}},
        },
        "services": {},
    }
    for index in range(choose.randint(2, 4)):
        spec["services"][f"s{index}"] = _service(choose, names, list(spec["services"]))
    reader = {"values": {"all": _REFERENCES}}
    spec["services"]["reader"] = reader | {"only": ["lab"]}  # so that no shared value is unused
    real = {f"c{index}": _labels(choose) for index in range(clusters)}
    real["lab"] = _labels(choose)  # its entry outranks the selector that these labels match
    return LabelledEstate(spec, _twin(spec, real), real)


def _labels(choose):
    labels = {key: choose.choice([*values, None]) for key, values in LABELS.items()}
    kind = choose.choice(["shop", "shop", "shop", "kiosk"])
    return {"kind": kind} | {key: value for key, value in labels.items() if value}


def _scope(choose, name):
    shared = [{"size": name}, {"deep": {"key": name}}, {"derived": "<< shared.deep.key >>"}]
    scope = {"shared": choose.choice(shared)} if choose.random() < 0.6 else {}
    return scope | ({"defaults": {"values": {"from": name}}} if choose.random() < 0.15 else {})


def _layer(choose, groups):
    return choose.choice(
        [
            choose.choice(groups),
            choose.choice(groups),
            "+".join(sorted(choose.sample(groups, 2))),
            f"{choose.choice(groups)}+shops",
        ]
    )


def _settings(choose, name):
    keys = choose.sample(["a", "b", "c"], choose.randint(1, 2))
    values = {key: choose.choice([name, name, {"in": name}, *_REFERENCES]) for key in keys}
    return {"values": values} | ({"manifests": "objects"} if choose.random() < 0.15 else {})


def _service(choose, groups, earlier):
    service = _settings(choose, "base")
    layers = [_layer(choose, groups) for _ in range(choose.randint(0, 3))]
    layers += choose.sample(["shops", "lab"], choose.randint(0, 1))
    service["overrides"] = {layer: _settings(choose, layer) for layer in layers}
    if layers and choose.random() < 0.2:
        service["overrides"][layers[0]]["enabled"] = False
    if choose.random() < 0.4:
        service[choose.choice(["only", "except"])] = [_layer(choose, groups)]
    if earlier and choose.random() < 0.4:
        peer = f"services.{choose.choice(earlier)}.values.a"
        service["values"]["peer"] = f"<< {peer} | default(0) | typed >>"
    if earlier and choose.random() < 0.4:
        service["dependsOn"] = [{"name": choose.choice(earlier), "optional": True}]
    if choose.random() < 0.25:
        service["namespaceLabels"] = {f"by-{len(earlier)}": "true"}
    return service


def _twin(spec, real):
    """The spec with each selector entry as a group, and each real cluster as an entry."""
    twin = deepcopy(spec)
    label_groups = list(twin["groups"])
    for entry in ("shops", "kiosks"):
        twin["groups"][entry] = twin["clusters"].pop(entry)
    for group in twin["groups"].values():
        del group["selector"]
    for name, labels in real.items():
        matching = [group for group in label_groups if GROUPS[group][1](labels)]
        twin["clusters"].setdefault(name, {"groups": [labels["kind"] + "s", *matching]})
    return twin
