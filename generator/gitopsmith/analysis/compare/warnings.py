"""Where a push does more to clusters than the differences between two specs show."""

from collections.abc import Container, Iterable

from gitopsmith.analysis.compare.sides import Side
from gitopsmith.engines.tree import Installed
from gitopsmith.problems.problem import Problems, some

Listed = Container[tuple[str | None, str | None]]  # the service and entry of each difference


def warn_of_more(old: Side, new: Side, listed: Listed, warnings: Problems) -> None:
    if old.is_stale:
        message = f"that commit's {old.estate.spec.project.path}/ is not what its spec generates"
        warnings.warn(message, help="generate may change more than is shown here: see git diff")
    before, after = old.tree.shipped, new.tree.shipped
    changed = {name for name, files in after.items() if before.get(name, files) != files}
    if not changed:
        return
    unlisted = [x for x in new.tree.installed if (x.service, x.entry) not in listed]
    help = "a bundle's charts reach all its clusters, so Helm runs on each, with its hooks"
    _warn_of_bystanders((x for x in unlisted if x.name in changed), help, warnings)
    # `NAME ENTRY` stands for the key that one entry reads from its ConfigMap of values.
    help = "a value moves into or out of the ConfigMap, so Helm runs, with its hooks"
    _warn_of_bystanders((x for x in unlisted if f"{x.name} {x.entry}" in changed), help, warnings)


def _warn_of_bystanders(upgraded: Iterable[Installed], help: str, warnings: Problems) -> None:
    entries: dict[str, dict[str, None]] = {}
    for release in upgraded:
        entries.setdefault(release.service, {})[release.entry] = None
    for service, names in entries.items():
        message = f"{service} stays the same on {some(names)}, and yet is upgraded there"
        warnings.warn(message, help=help)
