"""What the cases must deploy, for the tests of both engines."""

import re

from support import expected
from support.deployed import shown

TARGETS = {"staging": "main", "production": "main"}

# Each cluster of cases/selectors: its labels, and the entry that it belongs to.
SHOPS = {
    "shop-1": ({"kind": "shop", "store": "999", "canary": "true"}, "flagship"),
    "shop-2": ({"kind": "shop", "store": "007"}, "shops"),
    "shop-3": ({"kind": "shop", "store": "true", "canary": "1.10"}, "canaries"),
    "shop-4": ({"kind": "shop", "store": "", "canary": "no"}, "shops"),
    "shop-5": ({"kind": "shop", "store": "1e3", "canary": "true", "closed": ""}, "shops"),
    "office": ({"kind": "office", "store": "8"}, None),
}


def wanted(name, spec):
    """expected.json, with the ExternalSecrets that it does not list."""
    data = expected(name)
    for cluster, services in shown(spec).items():
        for service, deployment in services.items():
            data[cluster][service]["externalSecret"] = deployment.get("externalSecret")
    return data


def wanted_in_shops(spec, owners):
    """What `show` gives for each cluster's entry, with the placeholders filled in."""
    entries = shown(spec)

    def fill(data, name):
        if isinstance(data, dict):
            return {key: fill(item, name) for key, item in data.items()}
        if isinstance(data, list):
            return [fill(item, name) for item in data]
        facts = {
            "name": name,
            "labels": SHOPS[name][0]["store"],
            "annotations": owners.get(name, "no one: yet"),
        }
        hole = r"<< live\.(\w+).*? >>"
        return re.sub(hole, lambda found: facts[found[1]], data) if isinstance(data, str) else data

    return {name: fill(entries[entry], name) for name, (_, entry) in SHOPS.items() if entry}
