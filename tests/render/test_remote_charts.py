import json
import os
import subprocess
import sys

import pytest

from gitopsmith.system.programs import cache_folder
from support import tree, write
from support.deployed import echoed
from support.rendering import CRD, chart, config_map, names, objects, render, repo, versions

both_repos = pytest.mark.parametrize("kind", ["helm_repo", "oci_repo"])


@pytest.fixture
def publish(server, tmp_path):
    def publish(version, name="app", files=()):
        folder = tmp_path / f"{name}-{version}"
        server.publish(write(folder, chart(".", name, version) | dict(files)))

    return publish


def remote(url, version="1.0.0", **settings):
    return {"web": {"chart": {"repo": url, "name": "app", "version": version}, **settings}}


def from_git(server, ref, path="app"):
    return {"web": {"chart": {"git": server.git_repo, "path": path, "ref": ref}}}


@both_repos
def test_an_exact_version_is_fetched_once(each_helm, server, publish, root, kind):
    publish("1.0.0+a"), publish("1.1.0")
    repo(root, remote(getattr(server, kind), "1.0.0+a", values={"port": 80}))
    first = render(root)
    assert versions(first) == ["1.0.0+a"]
    assert echoed(objects(first)) == {"port": 80}
    server.requests.clear()
    assert render(root).stdout == first.stdout
    assert not server.requests


@both_repos
@pytest.mark.parametrize("wanted", ["~1.0.0", ">=1.0.0 <2"])
def test_a_range_follows_new_versions(server, publish, root, kind, wanted):
    publish("1.0.0"), publish("2.0.0")
    repo(root, remote(getattr(server, kind), wanted))
    assert versions(render(root)) == ["1.0.0"]
    publish("1.0.1")
    assert versions(render(root)) == ["1.0.1"]


@both_repos
def test_a_missing_version_names_the_service_and_is_not_remembered(server, publish, root, kind):
    publish("1.0.0")
    url = getattr(server, kind)
    said = render(repo(root, remote(url, "1.0.1")), code=1).stderr
    assert f"cannot fetch app 1.0.1 from {url}" in said
    assert "in service web, on dev" in said
    publish("1.0.1")
    assert versions(render(root)) == ["1.0.1"]


@both_repos
def test_a_private_chart_needs_only_the_users_helm_login(each_helm, server, publish, root, kind):
    publish("1.0.0")
    server.login = "me:secret"
    repo(root, remote(getattr(server, kind), "1.x"))
    login = {
        "helm_repo": ["repo", "add", "private", f"{server.helm_repo}/"],
        "oci_repo": ["registry", "login", server.host],
    }[kind]
    assert f"helm {' '.join(login[:2])}" in render(root, code=1).stderr
    subprocess.run(["helm", *login, "--username=me", "--password=secret"], check=True)
    publish("1.2.0")  # later than the index that `helm repo add` keeps
    assert versions(render(root)) == ["1.2.0"]
    server.login = "me:changed"
    assert "401" in render(root, code=1).stderr


def test_a_chart_at_a_url_is_fetched_each_time(server, publish, root):
    repo(root, {"web": {"chart": {"url": f"{server.helm_repo}/app-1.0.0.tgz"}}})
    for size in (1, 2):
        publish("1.0.0", files={"values.yaml": f"size: {size}"})
        assert echoed(objects(render(root))) == {"size": size}


def test_an_old_chart_lists_its_dependencies_in_a_file_of_their_own(server, publish, root):
    publish("2.0.0", "db")
    needs = {"dependencies": [{"name": "db", "version": "2.0.0", "repository": server.helm_repo}]}
    server.commit(chart("app", apiVersion="v1") | {"app/requirements.yaml": json.dumps(needs)})
    assert names(render(repo(root, from_git(server, "main")))) == ["web-db", "web-app"]


def test_services_that_share_a_chart_share_its_download(server, publish, root):
    publish("1.0.0")
    services = {name: remote(server.helm_repo, "1.x")["web"] for name in "abcde"}
    assert names(render(repo(root, services))) == [f"{name}-app" for name in "abcde"]
    assert server.requests.count("/helm/app-1.0.0.tgz") == 1


