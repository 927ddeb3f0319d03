"""Random layered specs, each with its result as a naive reading of the manual gives it."""

import json
import random
import re
import shutil
from functools import reduce

from support import write
from support.deployed import ECHO

# fmt: off
PIECES = [
    "y", "no", "On", "null", "~", "1.10", "007", "0x1F", "1e3", "1_000", "12:30", ".inf", "-", "=",
    "{{", "}}", "{{{", "{{- ", "{{ .Values.x }}", "${", "${HOME}", "$$", "$(X)", "%{", "`", "\\",
    "'", '"', ": ", " #", "\n", "\n\n", "\n---\n", "\r\n", "\t", " ", "  ", "*a", "&a", "!t", "@",
    "|", ">", "? ", "[", "]", ",", "<no value>", "ü", "東", "🚀", "\xa0", "\u2028", "\x1b",
    "\ufeff", "word", "long text that goes on " * 6,
]
CONTROLS = ["\x7f", "\x86"]  # these reach Helm, but no real engine deploys them
# fmt: on
_KEYS = ["a", "b", "c", "d"]
_SCALARS = [0, 1, -1, 12345678, 2**53, 0.5, 1e-7, True, False, None]
GROUPS = ["g1", "g2", "g3"]
CLUSTERS = ["c1", "c2", "c3", "c4"]


class Dice(random.Random):
    pieces = PIECES + CONTROLS


def awkward(rng):
    return "".join(rng.choices(rng.pieces, k=rng.randint(0, 4)))


def as_yaml(data):
    """JSON, with escapes for what YAML does not take as it is."""
    text = json.dumps(data, ensure_ascii=False, indent=1)
    return re.sub("[\x7f-\xa0\u2028\ufeff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _data(rng, depth, references):
    roll = rng.random()
    if depth and roll < 0.4:
        return _map(rng, depth - 1, references)
    if depth and roll < 0.5:
        return [_data(rng, depth - 1, references) for _ in range(rng.randint(0, 2))]
    if references and roll < 0.65:
        return rng.choice(["<< shared.tree | typed >>", f"{awkward(rng)}.<< shared.text >>"])
    return rng.choice(_SCALARS) if roll < 0.8 else awkward(rng)


def _map(rng, depth, references):
    keys = rng.sample([*_KEYS, f"k{awkward(rng)}"], rng.randint(0, 4))
    return {key: _data(rng, depth, references) for key in keys}


def _merge(low, high):
    if not isinstance(low, dict) or not isinstance(high, dict):
        return high
    return low | {key: _merge(low.get(key), item) for key, item in high.items()}


def _fill(data, shared):
    if isinstance(data, dict):
        return {key: _fill(item, shared) for key, item in data.items()}
    if isinstance(data, list):
        return [_fill(item, shared) for item in data]
    if data == "<< shared.tree | typed >>":
        return shared["tree"]
    return data.replace("<< shared.text >>", shared["text"]) if isinstance(data, str) else data


def random_spec(seed, root, services=3, **project):
    """Write a spec under root. Returns what each cluster must get, in the shape of `show`."""
    rng, name, files = Dice(seed), f"random{seed}", {}
    if project.get("engine") == "argocd":
        rng.pieces = PIECES

    def settings():
        layer = {"values": _map(rng, 3, True)} if rng.random() < 0.8 else {}
        if rng.random() < 0.3:
            files[path := f"values/{len(files)}.yaml"] = _map(rng, 2, True)
            layer["valuesFiles"] = [path]
        if rng.random() < 0.3:
            metadata = {"name": f"<< service.name >>-{rng.choice('xy')}"}
            body = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata}
            files[path := f"things/{len(files)}.yaml"] = body | {"spec": _map(rng, 2, True)}
            layer["manifests"] = [path]
        return layer

    def scope():
        shared = {"text": awkward(rng), "tree": _data(rng, 2, False)}
        return {
            "shared": {k: v for k, v in shared.items() if rng.random() < 0.5},
            "defaults": settings(),
        }

    top = scope()
    top["shared"] = {"text": awkward(rng), "tree": _map(rng, 2, False)}
    top["defaults"]["chart"] = {"path": "echo"}
    groups = {group: scope() for group in GROUPS}
    clusters = {c: scope() | {"groups": rng.sample(GROUPS, rng.randint(0, 3))} for c in CLUSTERS}
    estate = {}
    for index in range(services):
        overrides = {each: settings() for each in GROUPS + CLUSTERS if rng.random() < 0.5}
        absent = rng.sample(CLUSTERS, rng.randint(0, 1))
        estate[f"s{index}"] = settings() | {"overrides": overrides, "except": absent}
    project = {"name": name, "repo": f"https://git.example.com/{name}.git", **project}
    spec = {"version": 1, "project": project, **top, "groups": groups, "clusters": clusters}
    files["gitopsmith.yaml"] = spec | {"services": estate}
    write(root, {path: as_yaml(data) for path, data in files.items()})
    shutil.copytree(ECHO, root / "echo")

    def deployment(cluster, service):
        names = [*clusters[cluster]["groups"], cluster]
        scopes = [top, *((groups | clusters)[each] for each in names)]
        shared = reduce(_merge, (each["shared"] for each in scopes))
        overrides = estate[service]["overrides"]
        layers = [each["defaults"] for each in scopes] + [estate[service]]
        layers += [overrides[each] for each in names if each in overrides]
        values, things = {}, {}
        for layer in layers:
            for piece in [*map(files.get, layer.get("valuesFiles", [])), layer.get("values", {})]:
                values = _merge(values, _fill(piece, shared))
            for path in layer.get("manifests", []):
                thing = _fill(files[path], shared)
                own = thing["metadata"]["name"].replace("<< service.name >>", service)
                things[own] = thing | {"metadata": {"name": own}}
        fixed = {"namespace": name, "release": service, "chart": {"path": "echo"}}
        return fixed | {"values": values, "manifests": list(things.values())}

    return {
        cluster: {s: deployment(cluster, s) for s in estate if cluster not in estate[s]["except"]}
        for cluster in CLUSTERS
    }
