"""An ejected repo as its user keeps it: the edits made before, and the steps in its README."""

import re
import shutil

import pytest

from gitopsmith.commands.scaffold.merge import merge_keys
from support import CASES, edit, run, tree, write
from support.deployed import on_fleet
from support.starters import init

HELLO = "deploy/bundles/shop-hello/fleet.yaml"
TARGETS = "overrideTargets: [{clusterName: staging}, {clusterName: production}"
EDGE = "  - {name: edge, clusterName: edge, helm: {values: {replicas: 5}}}\n"


def hello_on_fleet(repo, clusters):
    return {name: found["shop", "hello"].values for name, found in on_fleet(repo, clusters).items()}


def container_of(release):
    (deployment,) = (member for member in release.objects if member["kind"] == "Deployment")
    return deployment["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
@pytest.mark.parametrize("case", ["iot", "selectors"])
def test_no_hash_and_no_word_of_the_generator_is_left(tmp_path, case, engine):
    spec = shutil.copytree(CASES / case, tmp_path / "spec")
    for command in ("generate", "eject"):
        run(command, "-f", spec, "-o", tmp_path / "out", "--engine", engine)
    for path, content in tree(tmp_path / "out").items():
        text = f"{path}\n{content.decode()}".replace("gitopsmith/none", "")  # it matches nothing
        assert not re.search(r"gitopsmith|\b(?!\d+\b)[0-9a-f]{8,}\b|stamps", text), path
    run("lint", tmp_path / "out")


def test_on_fleet_the_readmes_steps_work(tmp_path):
    repo = init(tmp_path / "shop")
    run("eject", "-f", repo)
    edit(repo / HELLO, "1.28.0", "1.29.0")
    edit(repo / HELLO, TARGETS, EDGE + TARGETS + ", {clusterName: edge}")
    api = shutil.copytree(repo / "deploy/bundles/shop-hello", repo / "deploy/bundles/shop-api")
    (api / "shop-hello").rename(api / "shop-api")
    (api / "fleet.yaml").write_text((repo / HELLO).read_text().replace("hello", "api"))
    edit(api / "shop-api/values.yaml", "port: 8080", "port: 9090")

    run("lint", repo)
    edge = on_fleet(repo, ["staging", "production", "edge"])["edge"]
    hello, api = container_of(edge["shop", "hello"]), container_of(edge["shop", "api"])
    assert hello["image"].endswith(":1.29.0")
    assert [container["ports"][0]["containerPort"] for container in (hello, api)] == [8080, 9090]
    assert edge["shop", "hello"].values["replicas"] == 5


def test_on_fleet_edits_beside_the_lines_that_change_are_carried_over(tmp_path):
    repo = init(tmp_path / "shop")
    edit(repo / HELLO, "replicas: 2", "replicas: 3\n        config: {MODE: fast}")
    edit(repo / HELLO, TARGETS, EDGE + TARGETS + ", {clusterName: edge}")
    run("eject", "-f", repo)
    values = hello_on_fleet(repo, ["production", "edge"])
    assert values["production"]["config"] == {
        "MODE": "fast",
        "PUBLIC_HOST": "hello.production.example.com",
    }
    assert (values["production"]["replicas"], values["edge"]["replicas"]) == (3, 5)


def test_on_argocd_edits_beside_the_stamps_are_carried_over(tmp_path):
    edited, plain = (init(tmp_path / name / "shop", engine="argocd") for name in ("a", "b"))

    def edit_by_hand(repo):
        own_file = "cluster-{{ .cluster }}.yaml\n"
        extra_file = "              - $values/deploy/values/hello/extra.yaml\n"
        edit(repo / "deploy/apps/hello.yaml", own_file, own_file + extra_file)
        edit(repo / "deploy/apps/hello.yaml", "{namespace: shop}", "{namespace: other}")
        edit(repo / "deploy/values/hello/base.yaml", "1.28.0", "1.29.0")
        edit(repo / "deploy/sources/charts/app/values.yaml", "8080", "9090")
        write(repo, {"deploy/values/hello/extra.yaml": "replicas: 4\n"})

    edit_by_hand(edited)
    for repo in (edited, plain):
        run("eject", "-f", repo)
    edit_by_hand(plain)
    assert tree(edited) == tree(plain)


def test_on_argocd_the_readmes_steps_work(tmp_path):
    repo = init(tmp_path / "shop", engine="argocd")
    run("eject", "-f", repo)
    hello, values = repo / "deploy/apps/hello.yaml", repo / "deploy/values"
    row = "          - {cluster: staging}\n"
    edit(hello, row, row + row.replace("staging", "edge"))
    shutil.copy(values / "hello/cluster-staging.yaml", values / "hello/cluster-edge.yaml")
    shutil.copytree(values / "hello", values / "api")
    write(repo, {"deploy/apps/api.yaml": hello.read_text().replace("hello", "api")})

    assert "No findings" in run("lint", repo).output
    described = run("inspect", repo).stdout
    assert "Application shop-api-edge" in described
    assert "deploy/values/api/cluster-edge.yaml" in described


def test_a_key_that_both_sides_add_does_not_stand_twice(tmp_path):
    repo = init(tmp_path / "shop")
    edit(repo / HELLO, "replicas: 2\n", "replicas: 2\n        config: {MODE: fast}\n")
    run("eject", "-f", repo)
    config = hello_on_fleet(repo, ["production"])["production"]["config"]
    assert config.keys() == {"MODE", "PUBLIC_HOST"}


@pytest.mark.parametrize(
    ("old", "edited", "new", "merged"),
    [
        ("a: [x]", "a: [x, y]", "{}", "a: [y]"),
        ("a: [x]", "a: [y]", "{}", None),
        ("a: 1", "a: 2", "a: 3", None),
        ("a: 1", "a: 2", "{}", None),
        ("a: {b: 1}", "{}", "a: {b: 2}", None),
        ("a: 1\nb: 1", "a: 1  # why\nb: 1", "b: 1", None),
        ("a: |\n  x\n  y", "a: |\n  x\n  z\n  y", "a: |\n  y", "a: |\n  z\n  y"),
        ("a: |\n  x\n  y", "a: |\n  x2\n  y", "a: |\n  y", None),
        ("a: 1\n---\nb: 1", "a: 1\n---\nb: 2", "a: 2\n---\nb: 1", "a: 2\n---\nb: 2"),
        ("[{a: 1}, {b: 1}]", "[{b: 1}, {a: 1}]", "[{a: 1, c: 1}, {b: 1}]", None),
    ],
)
def test_keys_are_merged_unless_an_edit_would_be_lost(old, edited, new, merged):
    result = merge_keys(*(f"{text}\n".encode() for text in (old, edited, new)))
    assert result == (merged and f"{merged}\n".encode())
