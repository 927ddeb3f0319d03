"""A spec with templates, forEach and tags deploys the same as its written-out twin.

The twin is worked out here, by a naive reading of the manual, with none of the product's code.
"""

import json
import random
from typing import NamedTuple

import pytest

from support.specs import resolved

GROUPS, CLUSTERS, KEYS = ["g1", "g2", "g3"], ["c1", "c2", "c3", "c4"], ["a", "b", "c"]
SCOPES = [*GROUPS, "g1+g2", "g3+g2", "g1+g2+g3", *CLUSTERS]
FILES = {"text.txt": "<< service.name >>\n", "data.json": '{"a": 1, "c": "<< service.name >>"}'}
GONE = object()


class Tag(NamedTuple):
    name: str
    data: object = ""


def as_yaml(data):
    if isinstance(data, Tag):
        return f"{data.name} {as_yaml(data.data) if data.data != '' else ''}".strip()
    if isinstance(data, dict):
        return "{" + ", ".join(f"{json.dumps(k)}: {as_yaml(v)}" for k, v in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(as_yaml, data)) + "]"
    return json.dumps(data)


def random_map(rng, texts, depth=2):
    """`list` is always a list and `named` one of named items, so that every tag suits."""
    found = {}
    for key in rng.sample([*KEYS, "list", "named"], rng.randint(0, 3)):
        if rng.random() < 0.15:
            found[key] = Tag("!unset")
        elif key == "list":
            items = rng.choices([1, "x", *texts], k=rng.randint(0, 2))
            found[key] = rng.choice([items, Tag("!append", items)])
        elif key == "named":
            found[key] = random_items(rng, texts, depth)
        elif depth and rng.random() < 0.5:
            inner = random_map(rng, texts, depth - 1)
            found[key] = rng.choice([inner, inner, Tag("!replace", inner)])
        else:
            found[key] = rng.choice([0, True, None, "y", *texts])
    return found


def random_items(rng, texts, depth):
    names = rng.sample("pqr", rng.randint(0, 3))
    items = [{"name": x} | (random_map(rng, texts, depth - 1) if depth else {}) for x in names]
    if rng.random() < 0.3:
        return items
    removals = [Tag("!unset", {"name": x}) for x in rng.sample("pqr", rng.randint(0, 1))]
    return Tag("!merge", rng.sample(items + removals, len(items + removals)))


def over(low, high, fill):
    """One layer over the result of those below it."""
    if isinstance(high, dict):
        result = dict(low) if isinstance(low, dict) else {}
        result |= {key: over(result.get(key), item, fill) for key, item in high.items()}
        return {key: item for key, item in result.items() if item is not GONE}
    if isinstance(high, list):
        return [over(None, item, fill) for item in high]
    if not isinstance(high, Tag):
        return fill(high) if isinstance(high, str) else high
    match high:
        case Tag("!unset"):
            return GONE
        case Tag("!replace", data):
            return over(None, data, fill)
        case Tag("!append", items):
            return (low or []) + over(None, items, fill)
        case Tag("!file", path):
            return FILES[path].replace("<<", "\\<<")
        case Tag("!template", path):
            return fill(FILES[path])
        case Tag("!include", path):
            return over(low, json.loads(FILES[path]), fill)
    by_name = {item["name"]: item for item in low or []}
    for item in high.data:
        if isinstance(item, Tag):
            by_name.pop(item.data["name"], None)
        else:
            by_name[item["name"]] = over(by_name.get(item["name"]), item, fill)
    return list(by_name.values())


