"""The secrets that helm or kustomize is given."""

from functools import lru_cache

from gitopsmith.base.place import File
from gitopsmith.problems.secrecy.files import spans_in_file
from gitopsmith.problems.secrecy.trees import Finder
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folder_leaks import generator_inputs
from gitopsmith.resolve.folders import LocalChart, LocalKustomization


def secrets_of(deployment: Deployment) -> frozenset[str]:
    """Those that helm or kustomize is given, and so may quote in a complaint."""
    settings, found = deployment.settings, Finder().secrets(deployment.values, "")
    for folder in settings.local_chart, settings.kustomization:
        if folder:
            found |= _secrets_in(folder)
    return found


@lru_cache(maxsize=64)
def _secrets_in(folder: LocalChart | LocalKustomization) -> set[str]:
    found: set[str] = set()
    inputs = generator_inputs(folder.files)
    for path, content in folder.files.items():
        text = content.decode(errors="replace")
        if path in inputs:
            found.update(line.split("=", 1)[-1] for line in text.splitlines())
        elif "\0" not in text:
            found.update(text[start:end] for start, end in spans_in_file(File(path, text)))
    return found
