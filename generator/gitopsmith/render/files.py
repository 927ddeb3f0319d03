"""Rendered objects as YAML: in deploy order, and as one file for each service."""

from pathlib import Path

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import dump
from gitopsmith.problems.problem import error
from gitopsmith.resolve.estate import Deployment

_HEADER = "# Rendered by gitopsmith for {cluster}: "


def as_yaml(deployment: Deployment, objects: list[Map]) -> str:
    """The namespace is in the header, since objects that name none are left so."""
    header = _HEADER.format(cluster=deployment.cluster.name)
    header += f"{deployment.service.name}, in namespace {deployment.settings.namespace}\n"
    return header + "---\n".join(map(dump, objects))


def save(folder: Path, cluster: str, texts: dict[str, str], is_whole: bool) -> None:
    """Only this cluster's earlier renders are replaced, or removed once their service has left."""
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
        for path in earlier - files.keys() if is_whole else ():
            path.unlink()
    except OSError as failure:
        raise error(f"cannot write {failure.filename or folder}: {failure.strerror}") from None
