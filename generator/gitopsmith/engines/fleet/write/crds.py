"""Helm looks up every kind in a release before it installs any of it, a CRD included."""

from itertools import combinations_with_replacement

from gitopsmith.base import meter
from gitopsmith.engines.contents import PartContents
from gitopsmith.engines.parts import kinds_of
from gitopsmith.kube.object import CRD, with_their_crds
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Deployment, Estate


def check_crds(estate: Estate, contents: PartContents, problems: Problems) -> None:
    for deployment in estate.deployments:
        if contents.may_hold(deployment, CRD):
            _check(deployment, contents, problems)


def _check(deployment: Deployment, contents: PartContents, problems: Problems) -> None:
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
            problems.error(message, each.place, _way_out(part, crd_part), **deployment.on)


def _way_out(part: str, crd_part: str) -> str:
    moves = []
    if part == "manifestsBefore":
        moves.append("this object to `manifests`")
    if part != "manifestsBefore" or crd_part == "manifests":
        moves.append("the CRD to `manifestsBefore`")
    return f"move {' and '.join(moves)}; set sync.takeOwnership if that is installed already"
