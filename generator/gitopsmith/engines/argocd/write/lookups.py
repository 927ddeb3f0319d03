"""Bring the labels of a named entry's cluster into its rows, for the live values.

The rows are the base of a merge, which keeps each row whether or not it finds a match. So a cluster
whose Secret is missing keeps its Applications, and the patch stops them instead.
"""

from collections import Counter

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import compact
from gitopsmith.engines.argocd.behaviour import HUB_NAME, HUB_SERVER, is_server
from gitopsmith.engines.argocd.write.rows import (
    ADDRESS,
    REGISTERED,
    SERVER_OF_CLUSTER,
    SetRow,
    is_among,
    wrapped_action,
)

_INDENT_OF_TEMPLATE = 22


def merges_for(rows: list[SetRow]) -> list[Map]:
    """Merge generators for the rows: several if some share a cluster, since keys must differ."""
    batches: dict[int, list[Map]] = {}
    rows_so_far: Counter[str] = Counter()
    for row in rows:
        element = _element(row)
        address = element[ADDRESS]
        batches.setdefault(rows_so_far[address], []).append(element)
        rows_so_far[address] += 1
    return list(map(_merge, batches.values()))


def _element(row: SetRow) -> Map:
    """A row's fields, with the key to merge by, and the `name` that holds without a Secret."""
    address = row.app.install.deployment.cluster.target or ""
    name = address
    if is_server(address):
        address = address.rstrip("/")  # to Argo CD, a server is the same without a final slash
        name = HUB_NAME if address == HUB_SERVER else ""
    return row.fields | {ADDRESS: address, "name": name}


def _merge(elements: list[Map]) -> Map:
    """A merge of the elements with the Secrets of their own clusters.

    Other clusters give no row, since two that share a name or a server would stop the whole set.
    """
    addresses = [element[ADDRESS] for element in elements]
    names = [address for address in addresses if not is_server(address)]
    servers = [address for address in addresses if is_server(address)]
    lines = []
    for operand, wanted in (".name", names), (SERVER_OF_CLUSTER, servers):
        if wanted:
            lines += wrapped_action(["if", *is_among(operand, wanted)], _INDENT_OF_TEMPLATE)
            lines += [f"- {ADDRESS}: {{{{ toJson {operand} }}}}", "{{- end }}"]
    clusters = {"clusters": {"selector": compact(REGISTERED)}}
    addressed = {"list": {"elementsYaml": "\n".join([*lines, ""])}}
    generators = [
        {"list": {"elements": list(map(compact, elements))}},
        {"matrix": {"generators": [clusters, addressed]}},
    ]
    return {"merge": {"mergeKeys": compact([ADDRESS]), "generators": generators}}
