import base64
import itertools
import json

import pytest

from gitopsmith.engines.inventory import read_inventory
from gitopsmith.kube.selector import Requirement, Selector
from gitopsmith.problems.problem import GitopsmithError


def secret(**data):
    metadata = {
        "name": "cluster-1",
        "labels": {"argocd.argoproj.io/secret-type": "cluster"},
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "a": "b"},
    }
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded}


def test_a_cluster_secret_gives_its_name_and_server_but_no_credentials():
    item = secret(name="prod", server="https://prod.example.com", config="hunter2")
    inventory = read_inventory(json.dumps({"kind": "List", "items": [item]}).encode(), "export")
    [cluster] = inventory.of("argocd")
    assert (cluster.name, cluster.server) == ("prod", "https://prod.example.com")
    assert cluster.annotations == {"a": "b"}
    assert "hunter2" not in repr(inventory)
    assert item["data"]["config"] not in repr(inventory)


def test_an_error_in_an_export_quotes_none_of_it():
    with pytest.raises(GitopsmithError, match="export:1:") as raised:
        read_inventory(b"config: hunter2: x", "export")
    assert "hunter2" not in str(raised.value)


def test_an_export_without_clusters_is_refused():
    with pytest.raises(GitopsmithError, match="kubectl get"):
        read_inventory(b"kind: List\nitems: []", "export")


@pytest.mark.parametrize(
    ("operator", "matching"),
    [("In", "a"), ("NotIn", "-b"), ("Exists", "ab"), ("DoesNotExist", "-")],
)
def test_operators_match_as_in_kubernetes(operator, matching):
    selector = Selector.of(
        {"matchExpressions": [{"key": "k", "operator": operator, "values": ["a"]}]}
    )
    cases = {"-": {}, "a": {"k": "a"}, "b": {"k": "b"}}
    assert "".join(name for name, labels in cases.items() if selector.matches(labels)) == matching


def test_a_selector_covers_another_exactly_when_it_matches_all_of_its_labels():
    sets = [frozenset(values) for values in ("a", "b", "ab")]
    single = [Requirement("k", operator, each) for operator in ("In", "NotIn") for each in sets]
    single += [Requirement("k", "Exists"), Requirement("k", "DoesNotExist")]
    selectors = [Selector(x) for size in range(3) for x in itertools.combinations(single, size)]
    labels = [{}, *({"k": value} for value in "abc")]
    for wide, narrow in itertools.product(selectors, repeat=2):
        assert wide.covers(narrow) == all(wide.matches(x) for x in labels if narrow.matches(x))
