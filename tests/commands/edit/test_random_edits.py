"""Random edits of random layered specs, judged by what each cluster gets before and after."""

import json
import random

import pytest

from gitopsmith.commands.edit.draft import Allowances, apply
from gitopsmith.commands.edit.set import set_values
from gitopsmith.problems.problem import GitopsmithError
from support import run, tree
from support.random_specs import CLUSTERS, random_spec


def leaves(data, path=()):
    if not data or not isinstance(data, dict | list):
        yield path, json.dumps(data)
        return
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield from leaves(item, (*path, key))


def shown(root):
    return dict(leaves(json.loads(run("show", "-f", root, "--format", "json").stdout)))


def try_set(root, service, path, cluster):
    """Whether it was done. If not, nothing was written."""
    key = "".join(f"[{json.dumps(step)}]" for step in path)
    files, spec = tree(root), root / "gitopsmith.yaml"
    try:
        apply(
            lambda draft: set_values(draft, service, [f"{key}=new"], [cluster], Allowances()),
            spec,
            root,
        )
    except GitopsmithError:
        assert tree(root) == files
        return False
    return True


@pytest.mark.parametrize("seed", range(4))
def test_set_changes_one_key_of_one_service_on_one_cluster_or_nothing(tmp_path, seed):
    random_spec(seed, tmp_path, services=2)
    chance, before, done = random.Random(seed), shown(tmp_path), 0
    keys = [path for path in before if path[2] == "values" and "\\" not in json.dumps(path)]
    for _, service, *path in chance.sample(keys, 5):
        cluster = chance.choice(CLUSTERS)  # it may lack the key, or the list around it
        if try_set(tmp_path, service, path, cluster):
            place, after = (cluster, service, *path), shown(tmp_path)
            others = {key: item for key, item in before.items() if key != place[: len(key)]}
            assert after == others | {place: '"new"'}
            before, done = after, done + 1
    assert done
