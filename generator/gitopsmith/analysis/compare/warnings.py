"""Where a push does more to clusters than the differences between two specs show."""

from collections.abc import Container, Iterable, Mapping
from typing import TypeVar

from gitopsmith.analysis.compare.sides import Side
from gitopsmith.engines.installed import InstalledRelease, releases_in
from gitopsmith.problems.problem import Problems, some

Key = TypeVar("Key")
Listed = Container[tuple[str | None, str | None]]  # the service and entry of each difference


def warn_of_more(old: Side, new: Side, listed: Listed, warnings: Problems) -> None:
    if old.is_stale:
        message = f"that commit's {old.estate.spec.project.path}/ is not what its spec generates"
        warnings.warn(message, help="generate may change more than is shown here: see git diff")
    releases = releases_in(new.tree.installed)
    unlisted = [release for release in releases if (release.service, release.entry) not in listed]

    payloads = _changed(old.tree.payloads, new.tree.payloads)
    help = "a bundle's charts reach all its clusters, so Helm runs on each, with its hooks"
    _warn_of_bystanders(
        (release for release in unlisted if release.name in payloads), help, warnings
    )

    keys = _changed(old.tree.values_keys, new.tree.values_keys)
    help = "a value moves into or out of the ConfigMap, so Helm runs, with its hooks"
    upgraded = (release for release in unlisted if (release.name, release.entry) in keys)
    _warn_of_bystanders(upgraded, help, warnings)


def _changed(before: Mapping[Key, object], after: Mapping[Key, object]) -> set[Key]:
    return {key for key in before.keys() & after.keys() if before[key] != after[key]}


def _warn_of_bystanders(
    upgraded: Iterable[InstalledRelease], help: str, warnings: Problems
) -> None:
    entries: dict[str, dict[str, None]] = {}
    for release in upgraded:
        entries.setdefault(release.service, {})[release.entry] = None
    for service, names in entries.items():
        message = f"{service} stays the same on {some(names)}, and yet is upgraded there"
        warnings.warn(message, help=help)
