"""The wanted values come from the model in support/random_specs.py, not from the resolver."""

import json
import shutil

import pytest

from gitopsmith.spec.references import parse_path
from support.preview import commit, data
from support.random_specs import random_spec


def flat(tree, path):
    if tree and isinstance(tree, dict | list):
        entries = tree.items() if isinstance(tree, dict) else enumerate(tree)
        return {k: v for key, item in entries for k, v in flat(item, (*path, str(key))).items()}
    return {path: json.dumps(tree)}


def filled(leaves):
    return {path: leaf for path, leaf in leaves.items() if leaf != "{}"}


@pytest.mark.parametrize("seed", range(6))
def test_the_fields_of_a_diff_turn_the_old_values_into_the_new(tmp_path, seed):
    old = random_spec(seed, tmp_path, name="p")
    shutil.rmtree(commit(tmp_path) / "echo")
    new = random_spec(seed + 100, tmp_path, name="p")
    changed = [each for each in data(tmp_path, "diff") if each["change"] == "changed"]
    assert len(changed) > 3
    for each in filter(lambda each: each["cluster"], changed):
        before, after = (side[each["cluster"]][each["service"]]["values"] for side in (old, new))
        leaves = flat(before, ("values",))
        for field in each["fields"]:
            if (key := parse_path(field["key"]))[0] == "values":
                leaves = {path: leaf for path, leaf in leaves.items() if path[: len(key)] != key}
                if field["new"] is not None or field.get("null") == "new":
                    leaves |= flat(field["new"], key)
        assert filled(leaves) == filled(flat(after, ("values",)))


@pytest.mark.parametrize("seed", range(6))
def test_explain_gives_every_value_and_names_every_reference(tmp_path, seed):
    for service, wanted in random_spec(seed, tmp_path)["c1"].items():
        leaves = {}
        for key, found in data(tmp_path, "explain", service, "--cluster", "c1").items():
            if parse_path(key)[0] == "values":
                leaves[parse_path(key)] = json.dumps(found["value"])
                assert all(each["key"].startswith("shared.") for each in found["origins"][1:])
                assert found["origins"][0] not in found["overridden"]
        assert leaves == flat(wanted["values"], ("values",))
