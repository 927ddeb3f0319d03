"""Where a push does more to clusters than the differences between two specs show."""

from collections.abc import Container

from gitopsmith.engines.tree import Tree
from gitopsmith.errors import Problems, some
from gitopsmith.views.history import Side

Listed = Container[tuple[str | None, str | None]]  # the service and entry of each difference


def warn_of_more(old: Side, new: Side, listed: Listed, warnings: Problems) -> None:
    if old.is_stale:
        message = f"that commit's {old.estate.spec.project.path}/ is not what its spec generates"
        warnings.warn(message, help="generate may change more than is shown here: see git diff")
    for service, entries in _bystanders(old.tree, new.tree, listed).items():
        message = f"{service} stays the same on {some(entries)}, and yet is upgraded there"
        help = "a bundle's charts reach all its clusters, so Helm runs on each, with its hooks"
        warnings.warn(message, help=help)


def _bystanders(old: Tree, new: Tree, listed: Listed) -> dict[str, dict[str, None]]:
    changed = {name for name, files in new.shipped.items() if old.shipped.get(name, files) != files}
    found: dict[str, dict[str, None]] = {}
    for each in new.installed:
        if each.name in changed and (each.service, each.entry) not in listed:
            found.setdefault(each.service, {})[each.entry] = None
    return found
