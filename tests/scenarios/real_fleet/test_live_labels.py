"""On real Fleet, a cluster that lacks a live label fails alone, and keeps what it runs."""

import json

import pytest

from support import edit, run
from support.fleet_lab import FleetLab, project
from support.live_labels import BODY, DEFAULT, lay_out_sources, stores_and_tags

OBJECTS = ["configmap/till-echo", "configmap/identity", "externalsecret/till-secrets"]


def running(lab, cluster):
    """What the service's objects hold, and their uids."""
    objects = json.loads(lab.kubectl(cluster, "get", "-n", "till", *OBJECTS, "-o", "json"))["items"]
    return stores_and_tags(*objects), [body["metadata"]["uid"] for body in objects]


def label(lab, cluster, change):
    lab.kubectl("local", "-n", "fleet-default", "label", "clusters", cluster, change)


@pytest.mark.parametrize("mode", ["configmap", "inline"])
def test_a_cluster_without_the_label_fails_alone_keeps_its_objects_and_heals(tmp_path, mode):
    spec = project(lay_out_sources(tmp_path), BODY)
    edit(spec, "fleet: {", f"fleet: {{values: {mode}, ")
    run("generate", "-f", spec)
    with FleetLab(tmp_path, ["north:kind=shop,store=007", "south:kind=shop"]) as lab:
        (_, north), (_, south) = running(lab, "north"), running(lab, "south")

        edit(spec, DEFAULT, "")
        edit(spec, "tag: v1", "tag: v2")
        run("generate", "-f", spec)
        errors = lab.push(40, errors=True)["errors"]
        assert "cluster-lacks-label-store" in "\n".join(errors)
        assert running(lab, "north") == ({("007", "v2")}, north)
        assert running(lab, "south") == ({("unknown", "v1")}, south)

        label(lab, "south", "store=008")
        lab.settle()
        assert running(lab, "south") == ({("008", "v2")}, south)

        label(lab, "north", "store-")
        edit(spec, "tag: v2", "tag: v3")
        run("generate", "-f", spec)
        errors = lab.push(40, errors=True)["errors"]
        assert "cluster-lacks-label-store" in "\n".join(errors)
        assert running(lab, "north") == ({("007", "v2")}, north)
        assert running(lab, "south") == ({("008", "v3")}, south)

        label(lab, "north", "store=009")
        lab.settle()
        assert running(lab, "north") == ({("009", "v3")}, north)
