"""A spec reads and writes only inside its repo, runs no code, and passes no options."""

import os
import subprocess
import sys

import pytest

from gitopsmith.output.lock import digest
from support import copy_case, edit, run, tree
from support.large_specs import Link, capped, chart, clusters, lay_out, services, spec
from support.preview import git

SECRET = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: kept-outside}}\n"
PLAIN = spec(clusters(), services("values: {a: 1}"))


@pytest.fixture
def repo(tmp_path):
    """A repo beside a folder that must be neither changed nor copied."""
    files = {"a.yaml": SECRET, "kustomization.yaml": "resources: [a.yaml]"}
    outside = lay_out(tmp_path / "outside", files | {"Chart.yaml": "name: kept-outside"})
    before = tree(outside)
    repo = lay_out(tmp_path / "repo", {".git/a.yaml": SECRET})
    git(repo, "init", "-q")
    yield repo
    assert tree(outside) == before
    assert sorted(os.listdir(tmp_path)) == ["outside", "repo"]
    assert (tmp_path / "repo/.git/a.yaml").read_text() == SECRET


def generate(repo, files, *args, code=1):
    said = run("generate", "-f", lay_out(repo, files), *args, code=code).output
    assert "kept-outside" not in said
    return said


READERS = {
    "include": lambda at: spec(f"include: ['{at}/a.yaml']"),
    "glob": lambda at: spec(f"include: ['{at}/*.yaml']"),
    "values": lambda at: spec(clusters(), services(f"valuesFiles: ['{at}/a.yaml']")),
    "optional": lambda at: spec(
        clusters(), services(f"valuesFiles: [{{path: '{at}/a.yaml', optional: true}}]")
    ),
    "reference": lambda at: spec(
        f"shared: {{at: '{at}'}}", clusters(), services("manifests: '<< shared.at >>/a.yaml'")
    ),
    "chart": lambda at: spec(clusters(), services(f"chart: {{path: '{at}'}}")),
    "kustomize": lambda at: spec(clusters(), services(f"kustomize: '{at}'")),
    "base": lambda at: (
        spec(clusters(), services("kustomize: k"))
        | {"k/kustomization.yaml": f"resources: ['{os.path.join('..', at)}']"}
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("at", ["../outside", "a/../../outside", "/", ".git", "link", "gitlink"])
def test_nothing_is_read_from_outside(repo, reader, at):
    at = str(repo.parent / "outside") if at == "/" else at
    files = READERS[reader](at) | {"link": Link("../outside"), "gitlink": Link(".git")}
    assert "outside the repo" in generate(repo, files)


@pytest.mark.parametrize(
    "files",
    [
        chart("c") | {"c/templates/a.yaml": Link("../../../outside/a.yaml")},
        chart("c") | {"c/templates": Link("../../outside")},
        chart("c") | {"c/.helmignore": Link("../../outside/a.yaml")},
        chart("c", ("a", "../outside")),
    ],
)
def test_a_chart_brings_nothing_in_from_outside(repo, files):
    said = generate(repo, spec(clusters(), services("chart: {path: c}")) | files)
    assert "outside the repo" in said


def test_a_symlink_inside_the_repo_is_followed(repo):
    files = spec(clusters(), services("valuesFiles: [link]")) | {"v": "a: b", "link": Link("v")}
    generate(repo, files, "--engine", "argocd", code=0)
    assert "a: b" in (repo / "deploy/values/s0/base.yaml").read_text()


def test_a_named_pipe_is_not_waited_for(repo):
    os.mkfifo(repo / "v")
    assert "v does not exist" in capped(repo, spec(clusters(), services("valuesFiles: [v]")))


@pytest.mark.parametrize("path", ["..", "../outside", "/tmp", ".", ".git", "a/../..", "a/.git"])
def test_the_generated_folder_stays_inside(repo, path):
    text = PLAIN["gitopsmith.yaml"].replace("name: p,", f"name: p, path: '{path}',")
    assert "project.path cannot be" in generate(repo, {"gitopsmith.yaml": text})


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("deploy", "outside"),
        ("deploy/bundles", "outside"),
        ("deploy/bundles/p-s0/fleet.yaml", "outside/a.yaml"),
        ("deploy/bundles/p-s0/fleet.yaml", "outside/new.yaml"),
        ("deploy/.gitopsmith.lock", "outside/a.yaml"),
        ("deploy/.gitopsmith.pending", "outside/a.yaml"),
    ],
)
def test_nothing_is_written_through_a_symlink(repo, link, target):
    files = PLAIN | {link: Link(repo.parent / target)}
    assert f"{link} is a symlink" in generate(repo, files, "--force")


def test_a_symlink_in_place_of_the_scratch_file_is_replaced(repo):
    generate(repo, PLAIN | {"deploy/.gitopsmith.tmp": Link("../../outside/a.yaml")}, code=0)


