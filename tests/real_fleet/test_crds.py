"""What `generate` refuses and `lint` reports about CRDs is what real Fleet does."""

from support import edit, run, write
from support.fleet_lab import FleetLab, project
from support.objects import crd, documents, named


def test_a_crd_installs_in_an_earlier_part_and_never_beside_its_object(tmp_path):
    files = {
        "crd.yaml": documents(crd("example.com", "Thing")),
        "thing.yaml": documents(named("example.com/v1", "Thing", "one")),
    }
    services = """
        clusters: {dev: }
        services:
          api: {manifestsBefore: crd.yaml, manifests: thing.yaml}
        """
    spec = project(write(tmp_path, files), services)
    edit(
        spec,
        "manifestsBefore: crd.yaml, manifests: thing.yaml",
        "manifests: [crd.yaml, thing.yaml]",
    )
    assert "`manifestsBefore`" in run("generate", "-f", spec, code=1).stderr

    both = documents(crd("other.example.com", "Part"), named("other.example.com/v1", "Part", "one"))
    options = "{name: by-hand, overrideTargets: [{clusterName: dev}]}"
    write(tmp_path / "deploy/bundles/by-hand", {"fleet.yaml": options, "both.yaml": both})
    assert "[crd-in-same-bundle]" in run("lint", tmp_path, code=1).stdout

    with FleetLab(tmp_path, ["dev"], "--patience=45", errors=True) as lab:
        [error] = lab.state["errors"]
        assert error.startswith("dev by-hand ")
        assert 'no matches for kind "Part"' in error
        assert "Thing/shop/one" in lab.state["clusters"]["dev"]["objects"]
