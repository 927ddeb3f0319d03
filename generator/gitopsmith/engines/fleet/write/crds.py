"""Helm looks up every kind in a release before it installs any of it, a CRD included."""

from __future__ import annotations

from itertools import combinations_with_replacement

from gitopsmith import meter
from gitopsmith.engines.fleet.objects import CRD, with_their_crds
from gitopsmith.engines.fleet.write.contents import Contents
from gitopsmith.engines.parts import kinds_of
from gitopsmith.errors import Problems
from gitopsmith.resolve.estate import Deployment, Estate

_CRD_EARLIER = "move the CRD to `manifestsBefore`"
_OBJECT_LATER = "keep the CRD in `manifestsBefore`, and move this object to `manifests`"


def check_crds(estate: Estate, contents: Contents, problems: Problems) -> None:
    for deployments in estate.clusters.values():
        for deployment in deployments.values():
            if contents.may_hold(deployment, CRD):
                _check(deployment, contents, problems)


def _check(deployment: Deployment, contents: Contents, problems: Problems) -> None:
    parts = {part: contents.of(deployment, part) for part in kinds_of(deployment)}
    meter.charge(sum(map(len, parts.values())), deployment.service)
    for part, crd_part in combinations_with_replacement(parts, 2):
        if (part, crd_part) == ("secrets", "manifestsBefore"):
            continue  # the CRD does not wait for the secrets, so a retry succeeds
        for each, crd in with_their_crds(parts[part], parts[crd_part]):
            when = "in the same release" if part == crd_part else "in a release that waits for it"
            message = (
                f"Fleet would never install this {each.kind}: "
                f"its CRD ({crd.place.file.name}:{crd.place.line}) is {when}"
            )
            help = _OBJECT_LATER if part == "manifestsBefore" else _CRD_EARLIER
            problems.error(message, each.place, help, **deployment.on)
