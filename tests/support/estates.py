"""A large estate that looks like a real one: staged versions, gaps and dependencies."""

import random

import yaml

from support import write

_ENVIRONMENTS = ["dev"] + ["staging"] * 2 + ["production"] * 7
_TEAMS = "auth billing cart catalog ledger mail orders search ship stock".split()  # noqa: SIM905
_ROLES = "db cache queue api worker sync web admin export jobs".split()  # noqa: SIM905


def hundred_by_hundred(root):
    """100 services with 30 values each, on 100 clusters."""
    chance = random.Random(1)
    clusters = {}
    for index in range(100):
        environment, region = _ENVIRONMENTS[index // 10], ("ap", "eu", "us")[index % 10 // 4]
        name = f"{environment[:4]}-{region}-{index:02}"
        clusters[name] = {"groups": [environment], "shared": {"domain": f"{name}.example.com"}}
    services = {}
    for team in _TEAMS:
        for position, role in enumerate(_ROLES):
            release = f"{chance.randint(1, 9)}.{chance.randint(0, 20)}"
            values = {f"option{index}": f"{team}-{role}-{index}" for index in range(27)}
            values |= {"host": "<< service.name >>.<< shared.domain >>", "replicas": 1}
            values["cluster"] = "<< cluster.name >>"
            overrides = {
                name: {"values": {"replicas": 5}} for name in chance.sample([*clusters], 10)
            }
            for patch, where in enumerate(["dev", "staging", chance.choice([*clusters])], 1):
                if chance.random() < 0.2:
                    overrides.setdefault(where, {})["chart"] = {"version": f"{release}.{patch}"}
            earlier = [name for name in services if name.startswith(team)][:4] or [*services][:2]
            needs = chance.sample(earlier, min(len(earlier), chance.randint(1, 2)))
            chart = {"repo": "https://charts.example.com", "name": role, "version": f"{release}.0"}
            service = {"chart": chart, "values": values, "dependsOn": needs, "overrides": overrides}
            if position > 6 and chance.random() < 0.4:
                service["except"] = ["dev"]
                service["overrides"] = {}
            services[f"{team}-{role}"] = service
    spec = {
        "version": 1,
        "project": {"name": "retail", "repo": "https://git.example.com/acme/retail.git"},
        "groups": dict.fromkeys(_ENVIRONMENTS),
        "clusters": clusters,
        "services": services,
    }
    return write(
        root, {"gitopsmith.yaml": yaml.dump(spec, None, yaml.CSafeDumper, sort_keys=False)}
    )
