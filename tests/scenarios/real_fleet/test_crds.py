"""What `generate` refuses and `lint` reports about CRDs is what real Fleet does."""

from support import edit, run, write
from support.fleet_lab import FleetLab, project
from support.objects import CRD, THING, crd, documents, named

SERVICES = """
clusters: {dev: }
services:
  api: {manifests: crd.yaml}
"""


def test_an_object_never_installs_beside_its_crd(tmp_path):
    project(write(tmp_path, {"crd.yaml": CRD}), SERVICES)
    both = documents(crd("example.org", "Part"), named("example.org/v1", "Part", "one"))
    options = "{name: by-hand, overrideTargets: [{clusterName: dev}]}"
    write(tmp_path / "deploy/bundles/by-hand", {"fleet.yaml": options, "both.yaml": both})
    assert "[crd-in-same-bundle]" in run("lint", tmp_path, code=1).stdout
    with FleetLab(tmp_path, ["dev"], "--patience=45", errors=True) as lab:
        [error] = lab.state["errors"]
        assert error.startswith("dev by-hand ")
        assert 'no matches for kind "Part"' in error


def test_the_way_out_works_on_a_cluster_that_has_the_crd_and_on_a_new_one(tmp_path):
    spec = project(write(tmp_path, {"crd.yaml": CRD, "thing.yaml": THING}), SERVICES)
    key = "CustomResourceDefinition//things.example.com"
    with FleetLab(tmp_path, ["dev", "new"]) as lab:
        uid = lab.state["clusters"]["dev"]["objects"][key]["uid"]
        edit(spec, "{dev: }", "{dev: , new: }")
        edit(spec, "crd.yaml", "[crd.yaml, thing.yaml]")
        assert "`manifestsBefore`" in run("generate", "-f", spec, code=1).stderr

        way_out = "thing.yaml, manifestsBefore: crd.yaml, sync: {takeOwnership: true}"
        edit(spec, "[crd.yaml, thing.yaml]", way_out)
        run("generate", "-f", spec, "--allow-removal")
        clusters = lab.push()["clusters"]
        assert clusters["dev"]["objects"][key]["uid"] == uid
        assert all("Thing/shop/one" in each["objects"] for each in clusters.values())
