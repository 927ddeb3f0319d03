"""Rendered Kubernetes objects: where each came from, what two renders agree on, and their YAML."""

import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import dump
from gitopsmith.kube.object import KubeObject
from gitopsmith.problems.problem import error
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value

_IN_CRDS = re.compile(r"([^/]+/(charts/[^/]+/)*)?crds/")
RANDOM = "(random)"  # for what differs each time: a password, a certificate, the time of day
_HEADER = "# Rendered by gitopsmith for {cluster}: "


@dataclass(frozen=True, eq=False)
class RenderedObject(KubeObject):
    template: str = ""  # the chart's file, as Helm names it
    manifest: Value | None = None

    @property
    def is_in_crds(self) -> bool:
        return bool(_IN_CRDS.match(self.template)) and "/templates/" not in self.template


def await_next_second() -> None:
    """Sleep until the clock's next second, so that a chart's `now` has moved on."""
    time.sleep(1 - time.time() % 1)


def steady(first: object, second: object) -> Any:
    """What two renders of one deployment agree on, with RANDOM for the rest."""
    if first == second:
        return first
    if type(first) is type(second) is dict and first.keys() == second.keys():
        return {key: steady(item, second[key]) for key, item in first.items()}
    if type(first) is type(second) is list and len(first) == len(second):
        return list(map(steady, first, second))
    # A config file keeps its other lines. Those of a certificate would agree only by chance.
    if type(first) is type(second) is str and "-----BEGIN" not in first:
        first_lines, second_lines = first.split("\n"), second.split("\n")
        if len(first_lines) == len(second_lines) > 1:
            return "\n".join(map(steady, first_lines, second_lines))
    return RANDOM


def as_yaml(deployment: Deployment, objects: list[Map]) -> str:
    """A deployment's objects as YAML. The header has the namespace, as objects may name none."""
    header = _HEADER.format(cluster=deployment.cluster.name)
    header += f"{deployment.service.name}, in namespace {deployment.settings.namespace}\n"
    return header + "---\n".join(map(dump, objects))


def save(folder: Path, cluster: str, texts: dict[str, str], is_whole: bool) -> None:
    """Write a file for each service. Only this cluster's own renders are replaced or removed."""
    header = _HEADER.format(cluster=cluster).encode()
    files = {folder / f"{service}.yaml": text for service, text in texts.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        present = set(folder.glob("*.yaml"))
        plain = (path for path in present if path.is_file() and not path.is_symlink())
        earlier = {path for path in plain if path.read_bytes().startswith(header)}
        if others := sorted(files.keys() & present - earlier):
            help = "give each cluster a folder of its own"
            raise error(f"{others[0]} exists, and is not a render for {cluster}", help=help)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
        if is_whole:  # so a service without a text has left the cluster
            for path in earlier - files.keys():
                path.unlink()
    except OSError as failure:
        raise error(f"cannot write {failure.filename or folder}: {failure.strerror}") from None
