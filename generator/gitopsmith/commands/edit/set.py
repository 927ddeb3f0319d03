"""`set`: give some of a service's settings new values."""

from collections.abc import Sequence
from dataclasses import replace

from gitopsmith.commands.edit.allowances import NO_ALLOWANCES, Allowances
from gitopsmith.commands.edit.assignments import parse_all, setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.keys import whole
from gitopsmith.commands.edit.meant import try_out_values
from gitopsmith.commands.edit.outranked import refuse_outranked
from gitopsmith.commands.edit.pinning import as_committed
from gitopsmith.commands.edit.placement import patches_for
from gitopsmith.commands.edit.proof import prove
from gitopsmith.commands.edit.unread import refuse_unread_value
from gitopsmith.commands.edit.value_edit import ValueEdit, deployed, layers_named, service_named
from gitopsmith.resolve.estate import Estate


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
    after = try_out_values(draft, patches_for(draft, edits), allow.comments)
    prove(draft, edits, after, allow_partial=allow.partial)
    if not allow.unused:
        for edit in edits:
            refuse_unread_value(after, name, edit.clusters, edit.path)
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