def test_runs_at_the_same_time_share_one_sound_cache(server, publish, root):
    publish("1.0.0")
    server.commit(chart("app", version="3.0.0"))
    repo(root, {"git": from_git(server, "main")["web"]} | remote(server.helm_repo))
    command = [sys.executable, "-m", "gitopsmith", "render", "-f", root, "--cluster", "dev"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    outputs = {run.communicate()[0] for run in runs}
    assert [run.returncode for run in runs] == [0] * 4
    assert outputs == {render(root).stdout}
    assert len(os.listdir(cache_folder() / "charts")) == 2


def test_a_branch_or_a_tag_that_moves_is_followed(server, root):
    for version in ("1.0.0", "2.0.0"):
        server.commit(chart("app", version=version))
        server.git("tag", "--force", "--annotate", "--message=Release", "stable")
        for ref in ("main", "stable"):
            assert versions(render(repo(root, from_git(server, ref)))) == [version]


def test_a_commit_is_found_by_its_short_name_and_needs_no_server_twice(server, root):
    commit = server.commit(chart(".", version="1.0.0"))
    server.commit(chart(".", version="2.0.0"))
    for ref in (commit[:9], commit):
        assert versions(render(repo(root, from_git(server, ref, ".")))) == ["1.0.0"]
    server.requests.clear()
    assert versions(render(root)) == ["1.0.0"]
    assert not server.requests


@pytest.mark.parametrize(
    ("ref", "path", "message"),
    [("mian", "app", "has no branch or tag mian"), ("main", "ap", "has no chart in ap at main")],
)
def test_a_wrong_ref_or_path_is_named(server, root, ref, path, message):
    server.commit(chart("app"))
    assert message in render(repo(root, from_git(server, ref, path)), code=1).stderr


def test_a_git_folder_of_plain_objects_is_read_in_every_spelling(server, root):
    files = {f"app/a.{ending}": config_map(ending) for ending in ("json", "md", "yaml", "yml")}
    server.commit(files)
    assert names(render(repo(root, from_git(server, "main")))) == ["json", "yaml", "yml"]


# What Fleet deploys in these cases is what `fleet deploy --dry-run` gives, on v0.16.1.
PLAIN = {
    **{f"app/{name}.yaml": config_map(name) for name in ("a", "sub/b", "own/c", "skip", ".d")},
    "app/crd.yaml": CRD,
    "app/values.yaml": "no: object",
    "app/mixed.yaml": f"{config_map('mixed')}\n---\nno: object",
    "app/own/fleet.yaml": "name: own",
    "app/fleet.yaml": "name: top",
    "app/.fleetignore": "skip*",
}


def without_helm(server, **source):
    return {
        "web": from_git(server, "main")["web"] | {"argocd": {"source": {"helm": None, **source}}}
    }


def test_fleet_passes_over_some_files_of_a_git_folder(server, root):
    server.commit(PLAIN)
    assert names(render(repo(root, from_git(server, "main")))) == ["a", "a.b", "sub/b"]


def test_beside_kustomize_fleet_deploys_nothing_of_a_git_folder_without_a_chart(server, root):
    server.commit(PLAIN)
    files = {"k/kustomization.yaml": "resources: [m.yaml]", "k/m.yaml": config_map("mine")}
    result = render(
        repo(root, {"web": from_git(server, "main")["web"] | {"kustomize": "k"}}, files)
    )
    assert names(result) == ["mine"]
    assert "Fleet deploys nothing of a git folder that has no chart" in result.stderr


def test_fleet_takes_a_chart_one_level_down_and_reads_no_helmignore(server, root):
    files = {"app/two/.helmignore": "b.yaml", "app/two/templates/b.yaml": config_map("b")}
    server.commit(chart("app") | chart("app/one", "one") | chart("app/two", "two") | files)
    repo(root, from_git(server, "main"))
    assert names(render(root)) == ["web-two", "b"]
    assert names(render(root, "--engine", "argocd")) == ["web-app"]


@pytest.mark.parametrize(
    ("directory", "wanted"),
    [(None, ["a", "c"]), ({"recurse": True, "exclude": "{c.yaml,x/*}"}, ["a", "sub/b"])],
)
def test_argocd_reads_subfolders_only_if_told_to(server, root, directory, wanted):
    server.commit({f"app/{name}.yaml": config_map(name) for name in ("a", "c", "sub/b", "x/d")})
    repo(root, without_helm(server, directory=directory))
    assert names(render(root, "--engine", "argocd")) == wanted


def test_only_argocd_builds_a_kustomization_in_a_git_folder(server, root):
    kustomization = "{namePrefix: p-, resources: [a.yaml]}"
    server.commit({"app/kustomization.yaml": kustomization, "app/a.yaml": config_map("a")})
    assert names(render(repo(root, without_helm(server)), "--engine", "argocd")) == ["p-a"]
    assert names(render(root)) == ["a"]


def test_only_on_argocd_does_a_git_chart_bring_its_sibling_charts(server, root):
    needs = [{"name": "base", "version": "1.0.0", "repository": "file://../base"}]
    server.commit(chart("app", dependencies=needs) | chart("base", "base"))
    repo(root, from_git(server, "main"))
    assert names(render(root, "--engine", "argocd")) == ["web-base", "web-app"]
    assert "Fleet downloads only app" in render(root, code=1).stderr


def test_a_link_in_a_git_chart_cannot_lead_out_of_its_repo(server, root, tmp_path):
    write(tmp_path, {"private.yaml": config_map("private")})
    write(server.work_tree, chart("app"))
    (server.work_tree / "app/templates/link.yaml").symlink_to(tmp_path / "private.yaml")
    server.commit({})
    said = render(repo(root, from_git(server, "main")), code=1).stderr
    assert "a symlink leads outside the repo" in said


def test_inside_a_git_hook_the_users_index_is_left_alone(server, root, monkeypatch):
    server.commit(chart("app"))
    repo(root, from_git(server, "main"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(root / "index"))
    assert names(render(root)) == ["web-app"]
    assert list(tree(root)) == ["gitopsmith.yaml"]


def test_remote_dependencies_are_fetched_outside_the_repo(each_helm, server, publish, root):
    publish("1.0.0", "db"), publish("2.0.0", "db"), publish("3.0.0", "cache")
    needs = [
        {"name": "db", "version": "1.0.0", "repository": server.helm_repo, "alias": "old"},
        {"name": "db", "version": "2.x", "repository": server.helm_repo},
        {"name": "cache", "version": "3.0.0", "repository": server.oci_repo},
    ]
    before = tree(repo(root, {"web": {"chart": {"path": "app"}}}, chart("app", dependencies=needs)))
    result = render(root)
    found = dict(zip(names(result), versions(result), strict=True))
    assert found == {
        "web-app": "1.0.0",
        "web-old": "1.0.0",
        "web-db": "2.0.0",
        "web-cache": "3.0.0",
    }
    assert tree(root) == before


@pytest.mark.parametrize(("engine", "version"), [("argocd", "2.0.0"), ("fleet", "2.1.0")])
def test_a_charts_lock_counts_where_the_engine_follows_it(server, publish, root, engine, version):
    publish("2.0.0", "db"), publish("2.1.0", "db")
    need = {"name": "db", "version": "2.x", "repository": server.helm_repo}
    lock = {"app/Chart.lock": json.dumps({"dependencies": [need | {"version": "2.0.0"}]})}
    repo(root, {"web": {"chart": {"path": "app"}}}, chart("app", dependencies=[need]) | lock)
    assert versions(render(root, "--engine", engine)) == [version, "1.0.0"]


@pytest.mark.parametrize(
    "flaw", [{"name": "--untar"}, {"version": "--devel"}, {"repository": "plugin://charts"}]
)
def test_a_dependency_cannot_pass_an_option_or_call_a_plugin(server, root, flaw):
    need = {"name": "db", "version": "1.0.0", "repository": server.helm_repo} | flaw
    repo(root, {"web": {"chart": {"path": "app"}}}, chart("app", dependencies=[need]))
    said = render(root, code=1).stderr
    assert "app/Chart.yaml:1:" in said
    assert "cannot fetch a dependency with" in said
    assert not server.requests


def test_a_remote_charts_crds_are_skipped_only_where_the_engine_can(server, publish, root):
    publish("1.0.0", files={"crds/a.yaml": CRD})
    repo(root, remote(server.helm_repo, skipCrds=True))
    assert names(render(root, "--engine", "argocd")) == ["web-app"]
    assert "Fleet cannot skip" in render(root, code=1).stderr


def test_a_remote_base_is_fetched(server, root):
    base = {"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": config_map("a")}
    server.commit(base)
    files = {"k/kustomization.yaml": f"resources: ['{server.git_repo}//base?ref=main']"}
    repo(root, {"web": {"kustomize": "k"}}, files)
    assert names(render(root, "--engine", "argocd")) == ["a"]
