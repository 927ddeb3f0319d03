"""What will go wrong when Fleet deploys a repo."""

from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

from gitopsmith.base.yaml.nodes import is_set
from gitopsmith.engines.fleet.lint import (
    cluster_templates,
    drift,
    duplicates,
    ignored,
    manifests,
    options,
    order,
    targets,
    templates,
    undeployed,
    values,
    values_from,
)
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import FleetScan, ScannedBundle, as_text, describe, folders, scan
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning import checks, shapes
from gitopsmith.engines.scanning import manifests as shared_manifests
from gitopsmith.engines.scanning.scanner import Scanner
from gitopsmith.problems.rule import Finding, rules_in

_OF_OPTIONS = (options, ignored, values, cluster_templates, drift)
_OF_ONE_BUNDLE = (*_OF_OPTIONS, manifests, templates, undeployed)
_OF_ALL = (*_OF_ONE_BUNDLE, values_from, targets, duplicates, order)
RULES = rules_in(checks, shapes, shared_manifests, folders, *_OF_ALL)


def check(scan: FleetScan) -> Iterator[Finding]:
    """A fault that several bundles or clusters share may come more than once."""
    yield from scan.mistakes
    for gitrepo in scan.gitrepos + scan.foreign:
        yield from gitrepo.mistakes

    bundles = Reach(scan)
    yield from _findings(bundles, _OF_ALL)
    yield from options.check_targets(bundles)

    helm_ops = Reach(replace(scan, gitrepos=[], bundles=list(filter(_names_chart, scan.helm_ops))))
    yield from _findings(helm_ops, _OF_OPTIONS)
    yield from targets.check_shadowed(helm_ops)

    yield from _findings(Reach(_unread(scan)), _OF_ONE_BUNDLE)


def _findings(reach: Reach, topics: tuple[ModuleType, ...]) -> Iterator[Finding]:
    for folder in reach.by_folder:
        yield from folder.mistakes
    for topic in topics:
        yield from topic.check(reach)


def _names_chart(helm_op: ScannedBundle) -> bool:
    """One that does not is a patch for another."""
    return any(is_set(helm_op.folder.options, key) for key in ("helm.chart", "helm.repo"))


def _unread(scan: FleetScan) -> FleetScan:
    """The bundles that no GitRepo here reads. Which clusters get them is not known."""
    rest = scan.apart()
    read = {each.folder.config.file for each in scan.bundles if each.folder.config}

    def is_bundle(bundle: ScannedBundle) -> bool:
        """A manifest, a chart's template or another bundle's options may have the name too."""
        config = bundle.folder.config
        if not config or config.file in read or "templates" in bundle.path.split("/"):
            return False
        return not any(each.get("kind") for each in config.documents)

    return replace(rest, inventory=Inventory(), bundles=list(filter(is_bundle, rest.bundles)))


SCANNER = Scanner(scan, describe, as_text, RULES, check)
