"""What real Fleet deletes when something leaves the spec, and what it does to the rest."""

import shutil

from support import edit, run, write
from support.deployed import ECHO
from support.fleet_lab import FleetLab, project, revisions
from support.objects import crd, documents, named

# Each chart has a template of the same name, as has each part's chart, and each values bundle's.
LOOK_ALIKES = """
defaults: {chart: {path: echo}, manifests: configmap.yaml}
clusters:
  dev:
  prod:
  shops: {selector: {matchLabels: {kind: shop}}}
services:
  api: {values: {size: 1}}
  web: {only: [dev, prod, shops]}
  old: {release: old}
"""


def of_services(state):
    return {key: revision for key, revision in revisions(state).items() if "values" not in key[1]}


def without(releases, cluster, *names):
    gone = {(cluster, f"shop/{name}") for name in names}
    assert gone <= releases.keys()
    return {key: revision for key, revision in releases.items() if key not in gone}


def test_a_removal_uninstalls_that_release_and_upgrades_no_other(tmp_path):
    shutil.copytree(ECHO, tmp_path / "echo")
    manifest = documents(named("v1", "ConfigMap", "<< service.name >>-<< cluster.name >>"))
    spec = project(write(tmp_path, {"configmap.yaml": manifest}), LOOK_ALIKES)
    with FleetLab(tmp_path, ["dev", "prod", "shop-1:kind=shop"]) as lab:
        kept = of_services(lab.state)

        edit(spec, "only: [dev, prod, shops]", "only: [dev, shops]")
        run("generate", "-f", spec, "--allow-removal")
        kept = without(kept, "prod", "web", "web-manifests")
        assert of_services(lab.push()) == kept
        assert "ConfigMap/shop/web-echo" in lab.state["clusters"]["dev"]["objects"]
        assert "ConfigMap/shop/web-echo" not in lab.state["clusters"]["prod"]["objects"]

        edit(spec, "  old: {release: old}\n", "")
        run("generate", "-f", spec, "--allow-removal")
        for cluster in ("dev", "prod", "shop-1"):
            kept = without(kept, cluster, "old", "old-manifests")
        assert of_services(lab.push()) == kept
        kept = revisions(lab.state)  # the values bundles have lost the service's keys
        assert revisions(lab.push()) == kept  # Fleet would upgrade look-alikes once more here

        lab.kubectl("local", "-n", "fleet-default", "label", "clusters", "shop-1", "kind-")
        kept = {key: revision for key, revision in kept.items() if key[0] != "shop-1"}
        assert revisions(lab.settle()) == kept
        assert lab.state["clusters"]["shop-1"]["objects"] == {}

        edit(spec, "  prod:\n", "")
        run("generate", "-f", spec, "--allow-removal")
        kept = {key: revision for key, revision in kept.items() if key[0] != "prod"}
        assert revisions(lab.push()) == kept


def lasting_objects(name):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return documents(
        crd(f"{name}.example.com", "Thing"),
        named("v1", "Namespace", name),
        named("v1", "PersistentVolumeClaim", name, spec=claim),
    )


def test_a_namespace_and_a_claim_that_leave_a_release_are_deleted_and_a_crd_stays(tmp_path):
    files = {f"{name}.yaml": lasting_objects(name) for name in ("upgraded", "uninstalled")}
    files["map.yaml"] = documents(named("v1", "ConfigMap", "stays"))
    services = """
        clusters: {dev: }
        services:
          upgraded: {manifests: [map.yaml, upgraded.yaml]}
          uninstalled: {manifests: uninstalled.yaml}
        """
    spec = project(write(tmp_path, files), services)
    with FleetLab(tmp_path, ["dev"]) as lab:
        assert len(lab.state["clusters"]["dev"]["objects"]) == 8  # with the values' ConfigMap

        edit(spec, ", upgraded.yaml", "")
        edit(spec, "  uninstalled: {manifests: uninstalled.yaml}\n", "")
        run("generate", "-f", spec, "--allow-removal")
        objects = lab.push()["clusters"]["dev"]["objects"]
        assert {key for key, each in objects.items() if not each.get("deleting")} == {
            "ConfigMap/shop-values/shop-values",
            "ConfigMap/shop/stays",
            "CustomResourceDefinition//things.upgraded.example.com",
            "CustomResourceDefinition//things.uninstalled.example.com",
        }
