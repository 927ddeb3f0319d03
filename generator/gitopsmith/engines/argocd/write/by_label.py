"""Give each cluster of a selector entry the rows of its own variant.

An entry has one cluster generator, however many variants it has. So each cluster's labels are read
once in a pass. With a generator for each variant, a cluster that is relabelled between two of them
would have no row, and Argo CD would uninstall the service.
"""

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import Verbatim, compact, double_quoted
from gitopsmith.engines.argocd.write.rows import (
    APPLICATION,
    TAKEN,
    SetRow,
    field_variable,
    selector_test,
    wrapped_action,
    yaml_lines,
)
from gitopsmith.engines.gotext import go_string
from gitopsmith.kube.selector import Requirement, Selector
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.variants import selectors_of

_VARIANT = "variant"
_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}
_INDENT_OF_TEMPLATES = 16


def plain_selector(rows: list[SetRow]) -> Map | None:
    """The label selector for just the clusters of the rows' one variant, if there is one."""
    deployment, *others = dict.fromkeys(row.app.install.deployment for row in rows)
    if others:
        return None
    asked = deployment.cluster.labels_asked
    for excluded in selectors_of(deployment.cluster, deployment.outside):
        if not excluded.overlaps(asked):
            continue
        undecided = [term for term in excluded.requirements if not Selector((term,)).covers(asked)]
        if len(undecided) != 1:
            return None  # a selector cannot say "fails this or fails that"
        key, operator, values = undecided[0]
        asked = Selector((*asked.requirements, Requirement(key, _OPPOSITE[operator], values)))
    return asked.as_data()


def variant_matrix(selector: Map, taken: str, rows: list[SetRow]) -> Map:
    """A matrix that names each cluster's variant, and then lists the rows of that variant alone.

    The rows are one text, since a matrix runs each text of a list again for every cluster.
    `taken` is the template that says whether a cluster belongs to another entry, if one can.
    """
    values = {_VARIANT: _variant_template(rows[0].app.install.deployment)}
    lines = []
    by_variant = grouped(zip((row.cluster for row in rows), _list_items(rows), strict=True))
    for variant, items in by_variant.items():
        condition = f"{{{{- if eq .values.{_VARIANT} {go_string(variant)} }}}}"
        lines += [condition, *items, "{{- end }}"]
    if taken:
        values[TAKEN] = taken
        lines = [f'{{{{- if eq .values.{TAKEN} "false" }}}}', *lines, "{{- end }}"]
    clusters = {"selector": selector, "values": values}
    listed = {"elementsYaml": "\n".join([*lines, ""])}
    return {"matrix": {"generators": [{"clusters": clusters}, {"list": listed}]}}


def _variant_template(deployment: Deployment) -> str:
    """A template for the name of a cluster's variant, among those of a deployment's service."""
    entry = deployment.cluster.entry
    lines = [field_variable("labels"), f"{{{{- {go_string(entry.name)} }}}}"]
    for group, selector in zip(deployment.axes, selectors_of(entry, deployment.axes), strict=True):
        lines += wrapped_action(["if", *selector_test(selector.as_data())], _INDENT_OF_TEMPLATES)
        lines[-1] += f"+{group}{{{{ end }}}}"
    return "\n".join(lines)


def _list_items(rows: list[SetRow]) -> list[str]:
    """Each row as the text of an item in a YAML list."""
    items = []
    for line in yaml_lines(list(map(_element, rows)), _INDENT_OF_TEMPLATES // 2):
        if line.startswith("-"):
            items.append(line)
        else:
            items[-1] += f"\n{line}"
    return items


def _element(row: SetRow) -> object:
    """A row's fields. Of all their texts, only the Application's name is meant to be run."""
    if APPLICATION not in row.fields:
        return compact(row.fields)
    return compact(row.fields | {APPLICATION: Verbatim(double_quoted(row.app.name))})
