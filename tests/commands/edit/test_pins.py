"""A chart of this repo at a `ref`."""

import re

import pytest

from gitopsmith.commands.edit.draft import apply
from support import edit, run, write
from support.editing import STAGES, Repo
from support.preview import git
from support.specs import resolved

TEMPLATE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {edition: first}}"
CHART = {
    "charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
    "charts/app/.helmignore": "*.md",
    "charts/app/README.md": "It is left out of the copy.",
    "charts/app/templates/a.yaml": TEMPLATE,
}


def start(root, engine="fleet", files=CHART):
    repo = Repo(root, STAGES + "services:\n  api:\n    chart: {path: charts/app}\n", files)
    edit(repo.spec, "name: shop,", f"name: shop, engine: {engine},")
    run("generate", "-f", repo.spec, "--allow-removal")
    repo.commit()
    return repo


def change_chart(repo, edition):
    write(repo.root, {"charts/app/templates/a.yaml": TEMPLATE.replace("first", edition)})
    run("generate", "-f", repo.spec)


def editions(repo):
    texts = (
        run("render", "--cluster", x, "-f", repo.spec).stdout
        for x in ("staging", "prod-eu", "prod-us")
    )
    return [re.search(r"edition: (\w+)", each)[1] for each in texts]


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_an_edit_to_a_chart_is_staged_and_survives_a_squash_and_a_shallow_clone(tmp_path, engine):
    repo = start(tmp_path / "work", engine)
    repo.edit("set", "api", "chart.ref=HEAD", "--on", "production")
    repo.commit()
    trunk = git(repo.root, "branch", "--show-current").strip()
    git(repo.root, "checkout", "-qb", "topic")
    change_chart(repo, "second")
    repo.commit()
    change_chart(repo, "third")
    assert "not committed" in repo.refuses("promote", "--from", "staging")
    repo.edit("promote", "--from", "staging", "--allow-partial")
    assert editions(repo) == ["third", "second", "first"]
    repo.commit()
    git(repo.root, "checkout", "-q", trunk)
    git(repo.root, "merge", "-q", "--squash", "topic")
    repo.commit()
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repo.root}", "fresh")
    run("generate", "--check", "-f", tmp_path / "fresh")
    repo.edit("promote", "--to", "production")
    assert editions(repo) == ["third", "second", "second"]
    assert repo.spec.read_text().count("ref:") == 1
    repo.commit()
    repo.edit("rollback", "api", "--on", "production")
    assert editions(repo) == ["third", "second", "first"]


def test_the_same_files_need_no_change_and_stages_without_pins_get_none(tmp_path):
    repo = start(tmp_path)
    assert "needs no change" in repo.edit("promote", "--from", "staging").stderr
    git(tmp_path, "tag", "-a", "app/v1", "-m", "a")
    repo.edit("set", "api", "chart.ref=app/v1", "--on", "production")
    assert "needs no change" in repo.edit("promote", "--from", "staging").stderr


def test_a_chart_is_pinned_with_the_local_charts_that_it_needs(tmp_path):
    needs = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [%s]}"
    files = {
        "charts/app/Chart.yaml": needs % "{name: lib, version: 1.0.0, repository: 'file://../lib'}",
        "charts/lib/Chart.yaml": "{apiVersion: v2, name: lib, version: 1.0.0}",
        "charts/lib/templates/a.yaml": TEMPLATE,
    }
    repo = start(tmp_path, files=files)
    repo.edit("set", "api", "chart.ref=HEAD", "--on", "production")
    edit(tmp_path / "charts/lib/templates/a.yaml", "first", "second")
    assert editions(repo) == ["second", "first", "first"]


def test_a_chart_behind_a_symlink_is_pinned(tmp_path):
    (tmp_path / "charts").mkdir()
    (tmp_path / "charts/app").symlink_to("../real/app")
    repo = start(tmp_path, files={x.replace("charts/", "real/"): CHART[x] for x in CHART})
    repo.edit("set", "api", "chart.ref=HEAD", "--on", "production")
    change_chart(repo, "second")
    assert editions(repo) == ["second", "first", "first"]


def test_an_edit_starts_again_if_a_file_that_it_read_has_gone(tmp_path):
    values = {"values/api/a.yaml": "a: 1", "values/api/b.yaml": "b: 1"}
    repo = start(tmp_path, files=CHART | values)
    edit(repo.spec, "    chart:", "    valuesFiles: values/api/*.yaml\n    chart:")
    attempts = []

    def delete_a_file(draft):
        attempts.append(draft.after().clusters["staging"]["api"].values.plain())
        (tmp_path / "values/api/b.yaml").unlink(missing_ok=True)

    apply(delete_a_file, repo.spec, None)
    assert attempts == [{"a": 1, "b": 1}, {"a": 1}]


@pytest.mark.parametrize("drop", ["{ref: null}", "{path: charts/app}"])
def test_a_higher_layer_drops_the_pin(tmp_path, drop):
    repo = start(tmp_path)
    pin = f"{{path: charts/app, ref: '{repo.commit()[:10]}'}}"
    pin += f"\n    overrides: {{staging: {{chart: {drop}}}}}"
    edit(repo.spec, "{path: charts/app}", pin)
    change_chart(repo, "second")
    assert editions(repo) == ["second", "first", "first"]
    assert "chartFiles" in run("diff", "-f", repo.spec).stdout


@pytest.mark.parametrize("ref", ["v9", "0123456789abcdef", "master", "main"])
def test_a_ref_that_is_lacking_or_a_branch_says_how_to_fetch(tmp_path, ref):
    assert "git fetch --tags" in start(tmp_path).refuses("set", "api", f"chart.ref={ref}")


@pytest.mark.parametrize("above", ["{ref: v2}", "{path: a, ref: v2}"])
def test_over_a_git_chart_a_ref_is_that_repos(above):
    chart = {"git": "https://git.example.com/c.git", "path": "a", "ref": "v1"}
    spec = f"services: {{app: {{chart: {chart}, overrides: {{a: {{chart: {above}}}}}}}}}"
    assert resolved(spec)["a"]["app"]["chart"] == chart | {"ref": "v2"}


def test_a_rollback_pins_a_chart_whose_version_has_risen(tmp_path):
    repo = start(tmp_path)
    edit(tmp_path / "charts/app/Chart.yaml", "1.0.0", "1.1.0")
    change_chart(repo, "second")
    repo.commit()
    repo.edit("rollback", "api", "--on", "staging")
    assert editions(repo) == ["first", "second", "second"]