@pytest.mark.parametrize("name", [".gitopsmith.lock", ".gitopsmith.pending"])
@pytest.mark.parametrize(
    "path",
    [
        "../../outside/a.yaml",
        "a/../../.git/a.yaml",
        "/",
        "..\\..\\outside\\a.yaml",
        "link/a.yaml",
        pytest.param("a/" * 3000 + "a", id="deep"),
    ],
)
def test_a_forged_lock_deletes_nothing(repo, name, path):
    path = repo.parent / "outside/a.yaml" if path == "/" else path
    forged = {f"deploy/{name}": f"version 1\nfile {path} {digest(SECRET.encode())}\n"}
    files = PLAIN | forged | {"deploy/link": Link("../../outside")}
    said = generate(repo, files, "--force", "--allow-removal")
    assert "lock file is not valid" in said or "deploy/link is a symlink" in said


def test_a_lock_that_repeats_one_file_is_read_quickly(repo):
    capped(repo, PLAIN | {"deploy/.gitopsmith.lock": "file a b\n" * 300_000}, code=0)


@pytest.mark.parametrize("name", ["a\nfile b", "a\\b", "a\x1b[2J", os.fsdecode(b"\xff")])
def test_a_file_name_that_is_not_portable_is_refused(repo, name):
    files = spec(clusters(), services("chart: {path: c}")) | chart("c") | {f"c/{name}": ""}
    assert "is not a portable path" in generate(repo, files)


@pytest.mark.parametrize("name", ["a b", "-a", "a ", "ü", "a:b", "*", "#", "<<<<<<<"])
def test_an_odd_file_name_is_carried_and_later_removed(repo, name):
    files = spec(clusters(), services("chart: {path: c}")) | chart("c") | {f"c/{name}": "a"}
    generate(repo, files, "--engine", "argocd", code=0)
    assert (repo / "deploy/sources/c" / name).read_text() == "a"
    (repo / "c" / name).unlink()
    generate(repo, {}, "--engine", "argocd", code=0)
    assert os.listdir(repo / "deploy/sources/c") == ["Chart.yaml"]


@pytest.mark.parametrize("name", ["..", "."])
def test_a_dependency_cannot_be_named_into_its_parent(repo, name):
    files = spec(clusters(), services("chart: {path: c}")) | chart("c", (name, "d")) | chart("d")
    assert "cannot be the name of a chart" in generate(repo, files)


@pytest.mark.parametrize(
    "setting",
    [
        "chart: {name: --post-renderer=x}",
        "chart: {version: --devel}",
        "chart: {repo: --ca-file=x}",
        "chart: {repo: 'file:///etc'}",
        "chart: {git: --upload-pack=x, ref: a}",
        "chart: {git: 'ext::sh -c x', ref: a}",
        "chart: {git: 'ssh://-oProxyCommand=x/a', ref: a}",
        "chart: {git: 'git@-oProxyCommand=x:a', ref: a}",
        "chart: {git: 'https://git.example.com/a', ref: --upload-pack=x}",
        "chart: {name: << shared.option >>}",
        "release: --set",
        "namespace: -n",
    ],
)
def test_a_name_cannot_be_an_option(repo, setting):
    files = spec("shared: {option: -x}", clusters(), services(setting))
    assert " cannot be '" in generate(repo, files)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("!!python/object/apply:os.getcwd []", "is not supported"),
        ("'<< shared.a.__class__ >>'", "is not defined"),
        ("'<< shared.a | attr(\"__class__\") >>'", "unknown filter"),
        ("'<< shared.a.upper() >>'", "is not complete"),
        ("'<< env.HOME >>'", "cannot start with env"),
    ],
)
def test_a_spec_reaches_no_python(repo, value, message):
    files = spec("shared: {a: b}", clusters(), services(f"values: {{a: {value}}}"))
    assert message in generate(repo, files)


def test_control_characters_of_a_spec_do_not_reach_the_terminal(repo):
    said = generate(repo, spec('"a\\e]0;title\\a\\r": 1'))
    assert "unknown key a" in said
    assert all(map(str.isprintable, said.split("\n")))


def test_runs_at_once_leave_the_output_of_one_of_them(tmp_path):
    cases = [copy_case("iot", tmp_path / name) for name in "ab"]
    edit(cases[1] / "gitopsmith.yaml", "port: 1883", "port: 1884")
    for case in cases:
        run("generate", "-f", case)
    command = [sys.executable, "-m", "gitopsmith", "generate", "-o", tmp_path / "out", "-f"]
    runs = [subprocess.Popen([*command, case], stderr=subprocess.PIPE) for case in cases * 3]
    said = [each.communicate()[1] for each in runs]
    assert [each.returncode for each in runs] == [0] * 6, said
    assert tree(tmp_path / "out/deploy") in [tree(case / "deploy") for case in cases]


def test_a_run_waits_for_the_one_that_holds_the_folder(tmp_path):
    from gitopsmith.system.transaction import exclusive

    with exclusive(lay_out(tmp_path, PLAIN)):
        waiting = subprocess.Popen([sys.executable, "-m", "gitopsmith", "generate"], cwd=tmp_path)
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(2)
        assert not (tmp_path / "deploy").exists()
    assert waiting.wait() == 0
    run("generate", "-f", tmp_path, "--check")
