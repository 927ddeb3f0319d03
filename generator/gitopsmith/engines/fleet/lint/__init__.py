"""What will go wrong when Fleet deploys a repo."""

from collections.abc import Iterator

from gitopsmith.engines.fleet.lint import (
    clusters,
    manifests,
    options,
    order,
    targets,
    undeployed,
    values,
    values_from,
)
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.lint.rules import RULES
from gitopsmith.engines.fleet.scan import Scan, as_text, describe, scan
from gitopsmith.engines.scanning.rules import Finding, finding_of
from gitopsmith.engines.scanning.scanner import Scanner

__all__ = ["RULES", "SCANNER", "check"]


def check(scan: Scan) -> Iterator[Finding]:
    """A fault that several bundles or clusters share may come more than once."""
    reach = Reach(scan)
    mistakes = list(scan.mistakes)
    mistakes += (each for gitrepo in scan.gitrepos + scan.foreign for each in gitrepo.mistakes)
    mistakes += (each for folder in reach.by_folder for each in folder.mistakes)
    yield from (finding_of(mistake, RULES) for mistake in mistakes)
    for topic in (options, values, values_from, manifests, undeployed, targets, clusters, order):
        yield from topic.check(reach)


SCANNER = Scanner(scan, describe, as_text, RULES, check)
