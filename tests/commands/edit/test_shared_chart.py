"""Services that are added without a chart share one."""

import shutil

import pytest

from gitopsmith.base.resources import TEMPLATES
from support import edit, run, tree, write
from support.editing import Repo
from support.starters import commit, init

SPEC = """
    version: 1
    project: {name: shop, repo: 'https://git.example.com/shop.git'}
    clusters: {staging: {}}
"""
MY_CHART = "apiVersion: v2\nname: app\nversion: 0.1.0\n"
IMAGE = ["values.image.repository=acme/api", "values.image.tag=1.10"]


@pytest.fixture
def repo(tmp_path):
    return Repo(init(tmp_path / "shop"))


def images(repo, service):
    return {cluster: values["image"]["tag"] for cluster, values in repo.gets(service).items()}


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_services_share_the_chart_of_init_and_are_promoted_one_by_one(tmp_path, engine):
    repo = Repo(init(tmp_path / "shop", engine=engine))
    repo.edit("add", "service", "api", *IMAGE)
    assert list(repo.diff) == ["gitopsmith.yaml"]
    assert repo.gets("api", "chart") == repo.gets("hello", "chart")
    assert "No findings in 4 deployments" in run("check", "-f", repo.spec).output

    repo.edit("set", "api", "values.image.tag=1.20", "--on", "staging")
    repo.edit("set", "hello", "values.image.tag=1.29.0", "--on", "staging")
    commit(repo.root)
    repo.edit("promote", "api", "--from", "staging", "--to", "production")
    assert images(repo, "api") == {"staging": "1.20", "production": "1.20"}
    assert images(repo, "hello") == {"staging": "1.29.0", "production": "1.28.0"}


@pytest.mark.parametrize("arguments", [[], ["--chart", "charts/app"]])
def test_a_service_that_names_no_image_gets_one_in_the_spec(repo, arguments):
    repo.edit("add", "service", "api", *arguments)
    assert images(repo, "api") == {"staging": "1.28.0", "production": "1.28.0"}


def test_an_edited_chart_is_used_as_it_is(repo):
    values = repo.root / "charts/app/values.yaml"
    edit(values, 'repository: ""', 'repository: acme/base\n  tag: "7"')
    (repo.root / "charts/app/templates/httproute.yaml").unlink()
    repo.edit("add", "service", "api")
    assert list(repo.diff) == ["gitopsmith.yaml"]
    assert repo.gets("api")["staging"] == {"image": {"repository": "acme/base", "tag": "7"}}


def test_a_chart_that_takes_its_image_in_another_way_is_given_none(repo):
    write(repo.root, {"charts/app/values.yaml": "image: nginx:1\n"})
    repo.edit("add", "service", "api", "values.image=acme/api:2")
    assert repo.gets("api")["staging"] == {"image": "acme/api:2"}


@pytest.mark.parametrize(
    "mine",
    [
        {"charts/app/Chart.yaml": MY_CHART},
        {"charts/app/Chart.yaml": "name: ["},
        {"charts/app/notes.txt": "Mine\n"},
        {"charts/app": "A file\n"},
    ],
)
def test_what_the_user_has_in_its_place_is_neither_changed_nor_used(tmp_path, mine):
    repo = Repo(write(tmp_path, {"gitopsmith.yaml": SPEC} | mine))
    before = tree(tmp_path / "charts")
    for service in ("api", "web"):
        repo.edit("add", "service", service)
        assert repo.gets(service, "chart") == {"staging": {"path": "charts/shared-app"}}
    chart = {f"shared-app/{path}": text for path, text in tree(TEMPLATES / "chart").items()}
    assert tree(tmp_path / "charts") == before | chart


def test_with_no_place_for_it_nothing_is_written(tmp_path):
    mine = {f"charts/{name}/Chart.yaml": MY_CHART for name in ("app", "shared-app")}
    repo = Repo(write(tmp_path, {"gitopsmith.yaml": SPEC} | mine))
    assert "name a chart with --chart" in repo.refuses("add", "service", "api")


def test_a_copy_gives_one_service_the_same_objects_and_is_not_shared(repo):
    before = run("render", "--cluster", "staging", "-f", repo.spec).stdout
    shutil.copytree(repo.root / "charts/app", repo.root / "charts/aaa")
    repo.edit("set", "hello", "chart.path=charts/aaa")
    assert run("render", "--cluster", "staging", "-f", repo.spec).stdout == before
    repo.edit("add", "service", "api")
    assert repo.gets("api", "chart")["staging"] == {"path": "charts/app"}
