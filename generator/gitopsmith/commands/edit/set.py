"""`set`: give new values to some of a service's settings, or to shared keys."""

from collections.abc import Sequence
from dataclasses import replace

from gitopsmith.commands.edit.allowances import NO_ALLOWANCES, Allowances
from gitopsmith.commands.edit.assignments import parse_all, setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.meant import try_out_values
from gitopsmith.commands.edit.no_effect import (
    refuse_outranked,
    refuse_unread_shared,
    refuse_unread_value,
)
from gitopsmith.commands.edit.patch import Patch
from gitopsmith.commands.edit.placement import patches_for
from gitopsmith.commands.edit.proof import Edit, prove
from gitopsmith.commands.edit.shared import (
    SharedEdit,
    below_shared,
    bodies_up_to,
    refuse_other_list,
    shared_layers_named,
    shared_patches,
)
from gitopsmith.commands.edit.value_edit import (
    ValueEdit,
    deployed,
    layers_named,
    service_named,
    whole,
)
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.pins import as_committed


def set_values(
    draft: Draft,
    name: str,
    arguments: Sequence[str],
    on: Sequence[str],
    allow: Allowances = NO_ALLOWANCES,
) -> None:
    estate = draft.before
    service, assignments = service_named(estate.spec, name), parse_all(arguments, allow.literal)
    everywhere, edits = list(map(whole, deployed(estate, service, list(estate.clusters)))), []
    for layer in layers_named(on):
        clusters = estate.spec.members(layer)
        here = list(map(whole, deployed(estate, service, clusters)))
        for assignment in assignments:
            data = assignment.data(here, everywhere, setting_shape(assignment.path))
            edit = ValueEdit(service, layer, clusters, assignment.path, data)
            edits.append(_with_lasting_pin(edit, estate))
    _write_and_prove(draft, edits, patches_for(draft, edits), allow)


def set_shared(
    draft: Draft, arguments: Sequence[str], on: Sequence[str], allow: Allowances
) -> None:
    spec, edits = draft.before.spec, []
    everywhere = [spec.node, *(scope.node for scope in spec.scopes)]
    for layer in shared_layers_named(spec, on):
        bodies = bodies_up_to(spec, layer)
        for assignment in parse_all(arguments, allow.literal):
            refuse_other_list(bodies, below_shared(assignment.path))
            data = assignment.data(bodies[-1:], everywhere)
            edits.append(SharedEdit(layer, assignment.path, data))
    _write_and_prove(draft, edits, shared_patches(draft.before, edits), allow)


def _write_and_prove(
    draft: Draft, edits: Sequence[Edit], patches: dict[str, Patch], allow: Allowances
) -> None:
    """Put the patches into the draft. Raise unless each value arrives, is read and takes effect."""
    after = try_out_values(draft, patches, allow.comments)
    prove(draft, edits, after, allow_partial=allow.partial)
    if not allow.unused:
        for edit in edits:
            if isinstance(edit, SharedEdit):
                refuse_unread_shared(edit.path, after.spec.members(edit.layer), after)
            else:
                refuse_unread_value(after, edit.service.name, edit.clusters, edit.path)
    if not allow.partial:
        refuse_outranked(draft, after, [edit.path for edit in edits])


def _with_lasting_pin(edit: ValueEdit, estate: Estate) -> ValueEdit:
    """For a chart of this repo, `chart.ref=HEAD` stands for what is committed now."""
    charts = {each.settings.local_chart: each for each in edit.deployments(estate)}
    paths = {each and each.path for each in charts}
    if (edit.path, edit.data) != (("chart", "ref"), "HEAD") or len(paths) != 1:
        return edit
    chart, deployment = charts.popitem()
    if chart is None:
        return edit
    place = deployment.settings.value.at("chart").place
    return replace(edit, data=as_committed(estate.spec, chart.path, "HEAD", place).ref)
