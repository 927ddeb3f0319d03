"""Refuse a rename after which a path with the name in it leads to other files.

That may change no value today. But the next edit to the old file would reach no cluster.
"""

import re
from contextlib import suppress

from gitopsmith.problems.problem import GitopsmithError, Problems, some
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.files import FileList
from gitopsmith.resolve.filters import InvalidReference
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import Undefined
from gitopsmith.system.source import Source


def check_named_files(before: Estate, after: Estate, old: str, new: str) -> list[str]:
    """Raise unless each file that a service stops reading has a copy that it reads instead.

    Returns the files that no service reads any more. Services that are switched off count too.
    """
    source, problems = before.spec.source, Problems()
    old_scopes, new_scopes = _scopes(before), _scopes(after)
    dropped_anywhere: set[str] = set()
    read_anywhere: set[str] = set()
    for key, scope in new_scopes.items():
        if key not in old_scopes:
            continue
        old_files, new_files = _files(before, old_scopes[key]), _files(after, scope)
        dropped = [path for path in old_files if path not in new_files]
        gained = [path for path in new_files if path not in old_files]
        dropped_anywhere.update(dropped)
        read_anywhere.update(new_files)
        if _contents(source, dropped) == _contents(source, gained):
            continue
        if dropped:
            message = f"{some(dropped)} would no longer be read, since the path has the name in it"
            old_name = re.compile(rf"(?<![a-z0-9]){re.escape(old)}(?![a-z0-9])")
            copies = some(old_name.sub(new, path) for path in dropped)
            help = f"first make a copy as {copies}, or write the old name out in the path"
        else:
            message = f"{some(gained)} would be read too, since the path has the name in it"
            help = "move it away first, or choose another name"
        service = old_scopes[key].service
        cluster = old_scopes[key].parent.cluster.name
        problems.error(message, service.place, help, service=service.name, cluster=cluster)
    problems.raise_errors()
    return sorted(dropped_anywhere - read_anywhere)


def _scopes(estate: Estate) -> dict[tuple[str, str], ServiceScope]:
    """By the names that the cluster and the service are installed as, which no rename changes."""
    scopes = {}
    for cluster in estate.spec.clusters.values():
        cluster_scope = estate.scope(cluster.name)
        for service in estate.spec.services.values():
            if scope := cluster_scope.service(service.name):
                scopes[cluster.installed_as, service.installed_as] = scope
    return scopes


def _files(estate: Estate, scope: ServiceScope) -> list[str]:
    """The values files and manifests that a service lists, in their order."""
    plan, files = scope.plan, estate.layers.files
    paths: list[str] = []
    for piece in (*plan.values, *plan.manifests, *plan.manifests_before):
        if not isinstance(piece, FileList):
            continue
        with suppress(GitopsmithError, InvalidReference, Undefined):  # it is switched off
            if piece.key == "valuesFiles":
                paths += [term.open(scope).node.file.name for term in files.values(piece, scope)]
            else:
                objects = files.objects(piece.key, piece.term.evaluate(scope))
                paths += [slot.rpartition("#")[0] for slot, _ in objects if slot]
    return list(dict.fromkeys(paths))


def _contents(source: Source, paths: list[str]) -> list[bytes]:
    return [source.read(path) for path in paths]
