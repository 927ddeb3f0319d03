"""diff across installations, and between two commits."""

import pytest

from support import edit, run
from support.preview import commit, data, git, refusal, spec, text

ESTATE = """
    installations:
      test: {engine: argocd}
      edge: {engine: fleet}
    clusters:
      a: {installation: test}
      b: {installation: test}
      shop: {installation: edge}
    services: {app: {values: {v: 1}}}
"""


@pytest.fixture
def estate(tmp_path):
    run("generate", "-f", spec(tmp_path, ESTATE))
    return commit(tmp_path)


def rows(root, *args):
    changes = data(root, "diff", *args)
    return [(row["cluster"] or row.get("installation"), row["change"]) for row in changes]


def test_one_change_crosses_engines_and_installation_narrows_it(estate):
    edit(estate / "gitopsmith.yaml", "v: 1", "v: 2")
    result = run("diff", "-f", estate)
    assert result.output.startswith("changed app on a, b and shop\n  values.v: 1 -> 2\n")
    assert rows(estate, "--installation", "edge") == [("shop", "changed")]
    assert "did you mean edge?" in refusal(estate, "diff", "--installation", "egde")
    assert "a is not in the installation edge" in refusal(
        estate, "diff", "--installation", "edge", "--cluster", "a"
    )


def test_each_installation_has_its_own_options(estate):
    edit(estate / "gitopsmith.yaml", "engine: fleet", "engine: fleet, credentials: {git: login}")
    assert text(estate, "diff").startswith(
        'changed the installation edge\n+ installations.edge.credentials.git: "login"\n'
    )
    assert rows(estate, "--installation", "test") == []


@pytest.mark.parametrize("narrowing", [[], ["--installation", "edge"], ["--installation", "test"]])
def test_an_entry_that_moves_is_uninstalled_as_generate_says(estate, narrowing):
    edit(estate / "gitopsmith.yaml", "b: {installation: test}", "b: {installation: edge}")
    [moved] = data(estate, "diff", *narrowing)
    assert moved["fields"] == [{"key": "cluster.installation", "old": "test", "new": "edge"}]
    [removal] = moved["uninstalls"]
    assert "b moves from test to edge" in removal
    assert removal in run("generate", "-f", estate, code=1).stderr
    assert f"UNINSTALLS:\n- {removal}" in text(estate, "diff", *narrowing)


def test_an_installation_that_goes_or_comes(estate):
    edit(estate / "gitopsmith.yaml", "  edge: {engine: fleet}\n", "")
    edit(estate / "gitopsmith.yaml", "  shop: {installation: edge}\n", "")
    assert rows(estate) == rows(estate, "--installation", "edge")
    assert rows(estate) == [("edge", "removed"), ("shop", "removed")]
    shown = text(estate, "diff")
    assert shown.startswith("REMOVED the installation edge\n")
    assert "\n- the GitRepo" in shown.partition("UNINSTALLS:")[2]
    assert rows(commit(estate), "HEAD..HEAD~") == [("edge", "added"), ("shop", "added")]


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_an_estate_that_keeps_its_folder_is_no_change(tmp_path, engine):
    project = f'project: {{name: p, repo: "https://git.example.com/p.git", engine: {engine}}}\n'
    run("generate", "-f", spec(tmp_path, project))
    body = project + "installations: {live: {%s}}\nclusters: {a: {installation: live}}"
    spec(commit(tmp_path), body % "path: deploy")
    assert run("diff", "-f", tmp_path).output == "No deployment changes against HEAD.\n"
    [move] = data(spec(tmp_path, body % ""), "diff")
    assert move["fields"] == [
        {"key": "installations.live.path", "old": "deploy", "new": "deploy/live"}
    ]
    assert "unless it reads deploy/live" in move["uninstalls"][0]


def test_a_stale_folder_is_named(estate):
    edit(estate / "gitopsmith.yaml", "{v: 1}", "{v: 1}, overrides: {shop: {values: {v: 2}}}")
    said = run("diff", "-f", commit(estate), "HEAD~..").stderr
    assert "the later commit's deploy/edge/ is not what its spec generates" in said
    assert "deploy/test" not in said


def test_ranges_are_read_as_git_reads_them(tmp_path):
    body = "services: {app: {values: {main: %s, topic: %s}}}"
    git(commit(spec(tmp_path, body % (1, 1))), "checkout", "-q", "-b", "topic")
    git(commit(spec(tmp_path, body % (1, 2))), "checkout", "-q", "-b", "trunk", "HEAD~")
    spec(commit(spec(tmp_path, body % (2, 1))), "services: {app: {values: {v: << shared.no >>}}}")

    def changes(revisions):
        [app] = data(tmp_path, "diff", revisions)
        return {field["key"]: field["new"] for field in app["fields"]}

    assert changes("trunk..topic") == changes("..topic") == {"values.main": 1, "values.topic": 2}
    assert changes("topic..") == {"values.main": 2, "values.topic": 1}
    assert changes("trunk...topic") == changes("...topic") == {"values.topic": 2}
    assert changes("topic...") == {"values.main": 2}
    assert "From HEAD to topic: 0 added, 1 changed" in text(tmp_path, "diff", "..topic")
    assert "'nope' is not a revision" in refusal(tmp_path, "diff", "trunk..nope")
    assert "error: at HEAD: shared.no" in refusal(commit(tmp_path), "diff", "topic..")


def test_an_estate_that_is_split_and_keeps_no_folder_loses_its_root(tmp_path):
    run("generate", "-f", spec(tmp_path, "clusters: {a: , b: , shop: }"))
    removals = text(spec(commit(tmp_path), ESTATE), "diff").partition("UNINSTALLS:")[2]
    assert "\n- the GitRepo" in removals
    assert "on a, b and shop: it is no longer deployed there" in removals
