"""A repo that gitopsmith generates lints clean from its root, spec and sources included."""

import json

import pytest

from support import CASE_NAMES, copy_case_for_fleet, edit, run


@pytest.mark.parametrize("values", ["configmap", "inline"])
@pytest.mark.parametrize("case", CASE_NAMES)
def test_a_generated_fleet_repo_lints_clean(tmp_path, case, values):
    root = copy_case_for_fleet(case, tmp_path)
    spec = root / "gitopsmith.yaml"
    edit(spec, "\nproject:\n", f"\nproject:\n  fleet: {{values: {values}}}\n")
    run("generate", "-f", spec, "--engine", "fleet")
    assert run("lint", root).stderr == "No findings.\n"

    gitrepos = json.loads(run("inspect", root, "--format", "json").stdout)["fleet"]["gitRepos"]
    read = {root / bundle["path"] for each in gitrepos for bundle in each["bundles"]}
    assert read == {path.parent for path in root.glob("deploy/**/fleet.yaml")}
