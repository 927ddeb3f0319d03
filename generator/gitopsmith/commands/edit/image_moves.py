"""Which images of a deployment's manifests and kustomization must move, and to which version."""

from gitopsmith.analysis.versions.object_images import UNKNOWN, Use, uses_of
from gitopsmith.base.place import Place
from gitopsmith.commands.edit.versions import Models, disagreement
from gitopsmith.problems.problem import some
from gitopsmith.resolve.estate import Deployment

Moves = dict[Deployment, dict[Use, Use]]  # for each use that must move, the model's
BY_HAND = "make the change by hand"


def image_moves(followed: list[Deployment], copy: Deployment, models: Models) -> dict[Use, Use]:
    model, *others = followed
    moves = _moves(model, copy, models)
    for other in others:
        theirs = _moves(other, copy, models)
        for use in moves | theirs:
            if moves.get(use, use).version != theirs.get(use, use).version:
                raise disagreement(model, other, copy, f"the image {use.name}")
    return moves


def _moves(model: Deployment, copy: Deployment, models: Models) -> dict[Use, Use]:
    """An image that only one side runs belongs to that environment."""
    ours, theirs, origin = _by_name(model), _by_name(copy), models.name_of(model)
    only_ours = [name for name in ours if name not in theirs]
    moves = {}
    for name, uses in theirs.items():
        for use in uses:
            found = _counterparts(use, uses, ours.get(name, []))
            if name not in ours and only_ours:
                reason = f"{origin} runs {some(only_ours)} instead"
            elif name in ours and UNKNOWN in (use.version, *found):
                reason = "a kustomization's `replacements` may set it"
            elif name not in ours or use.version in found:
                continue
            elif len(found) != 1:
                reason = "it runs in several versions, and nothing says which follows which"
            elif "" in found:
                reason = f"{origin} gives it no tag"
            else:
                moves[use] = found.popitem()[1]
                continue
            models.leave(f"the image {name}", copy, place_of(use, copy), reason, BY_HAND)
    return moves


def _by_name(deployment: Deployment) -> dict[str, list[Use]]:
    found: dict[str, list[Use]] = {}
    for use in uses_of(deployment):
        found.setdefault(use.name, []).append(use)
    return found


def _counterparts(use: Use, own: list[Use], of_model: list[Use]) -> dict[str, Use]:
    """The model's uses that this one may follow, by their versions."""
    same_spot = [each for each in of_model if each.spot == use.spot and use.home == "manifest"]
    found = {each.version: each for each in same_spot or of_model}
    is_clear = same_spot or use.version in found or len({each.version for each in own}) == 1
    return found if is_clear else {}


def place_of(use: Use, deployment: Deployment) -> Place:
    return (use.value or deployment.settings.value.at("kustomize")).place
