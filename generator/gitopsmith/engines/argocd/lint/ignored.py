"""The rule `ignored-option`: valid options that Argo CD does not follow where they stand."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import at, is_true, list_at, place_of, text_at
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.scan.model import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning.checks import IGNORED_OPTION
from gitopsmith.problems.rule import Finding


def check(scan: ArgoScan) -> Iterator[Finding]:
    for application_set in scan.sets:
        node = application_set.node
        if at(node, "spec.goTemplateOptions") and not is_true(node, "spec.goTemplate"):
            place = place_of(node, "spec.goTemplateOptions")
            message = "goTemplateOptions does nothing without goTemplate"
            yield IGNORED_OPTION.at(place, message, "add goTemplate: true, or remove it")
    for application in scan.unpatched:
        yield from filled_in(_in_sources(application))


def _in_sources(application: Application) -> Iterator[Finding]:
    node = application.node
    if at(node, "spec.source") and list_at(node, "spec.sources"):
        message = "source is ignored, because there are sources"
        yield IGNORED_OPTION.at(place_of(node, "spec.source"), message, "move it into them")
    for source in application.sources:
        if source.kind != "helm":
            continue
        if not application.set_name:
            yield from _repeated_files(source)
        if at(source.node, "helm.valuesObject") and text_at(source.node, "helm.values").strip():
            message = "values is ignored altogether, because there is a valuesObject"
            yield IGNORED_OPTION.at(place_of(source.node, "helm.values"), message, "join the two")


def _repeated_files(source: AppSource) -> Iterator[Finding]:
    """Not for sets, where two placeholders may well give one name for some row."""
    seen = set()
    for entry in list_at(source.node, "helm.valueFiles"):
        if entry.text in seen:
            message = f"{entry.text} is listed twice, and counts only at its first position"
            yield IGNORED_OPTION.at(entry.place, message, "list it once")
        seen.add(entry.text)
