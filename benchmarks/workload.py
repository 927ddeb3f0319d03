"""The work that every tool is given, and the values that it must arrive at.

`python -m benchmarks.workload CLUSTERS SERVICES DIR` writes it as a gitopsmith spec.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Values = dict[str, Any]
Results = dict[tuple[str, str], Values]  # by cluster and service

REPO = "https://git.example.com/acme/estate.git"
CHARTS = "https://charts.example.com"
SHARED = {"registry": "registry.example.com", "broker": "broker.example.com"}
ENVIRONMENTS: dict[str, Values] = {
    "dev": {"replicas": 1, "level": "debug"},
    "staging": {"replicas": 2, "level": "info"},
    "prod": {"replicas": 3, "level": "warning"},
}


@dataclass(frozen=True)
class Workload:
    cluster_count: int
    service_count: int

    def __str__(self) -> str:
        return f"{self.cluster_count:,} x {self.service_count:,}"

    @property
    def clusters(self) -> dict[str, str]:
        """Each cluster's environment."""
        names = list(ENVIRONMENTS)
        return {f"c{index:04}": names[index % 3] for index in range(self.cluster_count)}

    @property
    def services(self) -> list[str]:
        return [f"s{index:03}" for index in range(self.service_count)]

    def overrides(self, service: str) -> dict[str, Values]:
        """What one cluster in ten changes in a service."""
        return {
            cluster: {"resources": {"limits": {"memory": f"{600 + int(cluster[1:])}Mi"}}}
            for cluster in self.clusters
            if (int(cluster[1:]) + int(service[1:])) % 10 == 0
        }

    def expected(self) -> Iterator[tuple[tuple[str, str], Values]]:
        """The final values, worked out by no tool."""
        for service in self.services:
            overrides = self.overrides(service)
            for cluster, environment in self.clusters.items():
                known = SHARED | ENVIRONMENTS[environment] | own_shared(cluster)
                final = values(service, known.__getitem__)
                if cluster in overrides:
                    final["resources"]["limits"] |= overrides[cluster]["resources"]["limits"]
                yield (cluster, service), final


def own_shared(cluster: str) -> Values:
    return {"domain": f"{cluster}.example.com"}


def values(service: str, refer: Callable[[str], Any]) -> Values:
    """A service's 30 values. `refer` spells the five references in a tool's own syntax."""
    number = int(service[1:])
    return {
        "replicaCount": refer("replicas"),
        "image": {
            "repository": f"{refer('registry')}/{service}",
            "tag": f"v1.{number}.0",
            "pullPolicy": "IfNotPresent",
        },
        "ingress": {"enabled": True, "host": f"{service}.{refer('domain')}", "path": "/"},
        "service": {"type": "ClusterIP", "port": 8000 + number},
        "resources": {
            "requests": {"cpu": f"{100 + number}m", "memory": "128Mi"},
            "limits": {"cpu": "1500m", "memory": "512Mi"},
        },
        "log": {"level": refer("level"), "format": "json"},
        "broker": {"url": f"tcp://{refer('broker')}:1883", "topic": f"events/{service}"},
        "probe": {"path": "/healthz", "periodSeconds": 10},
        "settings": {f"option{index}": f"{service}-value-{index}" for index in range(11)},
    }


def as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1000)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def write_files(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def spec(work: Workload) -> str:
    def service(name: str) -> Values:
        return {
            "chart": {"repo": CHARTS, "name": name, "version": "1.0.0"},
            "values": values(name, "<< shared.{} >>".format),
            "overrides": {on: {"values": own} for on, own in work.overrides(name).items()},
        }

    return as_yaml(
        {
            "version": 1,
            "project": {"name": "estate", "repo": REPO},
            "shared": SHARED,
            "groups": {name: {"shared": shared} for name, shared in ENVIRONMENTS.items()},
            "clusters": {
                name: {"groups": [environment], "shared": own_shared(name)}
                for name, environment in work.clusters.items()
            },
            "services": {name: service(name) for name in work.services},
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the workload as DIR/gitopsmith.yaml.")
    parser.add_argument("clusters", type=int)
    parser.add_argument("services", type=int)
    parser.add_argument("dir", type=Path)
    given = parser.parse_args()
    write_files(given.dir, {"gitopsmith.yaml": spec(Workload(given.clusters, given.services))})
