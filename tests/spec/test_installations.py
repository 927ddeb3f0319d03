"""`installations` as they are read."""

import pytest

from gitopsmith import GitopsmithError, pipeline
from gitopsmith.problems.problem import Problems
from gitopsmith.system.source import Memory

SPEC = """\
version: 1
project:
  {name: p, repo: "https://git.example.com/p.git", engine: argocd, argocd: {layout: applications}}
installations:
  test: {context: hub-test}
  live: {argocd: {namespace: gitops}}
  edge: {engine: fleet}
groups:
  production: {installation: live}
clusters:
  staging: {installation: test, target: in-cluster}
  prod: {groups: [production], target: in-cluster}
  shop: {groups: [production], installation: edge}
services:
  app: {chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}
"""


def estate_of(spec, engine=None):
    source = Memory({"gitopsmith.yaml": spec.encode()})
    return pipeline.resolve(source, "gitopsmith.yaml", Problems(), engine)


def test_each_installation_has_its_own_entries_engine_and_folder():
    parts = estate_of(SPEC).installations
    projects = {name: part.spec.project for name, part in parts.items()}
    assert [list(part.clusters) for part in parts.values()] == [["staging"], ["prod"], ["shop"]]
    assert [project.engine for project in projects.values()] == ["argocd", "argocd", "fleet"]
    assert [project.path for project in projects.values()] == [f"deploy/{name}" for name in parts]
    assert [project.context for project in projects.values()] == ["hub-test", None, None]
    options = projects["live"].engine_options
    assert (options["namespace"], options["layout"]) == ("gitops", "applications")


def test_the_others_lie_beside_a_folder_that_is_kept():
    spec = estate_of(SPEC.replace("{context: hub-test}", "{path: deploy/}")).spec
    assert spec.generated_folders == ["deploy", "deploy-live", "deploy-edge"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("installation: test, ", "", "11:3: error: staging is in no installation"),
        ("installation: live", "installation: life", "9:30: error: life is not an installation"),
        ("{engine: fleet}", "{path: deploy/live/x}", "7:10: error: the folder deploy/live/x of"),
        ("{engine: fleet}", "{branch: next}", "7:10: error: unknown key branch"),
        ("{installation: live}", "{installation: live, selector: {}}", "a label cannot choose"),
    ],
)
def test_a_mistake_is_located(old, new, message):
    with pytest.raises(GitopsmithError, match=message):
        estate_of(SPEC.replace(old, new))


def test_one_engine_cannot_stand_for_all():
    with pytest.raises(GitopsmithError, match="--engine cannot stand for several"):
        estate_of(SPEC, "fleet")
