"""`stages`: the order in which a release reaches the clusters."""

from gitopsmith.base.yaml.nodes import list_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.model import Cluster, layer_name
from gitopsmith.spec.services import ServiceReader
from gitopsmith.spec.shape import WHERE_TAGS_WORK


def read_stages(
    listed: Node | None, clusters: dict[str, Cluster], reader: ServiceReader, problems: Problems
) -> dict[str, list[str]]:
    """A cluster belongs to the first stage that holds it. A stage without any is left out."""
    for _, each in walk(listed):
        if each.tag:
            problems.error(f"{each.tag} cannot stand here", each.place, WHERE_TAGS_WORK)
    stages: dict[str, list[str]] = {}
    free = dict(clusters)
    for node in list_at(listed):
        if not node.text or not reader.is_layer(node):
            continue
        name = layer_name(node.text)
        if name in stages:
            problems.error(f"the stage {node.text} is listed twice", node.place, "keep one")
            continue
        stages[name] = [each.name for each in free.values() if each.is_in(name)]
        for cluster in stages[name]:
            del free[cluster]
    return {name: members for name, members in stages.items() if members}
