"""Most changes touch a few services, and then the other side need be resolved for those alone."""

from gitopsmith.base.yaml.read import Node
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec


def may_differ(old: Spec, new: Estate) -> set[str] | None:
    """The definitions that may resolve otherwise, if all other files are the same. None for all."""
    before, after = old.definitions, new.spec.definitions
    if before.keys() != after.keys() or _frame(old) != _frame(new.spec):
        return None
    changed = {name for name in after if _typed(before[name].node) != _typed(after[name].node)}
    if any(after[name].for_each or before[name].for_each for name in changed):
        return None  # instances may have come or gone
    if new.layers.compiler.references_to(changed):
        return None
    # A service's neighbours list its namespace labels too, and others may wait for it if it is on.
    for settings, service in {(each.settings, each.service) for each in new.deployments}:
        if settings.namespace_labels or any(each.optional for each in settings.dependencies):
            changed.add(service.definition)
    return changed


def _frame(spec: Spec) -> object:
    """All that reaches every service."""
    top = [spec.node.get(key) for key in ("project", "shared", "defaults")]
    entries = [*spec.scopes, *spec.templates.values()]
    return [each and _typed(each) for each in top], [(x.name, _typed(x.node)) for x in entries]


def _typed(node: Node) -> object:
    """Equal for nodes that mean the same. `file.dir` depends on the file that one stands in."""
    if isinstance(node.data, dict):
        return node.tag, [(_typed(node.keys[key]), _typed(item)) for key, item in node.data.items()]
    if isinstance(node.data, list):
        return node.tag, tuple(map(_typed, node.data))
    return node.tag, node.text, node.bare, node.file.name
