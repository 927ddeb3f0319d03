"""Refuse a new value that arrives and yet has no effect: nothing reads it, or it is outranked.

Such an edit would succeed and deploy nothing new.
"""

import re
from collections.abc import Collection, Sequence

from gitopsmith.analysis.trace.users import usage
from gitopsmith.analysis.versions.running import engine_parameters, versions
from gitopsmith.commands.edit.allowances import ALLOW_PARTIAL
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import descend
from gitopsmith.commands.edit.value_edit import ValueEdit, plain, settings_tree, value_at
from gitopsmith.kube.image import digest_key, image_under, is_image_version
from gitopsmith.problems.problem import Problems, error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath, may_overlap

_ALLOW_UNUSED = "--allow-unused writes it all the same"
_CHART_INPUTS = ("values", "valuesFiles", "valuesFrom")


def refuse_unread_value(edit: ValueEdit, after: Estate) -> None:
    """Raise unless a chart or a reference reads a service's value on one of the edit's clusters."""
    path = edit.path
    deployments = edit.deployments(after)
    if path[0] not in _CHART_INPUTS or not deployments:
        return
    for deployment in deployments:
        if deployment.settings.chart or _is_referred_to(deployment, path, after):
            return

    settings = deployments[0].settings
    if settings.has_own_source:
        place = settings.value.at(settings.engine).place
        reason = f"what it deploys is written out under `{settings.engine}`"
        help = "make the change there, or in the files that it names"
    else:
        place = after.spec.definitions[edit.service.name].place
        reason = "it has no chart"
        help = "make the change in its manifests or its kustomization"
    message = f"nothing reads {path} of {edit.service.name}: {reason}"
    raise error(message, place, f"{help}; {_ALLOW_UNUSED}")


def refuse_unread_shared(path: KeyPath, clusters: Sequence[str], after: Estate) -> None:
    """Raise unless a service on one of the clusters, or a rule, reads the shared value."""
    referenced = [key for key in after.layers.compiler.referenced if key[0] == "shared"]
    is_referenced = any(may_overlap(path, key) for key in referenced)
    has_services = any(after.clusters[cluster] for cluster in clusters)
    if is_referenced and (not has_services or usage(after, path, list(clusters)).users):
        return
    for rule in after.spec.rules.values():
        if {"shared", path[1]} <= set(re.findall(r"[\w-]+", rule.assertion.text)):
            return

    help = "a service gets it only through a reference"
    if not is_referenced and (match := nearest(str(path), map(str, referenced), 0.8)):
        help = f"did you mean {match}?"
    where = f" on {some(clusters)}" if is_referenced else ""
    raise error(f"nothing{where} reads {path}", help=f"{help}\n        {_ALLOW_UNUSED}")


def _is_referred_to(deployment: Deployment, path: KeyPath, estate: Estate) -> bool:
    """Whether a reference names the deployment's value."""
    if path[0] == "valuesFrom":
        return False
    in_values = path[1:] if path[0] == "values" else ()
    wanted = "services", deployment.service.name, "values", *in_values
    return any(may_overlap(key, wanted) for key in estate.layers.compiler.referenced)


def refuse_outranked(draft: Draft, given: Collection[KeyPath]) -> None:
    """Raise if a parameter or a digest outranks a changed value. The user has set the `given`."""
    problems = Problems()
    for effect in draft.effects:
        for _, _, old, new in effect.pairs:
            if not (old and new and (changed := descend(settings_tree(new), effect.key))):
                continue
            old_tree = settings_tree(old)
            for path, value in changed.leaves(effect.key):
                previous = descend(old_tree, path)
                if previous and previous.same(value):
                    continue
                _check_parameter(new, path, problems)
                _check_digest_key(old, new, path, given, problems)
                if not any(path[: len(key)] == key for key in given):
                    _check_digest_in_image(new, path, previous, value, problems)
    problems.raise_errors()


def _check_parameter(deployment: Deployment, path: KeyPath, problems: Problems) -> None:
    """Report a parameter in the engine's own options that gives the key another value."""
    if path[0] != "values":
        return
    parameter = engine_parameters(deployment.settings).get(".".join(path[1:]))
    value = value_at(deployment, path)
    if parameter and value and (parameter.text or parameter.data) != (value.text or value.data):
        help = f"take this parameter out, or change it too; {ALLOW_PARTIAL}"
        problems.error(f"this outranks the new {path}", parameter.place, help, **deployment.on)


def _check_digest_key(
    old: Deployment, new: Deployment, path: KeyPath, given: Collection[KeyPath], problems: Problems
) -> None:
    """Report a new tag that has the old digest beside it: the old image would go on running."""
    if path[0] != "values" or len(path) < 2 or path[-1].lower().endswith("digest"):
        return
    if not is_image_version(path, [value_at(new, path[:-1])]):
        return
    digest_path = KeyPath((*path[:-1], digest_key(path[-1])))
    digest = value_at(new, digest_path)
    if digest_path in given or plain(digest) != plain(value_at(old, digest_path)):
        return
    if digest and digest.data:
        message = f"this digest outranks the new {path}"
        place = digest.place
    elif digest is None and str(digest_path) in _keys_with_versions(new):
        message = f"the digest in this chart's values.yaml outranks the new {path}"
        place = new.settings.value.at("chart").place
    else:
        return
    help = f"set {digest_path} too, to the new image's digest or to nothing; {ALLOW_PARTIAL}"
    problems.error(message, place, help, **new.on)


def _keys_with_versions(deployment: Deployment) -> set[str]:
    return {slot.label for slot in versions(deployment) if slot.version}


def _check_digest_in_image(
    deployment: Deployment, path: KeyPath, previous: Value | None, value: Value, problems: Problems
) -> None:
    """Report an image like `api:<< shared.tag >>@sha256:…` whose tag moves without its digest."""
    old_image = image_under(path, plain(previous))
    new_image = image_under(path, value.data)
    if not (old_image and new_image and new_image.digest and value.sources):
        return
    if old_image.digest == new_image.digest and old_image.tag != new_image.tag:
        help = f"change the digest too; {ALLOW_PARTIAL}"
        message = "this image's digest outranks its new tag"
        problems.error(message, value.place, help, **deployment.on)
