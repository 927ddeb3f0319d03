"""`set`: give some of a service's settings new values."""

from collections.abc import Sequence

from gitopsmith.edit.assignments import parse_all, setting_shape
from gitopsmith.edit.draft import Draft
from gitopsmith.edit.images import is_image_version
from gitopsmith.edit.keys import value_at, whole
from gitopsmith.edit.placement import place
from gitopsmith.edit.proof import prove
from gitopsmith.edit.value_edit import ValueEdit, deployed, members, service_named
from gitopsmith.errors import Problems, error
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import layer_name


def set_values(draft: Draft, name: str, arguments: Sequence[str], on: Sequence[str]) -> None:
    estate = draft.before
    service, assignments = service_named(estate.spec, name), parse_all(arguments)
    if "" in on:
        raise error("--on is empty", help="name a group or a cluster, or leave it out")
    everywhere, edits = list(map(whole, deployed(estate, service, list(estate.clusters)))), []
    for layer in dict.fromkeys(map(layer_name, on or [""])):
        clusters = members(estate.spec, layer)
        here = list(map(whole, deployed(estate, service, clusters)))
        for assignment in assignments:
            data = assignment.data(here, everywhere, setting_shape(assignment.path))
            edits.append(ValueEdit(service, layer, clusters, assignment.path, data))
    after = place(draft, edits)
    prove(draft, edits, after)
    for edit in edits:
        _warn_of_digest(edit, edits, after, draft.warnings)


def _warn_of_digest(
    edit: ValueEdit, edits: list[ValueEdit], after: Estate, warnings: Problems
) -> None:
    """With a new tag and the old digest, the old image goes on running."""
    *parent, key = edit.path
    digest_path = (*parent, key.replace("tag", "digest").replace("Tag", "Digest"))
    if any(each.path == digest_path for each in edits):
        return
    for deployment in edit.reached(after):
        digest = value_at(deployment, digest_path)
        if digest and digest.data and is_image_version(edit.path, [value_at(deployment, parent)]):
            message, help = "this digest outranks the new tag", "set it too, or make it empty"
            warnings.warn(message, digest.place, help, **deployment.on)
