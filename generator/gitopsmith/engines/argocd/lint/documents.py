"""The files that Argo CD reads: their YAML, and the fields of its own objects."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import line_of
from gitopsmith.engines.argocd.fields import FLAGS, PLACEHOLDER_IN_BOOLEAN, field_faults
from gitopsmith.engines.argocd.scan import AppSource, ArgoScan
from gitopsmith.engines.scanning import checks
from gitopsmith.engines.scanning.reader import Parsed
from gitopsmith.engines.scanning.shapes import WRONG_TYPE
from gitopsmith.problems.rule import Finding

_BARE_PLACEHOLDER = re.compile(r"(\w+): *\{\{")


def check(scan: ArgoScan) -> Iterator[Finding]:
    sources = [source for each in scan.with_sketches for source in each.sources]
    yield from scan.unbuilt
    for path in _yaml_files(scan, sources):
        yield from _yaml(scan.reader.parse(path))
    for values in dict.fromkeys(layer.node for source in sources for layer in source.layers):
        yield from checks.retyped_scalars(values)
    objects = [(each.node, "Application") for each in scan.applications if not each.set_name]
    objects += [(each.node, "ApplicationSet") for each in scan.sets]
    for node, kind in objects + [(node, "AppProject") for node in scan.projects]:
        for misfit in field_faults(node, kind):
            if not _is_filled_in_later(misfit, kind):
                yield misfit


def _yaml_files(scan: ArgoScan, sources: list[AppSource]) -> list[str]:
    paths = [parsed.file.name for parsed in scan.documents]
    paths += [path for source in sources for path in source.files if not path.endswith(".jsonnet")]
    paths += [layer.path for source in sources for layer in source.layers if layer.path]
    paths += [path for each in scan.sets for path in each.files]
    return list(dict.fromkeys(paths))


def _yaml(parsed: Parsed) -> Iterator[Finding]:
    failure = parsed.failure
    if failure and failure.place and "ApplicationSet" in parsed.file.text:
        bare = _BARE_PLACEHOLDER.search(line_of(failure.place))
        if bare and bare[1] in FLAGS:
            message = f"a bare placeholder is not YAML, and in quotes it is text, but {bare[1]}"
            message += " must be true or false"
            yield PLACEHOLDER_IN_BOOLEAN.at(failure.place, message, "set it in templatePatch")
            return
    if not parsed.is_beyond_us:
        yield from checks.yaml_faults(parsed)


def _is_filled_in_later(misfit: Finding, kind: str) -> bool:
    """By envsubst, Terraform or the like, before the object is applied."""
    if misfit.rule is WRONG_TYPE:
        return "${" in line_of(misfit.place)
    return misfit.rule is PLACEHOLDER_IN_BOOLEAN and kind != "ApplicationSet"
