"""`namespaceLabels` on real Fleet."""

import json
import shutil

import pytest

from support import edit, run
from support.deployed import ECHO
from support.fleet_lab import FleetLab, project, revisions

ENFORCE = "pod-security.kubernetes.io/enforce"
PROJECT = "field.cattle.io/projectId"
SHARED = f"""
defaults: {{chart: {{path: echo}}}}
clusters: {{dev: , prod: }}
services:
  api:
    namespaceLabels: {{team: "007", tier: global.fleet.clusterLabels.x}}
    overrides: {{prod: {{namespaceLabels: {{{ENFORCE}: restricted}}}}}}
  web: {{namespaceLabels: {{open: "yes"}}}}
  jobs: {{release: jobs}}
"""


@pytest.fixture
def repo(tmp_path):
    shutil.copytree(ECHO, tmp_path / "echo")
    return tmp_path


def metadata(lab, cluster):
    found = json.loads(lab.kubectl(cluster, "get", "namespace", "shop", "-o", "json"))
    assert found["status"]["phase"] == "Active"
    return found["metadata"]


def labels(lab, cluster):
    """Less those of Kubernetes, Helm and Fleet."""
    theirs = ("kubernetes.io/", "app.kubernetes.io/", "objectset.", "name")
    found = metadata(lab, cluster)["labels"]
    return {key: text for key, text in found.items() if not key.startswith(theirs)}


def of_services(state):
    return {key: revision for key, revision in revisions(state).items() if "." not in key[1]}


def test_labels_arrive_and_leave_and_the_namespace_keeps_all_else(repo):
    spec = project(repo, SHARED)
    with FleetLab(repo, ["dev:x=label", "prod"]) as lab:
        wanted = {"team": "007", "tier": "global.fleet.clusterLabels.x", "open": "yes"}
        assert labels(lab, "dev") == wanted
        assert labels(lab, "prod") == wanted | {ENFORCE: "restricted"}
        ready = [
            each.split()[2]
            for each in lab.state["events"]
            if " prod " in each and each.endswith(" Ready")
        ]
        assert ready.index("shop-namespace.shop") < ready.index("shop-jobs")
        services, uid = of_services(lab.state), metadata(lab, "prod")["uid"]

        lab.kubectl("prod", "label", "namespace", "shop", f"{PROJECT}=p-1")
        lab.kubectl("prod", "annotate", "namespace", "shop", f"{PROJECT}=c-1:p-1")
        lab.kubectl("prod", "label", "namespace", "shop", f"{ENFORCE}-")
        lab.settle()
        assert labels(lab, "prod") == wanted | {ENFORCE: "restricted", PROJECT: "p-1"}

        edit(spec, 'web: {namespaceLabels: {open: "yes"}}', "web:")
        run("generate", "-f", spec)
        del wanted["open"]
        assert of_services(lab.push()) == services
        assert labels(lab, "dev") == wanted
        assert labels(lab, "prod") == wanted | {ENFORCE: "restricted", PROJECT: "p-1"}

        project(repo, SHARED.partition("  api:")[0] + "  api:\n  web:\n  jobs:\n")
        assert revisions(lab.push()) == services
        left = metadata(lab, "prod")
        assert (left["uid"], left["annotations"][PROJECT]) == (uid, "c-1:p-1")


def test_fleets_own_option_loses_labels_and_the_setting_takes_over_from_it(repo):
    """Earlier releases wrote the setting as that option."""
    services = """
        clusters: {dev: }
        services:
          api: {chart: {path: echo}, %s}  # gitopsmith: allow-namespace-reset, allow-ignored-label
        """
    setting = f"namespaceLabels: {{team: a, {ENFORCE}: restricted}}"
    spec = project(repo, services % f"fleet: {{{setting}}}")
    with FleetLab(repo, ["dev"]) as lab:
        lab.kubectl("dev", "label", "namespace", "shop", f"{PROJECT}=p-1")
        edit(spec, "team: a", "team: b")
        run("generate", "-f", spec)
        before = lab.push()["clusters"]["dev"]["objects"]
        assert labels(lab, "dev").keys() - {ENFORCE} == {"team"}  # older versions do set that one
        uid = metadata(lab, "dev")["uid"]

        project(repo, services % setting)
        after = lab.push()["clusters"]["dev"]["objects"]
        assert labels(lab, "dev") == {"team": "a", ENFORCE: "restricted"}
        assert metadata(lab, "dev")["uid"] == uid
        assert all(after[key]["uid"] == each["uid"] for key, each in before.items())
