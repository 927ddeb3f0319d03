"""The templates of the charts in this repo, and of folders that lack only the Chart.yaml."""

import re
from collections.abc import Iterator

from gitopsmith.base.place import File, Place
from gitopsmith.engines.argocd.scan import ArgoScan
from gitopsmith.engines.scanning import manifests
from gitopsmith.engines.scanning.reader import MANIFEST_SUFFIXES, RepoReader, join
from gitopsmith.engines.scanning.rules import TEMPLATES_WITHOUT_CHART
from gitopsmith.problems.rule import Finding

_OF_HELM = re.compile(r"\{\{[^{}]*\.(Values|Release|Chart)\.")
_OUTCOMES = {
    "helm": "Helm refuses the folder",
    "directory": "Argo CD takes the folder for plain manifests, and runs no template",
}


def check(scan: ArgoScan) -> Iterator[Finding]:
    reader = scan.reader
    sure = (each for each in scan.with_sketches if not each.kustomized_by)
    sources = (x for each in sure for x in each.sources if x.local and x.kind in _OUTCOMES)
    for folder, kind in dict.fromkeys((source.path or ".", source.kind) for source in sources):
        names = reader.entries(folder)
        if "templates" not in names:
            continue
        if "Chart.yaml" in names:
            yield from manifests.foreign_braces(reader, folder) if kind == "helm" else ()
        elif place := _first_template(reader, folder):
            message = f"{folder} has no Chart.yaml, so {_OUTCOMES[kind]}"
            yield TEMPLATES_WITHOUT_CHART.at(place, message, f"add {join(folder, 'Chart.yaml')}")


def _first_template(reader: RepoReader, folder: str) -> Place | None:
    paths = reader.files(join(folder, "templates"))
    for path in (each for each in paths if each.endswith(MANIFEST_SUFFIXES)):
        file = File.decode(path, reader.content(path))
        for number, line in enumerate(file.lines, 1):
            if found := _OF_HELM.search(line):
                return Place(file, number, found.start() + 1, 2)
    return None
