"""What only real Fleet can tell about instances and ignored objects."""

import json

from support import write
from support.fleet_lab import FleetLab, project

JOB = """
    apiVersion: batch/v1
    kind: Job
    metadata: {name: << service.name >>}
    spec:
      template:
        spec: {restartPolicy: Never, containers: [{name: a, image: a}]}
"""
SERVICES = """
clusters: {dev: }
services:
  plain: {manifests: job.yaml}
  ignored:
    forEach: [x]
    manifests: job.yaml
    ignoreDrift: [{apiVersion: batch/v1, kind: Job, name: << service.name >>}]
"""


def test_a_job_that_is_gone_leaves_its_bundle_ready_only_if_it_is_ignored(tmp_path):
    project(write(tmp_path, {"job.yaml": JOB}), SERVICES)
    with FleetLab(tmp_path, ["dev"], "--patience=15", errors=True) as lab:
        lab.kubectl("dev", "delete", "jobs", "--all", "-n", "shop")
        lab.settle(30, errors=True)
        found = json.loads(lab.kubectl("local", "get", "bundledeployments", "-A", "-o", "json"))
    states = {x["metadata"]["name"]: x["status"]["display"]["state"] for x in found["items"]}
    assert states["shop-plain-manifests"] == "Modified"
    assert states["shop-ignored-x-manifests"] == "Ready"