def random_spec(rng, files):
    from_files = [Tag("!file", "text.txt"), Tag("!template", "text.txt")]
    texts = ["<< each.key | default('none') >>", "<< each.value.plan | default('none') >>"]
    texts += ["<< service.name >>", *from_files, Tag("!include", "data.json")]

    def settings():
        layer = {"values": random_map(rng, texts)}
        if rng.random() < 0.2:
            files[path := f"values{len(files)}.yaml"] = random_map(rng, texts)
            layer["valuesFiles"] = [path]
        return layer

    def scope():
        names = rng.sample(["t1", "t2", "t3"], rng.randint(0, 2))
        tenants = {x: rng.choice([{"plan": rng.choice("xyz")}, {}, Tag("!unset")]) for x in names}
        return {"shared": {"tenants": tenants}, "defaults": settings()}

    def body(templates):
        found = settings() | {"overrides": {x: settings() for x in rng.sample(SCOPES, 3)}}
        found["extends"] = rng.sample(templates, rng.randint(0, min(2, len(templates))))
        if rng.random() < 0.3:
            found[rng.choice(["only", "except"])] = rng.sample(SCOPES, 2)
        if rng.random() < 0.3:
            found["forEach"] = rng.choice(["<< shared.tenants | typed >>", ["m", "n"], None])
        return found

    templates = {}
    for name in ("w", "x", "y", "z"):
        templates[name] = body(list(templates))
    clusters = {x: scope() | {"groups": rng.sample(GROUPS, rng.randint(0, 3))} for x in CLUSTERS}
    spec = scope() | {"groups": {x: scope() for x in GROUPS}, "clusters": clusters}
    spec["defaults"]["chart"] = {"repo": "https://c.example.com", "name": "a", "version": "1.0.0"}
    return spec | {"templates": templates, "services": {x: body(list(templates)) for x in "stu"}}


def stack(spec, body):
    names = [x for name in body["extends"] for x in (*stack(spec, spec["templates"][name]), name)]
    return list(dict.fromkeys(names))


def instances(spec, files, name, cluster):
    """{service: its final values} of one definition on one cluster."""
    own, groups = spec["services"][name], spec["clusters"][cluster]["groups"]
    bodies = [*(spec["templates"][each] for each in stack(spec, own)), own]
    scopes = [spec, *(spec["groups"][each] for each in groups), spec["clusters"][cluster]]
    last = {key: each[key] for each in bodies for key in each}

    def is_here(scope):
        return scope == cluster or set(scope.split("+")) <= set(groups)

    if not any(map(is_here, last.get("only", [cluster]))):
        return {}
    if any(map(is_here, last.get("except", []))):
        return {}
    joint = dict.fromkeys(x for each in bodies for x in each["overrides"] if "+" in x)
    order = [*groups, *sorted(filter(is_here, joint), key=len), cluster]
    layers = [each["defaults"] for each in scopes] + bodies
    layers += [each["overrides"][x] for x in order for each in bodies if x in each["overrides"]]
    tenants = {}
    for each in scopes:
        tenants = over(tenants, each["shared"]["tenants"], str)
    items = last.get("forEach")
    items = {"": {}} if items is None else tenants if "<<" in items else {x: {} for x in items}

    def values(service, key):
        def fill(text):
            text = text.replace("<< each.key | default('none') >>", key or "none")
            plan = items[key].get("plan", "none")
            text = text.replace("<< each.value.plan | default('none') >>", plan)
            return text.replace("<< service.name >>", service)

        result = {}
        for layer in layers:
            for data in (*map(files.get, layer.get("valuesFiles", ())), layer["values"]):
                result = over(result, data, fill)
        return result

    names = {key: f"{name}-{key}" if key else name for key in items}
    return {service: values(service, key) for key, service in names.items()}


def written_out(spec, files):
    services = {}
    for name in spec["services"]:
        for cluster in CLUSTERS:
            for service, values in instances(spec, files, name, cluster).items():
                body = services.setdefault(service, {"only": [], "overrides": {}})
                body["only"].append(cluster)
                body["overrides"][cluster] = {"values": values}
    defaults = {"chart": spec["defaults"]["chart"]}
    return {"clusters": dict.fromkeys(CLUSTERS), "defaults": defaults, "services": services}


def deployments(spec, files):
    text = "".join(f"{key}: {as_yaml(item)}\n" for key, item in spec.items())
    found = resolved(text, FILES | {path: as_yaml(data) for path, data in files.items()})
    return json.dumps(found, sort_keys=True, indent=1)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_a_composed_spec_and_its_written_out_twin_agree(first):
    count = 0
    for seed in range(first, first + 50):
        files = {}
        spec = random_spec(random.Random(seed), files)
        composed = deployments(spec, files)
        assert composed == deployments(written_out(spec, files), {}), f"seed {seed}"
        count += composed.count('"release"')
    assert count > 300
