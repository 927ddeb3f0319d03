"""For every service that needs no download, render gives the objects that the engines deploy."""

import pytest

from gitopsmith import pipeline
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.errors import Problems
from gitopsmith.views.render import render_all
from support import CASE_NAMES, copy_case, run
from support.deployed import in_order, on_argocd, on_fleet
from support.tools import fleet_cluster


def generated(name, folder, engine):
    repo = copy_case(name, folder)
    run("generate", "-f", repo, "--engine", engine)
    return repo, pipeline.resolve_file(repo / "gitopsmith.yaml", Problems(), engine)


def targets(*estates):
    return sorted({each.target for estate in estates for each in estate.spec.clusters.values()})


def assert_renders_as_deployed(estate, deployed):
    everything = (each for services in estate.clusters.values() for each in services.values())
    local = [each for each in everything if each.settings.local_chart or not each.settings.chart]
    assert any(each.settings.local_chart for each in local)
    for each, objects in render_all(estate, local, Problems()).items():
        releases, settings = deployed[each.cluster.target], each.settings
        keys = [(settings.namespace, settings.release + suffix) for suffix in SUFFIXES.values()]
        wanted = [body for key in keys if key in releases for body in releases[key].objects]
        assert wanted
        assert in_order(objects) == in_order(wanted), each.on


@pytest.mark.parametrize("name", CASE_NAMES)
def test_render_gives_what_the_fleet_model_deploys(name, tmp_path):
    repo, estate = generated(name, tmp_path, "fleet")
    sites = {each.site for each in estate.spec.clusters.values()}
    clusters = [fleet_cluster(target, workspace=workspace) for workspace, target in sites]
    assert_renders_as_deployed(estate, on_fleet(repo, clusters, helm=3))


def test_render_gives_what_argocd_deploys(tmp_path):
    estates = dict(generated(name, tmp_path, "argocd") for name in CASE_NAMES)
    repos = {estate.spec.project.repo: repo for repo, estate in estates.items()}
    deployed = on_argocd(repos, targets(*estates.values()))
    for estate in estates.values():
        assert_renders_as_deployed(estate, deployed[estate.spec.project.name])
