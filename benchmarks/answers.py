"""What kubectl would print for the workload: a recorded object, copied for each deployment."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from benchmarks.ours import value_files
from benchmarks.workload import CHARTS, REPO, Workload

RECORDED = Path(__file__).parent.parent / "tests/support/recorded"
Answers = dict[str, list[Any]]  # by what kubectl is asked for


def write_answers(folder: Path, engine: str, work: Workload, repo: Path, commit: str) -> None:
    """`folder` gets a `kubectl` that prints them."""
    text = (RECORDED / engine / "ready.json").read_text()
    recorded = json.loads(text.replace("<commit 0>", commit))
    answers = _of_fleet(recorded, work) if engine == "fleet" else _of_argocd(recorded, work, repo)
    for kind, items in answers.items():
        (folder / kind).write_text(json.dumps({"items": items}, indent=4))
    (folder / "kubectl").write_text(f'#!/bin/sh\nexec cat "{folder}/$2"\n')
    (folder / "kubectl").chmod(0o755)


def _copy(items: list[Any], old: str, name: str, **labels: str) -> Any:
    found = json.loads(json.dumps(next(x for x in items if x["metadata"]["name"] == old)))
    found["metadata"]["name"] = name
    for key, text in labels.items():
        found["metadata"]["labels"][f"fleet.cattle.io/{key}"] = text
    return found


def _of_fleet(recorded: Answers, work: Workload) -> Answers:
    repos, clusters, bundles, deployed = recorded.values()
    pairs = [(cluster, f"estate-{name}") for cluster in work.clusters for name in work.services]
    made = (
        [_copy(repos, "shop", "estate")],
        [_copy(clusters, "staging", name) for name in work.clusters],
        [_copy(bundles, "shop-api", f"estate-{name}") for name in work.services],
        [_copy(deployed, "shop-api", name, cluster=cluster) for cluster, name in pairs],
    )
    return dict(zip(recorded, made, strict=True))


def _of_argocd(recorded: Answers, work: Workload, repo: Path) -> Answers:
    apps, sets, _ = recorded.values()
    made = [_copy(apps, "shop-root", "estate-root")]
    for service in work.services:
        for cluster, files in value_files(repo / f"deploy/apps/{service}.yaml").items():
            app = _copy(apps, "shop-api-staging", f"estate-{service}-{cluster}")
            helm = {"releaseName": service, "valueFiles": files}
            sources = [
                {"repoURL": CHARTS, "chart": service, "targetRevision": "1.0.0", "helm": helm},
                {"repoURL": REPO, "targetRevision": "main", "ref": "values"},
            ]
            destination = {"name": cluster, "namespace": "estate"}
            app["spec"] |= {"project": "estate", "destination": destination, "sources": sources}
            app["status"]["sync"]["comparedTo"]["sources"] = sources
            made.append(app)
    own_sets = [_copy(sets, "shop-api", f"estate-{name}") for name in work.services]
    return dict(zip(recorded, [made, own_sets, []], strict=True))
