"""sample-config.yaml on real Argo CD, with the echo chart in place of its charts."""

import pytest

from support import ROOT, run
from support.deployed import assert_deploys, echo_mirrors, on_argocd, shown
from support.tools import ARGOCD_ON_DEMAND

SAMPLE = ROOT / "sample-config.yaml"


@pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
def test_the_sample_deploys_what_show_says(tmp_path, version):
    run("generate", "-f", SAMPLE, "--engine", "argocd", "-o", tmp_path / "repo")
    wanted = shown(SAMPLE, "--engine", "argocd")
    repos = {"https://git.example.com/acme/sensors-gitops.git": tmp_path / "repo"}
    mirrors = echo_mirrors(wanted, tmp_path)
    deployed = on_argocd(repos, ["dev", "prod-eu", "c-m-7x2kq9"], *mirrors, version=version)
    assert_deploys(deployed["sensors"], wanted, {"prod-us": "c-m-7x2kq9"})
