"""Groups by label on Fleet, judged by what the Fleet model deploys."""

import os

import pytest

from support import run
from support.deployed import assert_deploys, on_fleet, shown
from support.labelled import labelled_estate
from support.tools import fleet_cluster

SEEDS = range(int(os.environ.get("LABEL_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_cluster_gets_what_a_twin_with_named_clusters_gives_it(seed, tmp_path):
    estate = labelled_estate(seed, clusters=6)
    mode = ["configmap", "inline"][seed % 2]
    repo = estate.write(tmp_path / "labelled", fleet={"values": mode})
    run("generate", "-f", repo)
    clusters = [fleet_cluster(name, labels) for name, labels in estate.clusters.items()]
    assert_deploys(on_fleet(repo, clusters), shown(estate.write(tmp_path / "twin", is_twin=True)))
