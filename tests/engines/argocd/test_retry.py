"""A sync that fails is tried again, and does not keep a fix waiting."""

import pytest
import yaml

from gitopsmith.engines.argocd.scan import scan
from gitopsmith.system.source import WorkTree
from support import copy_case, edit, run, write
from support.syncs import SPEC, sync_twice
from support.tools import ARGOCD_ON_DEMAND

# The API server refuses a ConfigMap of this name.
MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: << service.name >>-<< shared.name >>}}"


@pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
def test_a_fix_arrives_after_few_retries_or_with_the_next_one(tmp_path, version):
    services = """\
  bounded: {chart: null, manifests: map.yaml}
  endless: {chart: null, manifests: map.yaml, argocd: {syncPolicy: {retry: {limit: -1}}}}
shared: {name: Broken}
"""
    hurried = SPEC.replace("duration: 1s", "duration: 1s, maxDuration: 2s")
    write(tmp_path, {"gitopsmith.yaml": hurried + services, "map.yaml": MAP})
    script = """
    operation() {
      kubectl get -n argocd application p-$1-dev-manifests -o jsonpath={.status.operationState}
    }
    eventually 'operation bounded | grep "retried 5 times"'
    eventually 'operation endless | grep retryCount'
    push_next
    eventually 'get configmap bounded-fixed'
"""
    if tuple(map(int, version.split("."))) >= (3, 2):
        script += "    eventually 'get configmap endless-fixed'\n"
    sync_twice(tmp_path, lambda spec: edit(spec, "Broken", "fixed"), script, version)


def test_what_is_applied_as_written_gives_up_in_five_minutes_and_suits_old_crds(tmp_path):
    repo = copy_case("iot", tmp_path)
    edit(repo / "gitopsmith.yaml", "project:\n", "project:\n  argocd: {layout: applications}\n")
    run("generate", "-f", repo, "--engine", "argocd")
    for path in ("bootstrap/root.yaml", "apps/emqx.yaml"):
        *_, application = yaml.safe_load_all((repo / "deploy" / path).read_text())
        assert application["spec"]["syncPolicy"]["retry"] == {
            "limit": 4,
            "backoff": {"duration": "10s", "factor": 2, "maxDuration": "3m"},
        }


def test_a_sync_by_hand_keeps_its_commit(tmp_path):
    repo = copy_case("two-envs", tmp_path)
    run("generate", "-f", repo, "--engine", "argocd")
    in_sets = (each for each in scan(WorkTree(repo)).applications if each.set_name)
    keeping = [each.name for each in in_sets if not each.sync_policy["retry"].get("refresh")]
    assert keeping == ["reviews-scheduler-production"]
