"""Each installation has a folder of its own, and none is lost or mistaken for another's."""

import errno
import os
import shutil
import subprocess
import sys

import pytest

import gitopsmith
from support import edit, generated, run, tree
from support.guarded import CHARTS
from support.preview import commit, git, spec

TWO = "{test: {context: hub-test}, live: {context: hub-live}}"
APART = "{staging: {installation: test}, prod: {installation: live}}"
TOGETHER = "{staging: {installation: live}, prod: {installation: live}}"
PLAIN = "{staging: , prod: }"
ENGINES = pytest.mark.parametrize("engine", ["fleet", "argocd"])


def lay_out(root, installations=TWO, clusters=APART, engine="argocd", more="", project=""):
    body = f"""
        project: {{name: p, repo: "https://git.example.com/p.git", engine: {engine}{project}}}
        {f"installations: {installations}" if installations else ""}
        clusters: {clusters}
        {more or "services: {app: {values: {size: 1}}}"}
    """
    return spec(root, body)


def generate(root, *flags):
    return run("generate", "-f", root, *flags).stderr


def deployed(root, *arguments, **options):
    generate(lay_out(root, *arguments, **options))
    return commit(root)


def files(root):
    return {path: text for path, text in tree(root).items() if not path.startswith(".git/")}


def refused(root, *flags):
    before = files(root)
    said = run("generate", "-f", root, *flags, code=1).stderr
    assert files(root) == before
    return said


def test_each_installation_has_a_folder_and_its_steps_name_its_context(tmp_path):
    said = generate(lay_out(tmp_path, "{test: {context: hub test}, live: {engine: fleet}}"))
    assert "run: kubectl --context 'hub test' apply -f deploy/test/bootstrap/" in said
    assert "run on live: kubectl apply -f deploy/live/bootstrap/" in said
    assert b"path: deploy/test/apps" in tree(tmp_path)["deploy/test/bootstrap/root.yaml"]
    assert b"staging" not in tree(tmp_path)["deploy/live/.gitopsmith.lock"]
    generate(tmp_path, "--check")


def test_a_run_can_be_narrowed_to_one_installation(tmp_path):
    changed = gitopsmith.generate(lay_out(tmp_path), installation="live")
    assert (
        {path.split("/")[1] for path in changed} == {"live"} == {*os.listdir(tmp_path / "deploy")}
    )
    generate(tmp_path, "--check", "--installation", "live")
    said = refused(tmp_path, "--check")
    assert "deploy/test/ is out of date" in said
    assert "deploy/live/" not in said
    assert "liv is not an installation" in refused(tmp_path, "--installation", "liv")


def test_a_refusal_in_one_folder_writes_no_other(tmp_path):
    generate(lay_out(tmp_path))
    edit(tmp_path / "deploy/live/values/app/base.yaml", "size", "width")
    edit(tmp_path / "gitopsmith.yaml", "size: 1", "size: 2")
    assert "edited by hand" in refused(tmp_path)


@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_a_full_disk_leaves_every_folder_as_it_was(step, tmp_path, monkeypatch):
    generate(lay_out(tmp_path))
    edit(tmp_path / "gitopsmith.yaml", "size: 1", "size: 2")
    replace, calls = os.replace, iter(range(100))

    def failing(source, target):
        if next(calls) == step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    assert "No space left" in refused(tmp_path)


def test_a_kill_between_two_folders_is_taken_back(tmp_path):
    generate(lay_out(tmp_path))
    edit(tmp_path / "gitopsmith.yaml", "size: 1", "size: 2")
    before = files(tmp_path)
    dying = (
        "import os, gitopsmith\n"
        "replace = os.replace\n"
        "os.replace = lambda a, b: os._exit(9) if 'deploy/live' in str(b) else replace(a, b)\n"
        "gitopsmith.generate('gitopsmith.yaml')"
    )
    assert subprocess.run([sys.executable, "-c", dying], cwd=tmp_path).returncode == 9
    assert b"size: 2" in files(tmp_path)["deploy/test/values/app/base.yaml"]
    run("generate", "-f", tmp_path, "--check", code=1)
    assert files(tmp_path) == before


@ENGINES
def test_an_estate_keeps_its_folder_beside_a_new_installation(engine, tmp_path):
    deployed(tmp_path, "", "{prod: }", engine)
    before = tree(tmp_path / "deploy")
    said = generate(lay_out(tmp_path, "{test: , live: {path: deploy}}", APART, engine))
    assert tree(tmp_path / "deploy") == before
    assert "run on test: kubectl apply -f deploy-test/bootstrap/" in said
    assert "BEFORE" not in said


@ENGINES
@pytest.mark.parametrize("in_git", [True, False])
def test_a_folder_whose_entries_all_go_to_one_installation_moves(engine, in_git, tmp_path):
    generate(lay_out(tmp_path, "", "{prod: }", engine))
    if in_git:
        commit(tmp_path)
    said = refused(lay_out(tmp_path, engine=engine))
    assert said.count("the generated folder moves") == 1
    assert "moves to deploy/live" in said
    assert "2. kubectl --context hub-live " in said
    assert "git rm -r deploy/.gitopsmith.lock deploy/" in said  # and not the new folders
    said = generate(tmp_path, "--allow-removal")
    assert "deploy/live" not in next(line for line in said.splitlines() if "git rm" in line)


def test_a_folder_whose_entries_are_shared_out_is_removed(tmp_path):
    deployed(tmp_path, "", PLAIN)
    said = refused(lay_out(tmp_path))
    assert "app (release app in p), on staging and prod: deploy/ is no longer generated" in said
    assert "give the installation that reads it `path: deploy`" in said
    assert "moves" not in said


def test_folders_that_move_together_each_find_their_own(tmp_path):
    deployed(tmp_path)
    git(tmp_path, "mv", "deploy", "gitops")
    said = refused(lay_out(tmp_path, project=", path: gitops"))
    assert "moves to gitops/test" in said
    assert "moves to gitops/live" in said
    assert "release app" not in said


@ENGINES
def test_an_entry_that_changes_its_installation_is_a_removal(engine, tmp_path):
    deployed(tmp_path, engine=engine)
    said = refused(lay_out(tmp_path, TWO, TOGETHER, engine))
    assert "app (release app in p), on staging: staging moves from test to live" in said
    assert "`defaults: {protect: true}`" in said
    generate(tmp_path, "--allow-removal")
    generate(tmp_path, "--check")


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize(
    ("installations", "clusters", "project", "dropped"),
    [
        ("{live: }", "{prod: {installation: live}}", "", ["test"]),
        ("{live: }", TOGETHER, "", ["test"]),
        ("", PLAIN, "", ["test", "live"]),
        ("", "{prod: }", ", path: deploy/live", ["test"]),
    ],
    ids=["with its entry", "without its entry", "back to none", "back to one folder"],
)
def test_a_dropped_installation_is_a_removal_and_is_asked_once(
    installations, clusters, project, dropped, is_deleted, tmp_path
):
    deployed(tmp_path, "{test: {rootName: mine}, live: }")
    if is_deleted:
        shutil.rmtree(tmp_path / "deploy/test")
    said = refused(lay_out(tmp_path, installations, clusters, project=project))
    assert [name for name in ("test", "live") if f"generates deploy/{name}/" in said] == dropped
    assert "push `protect: true`" in said
    assert "delete the root Application mine in argocd" in said
    assert ("rm -r deploy/test" in generate(tmp_path, "--allow-removal")) != is_deleted
    assert ("its engine still deploys it" in generate(tmp_path, "--check")) != (
        is_deleted and dropped == ["test"]
    )
    for name in dropped:
        shutil.rmtree(tmp_path / "deploy" / name, ignore_errors=True)
    assert "no longer" not in generate(commit(tmp_path), "--check")


def test_a_dropped_installation_is_noticed_outside_git_and_in_another_repo(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    generate(lay_out(source))
    generate(lay_out(tmp_path / "named", "{test: {rootName: mine}, live: }"))
    said = refused(lay_out(tmp_path / "named", "{live: }", "{prod: {installation: live}}"))
    assert "no longer generates deploy/test/" in said
    generate(source, "-o", target)
    shutil.rmtree(commit(target) / "deploy/test")
    lay_out(source, "{live: }", "{prod: {installation: live}}")
    assert "no longer generates deploy/test/" in refused(source)
    assert "no longer generates deploy/test/" in refused(source, "-o", target)


def test_a_narrowed_run_keeps_the_consent_to_drop_a_folder(tmp_path):
    deployed(tmp_path)
    generate(
        lay_out(tmp_path, "{live: , new: }", "{prod: {installation: live}}"), "--allow-removal"
    )
    edit(tmp_path / "gitopsmith.yaml", "size: 1", "size: 2")
    generate(tmp_path, "--installation", "live")
    generate(tmp_path, "--check")


def test_the_installations_of_another_spec_are_left_alone(tmp_path):
    generate(lay_out(tmp_path / "team"))
    commit(tmp_path)
    generate(tmp_path / "team", "--allow-removal")  # its paths now start at the top of the repo
    commit(tmp_path)
    assert "no longer" not in generate(lay_out(tmp_path))
    shutil.rmtree(commit(tmp_path) / "team")
    generate(tmp_path, "--check")


def test_a_folder_that_goes_with_another_project_is_not_a_new_installations(tmp_path):
    deployed(tmp_path, "{test: }", "{staging: {installation: test}}")
    other = lay_out(tmp_path / "team", "", "{prod: }")
    edit(other / "gitopsmith.yaml", "name: p", "name: other")
    generate(other)
    shutil.rmtree(commit(tmp_path) / "team")
    assert "uninstall" not in generate(lay_out(tmp_path))


def test_data_is_compared_with_the_same_installation_of_the_earlier_spec(tmp_path):
    services = "defaults: {}\n        services: {db: {chart: {path: db}, values: {persist: true}}}"
    spec(tmp_path, "", CHARTS)
    deployed(tmp_path, more=services)
    edit(tmp_path / "gitopsmith.yaml", "true}", "true}, overrides: {prod: {values: {persist: no}}}")
    assert "PersistentVolumeClaim data of db (release db), on prod: it leaves" in refused(tmp_path)


@pytest.mark.parametrize(
    ("second", "clashes"),
    [
        ("{context: hub}", True),
        ("{context: hub, rootName: other}", True),
        ("{context: hub, argocd: {namespace: other}}", False),
        ("{context: hub, engine: fleet}", False),
    ],
)
def test_two_installations_may_not_be_one_engine(second, clashes, tmp_path):
    lay_out(tmp_path, f"{{test: {{context: hub}}, live: {second}}}")
    said = run("generate", "-f", tmp_path, code=int(clashes)).stderr
    assert ("test and live are the same Argo CD, in argocd on hub" in said) == clashes


def test_two_installations_may_not_share_a_workspace(tmp_path):
    same = "{test: {context: hub}, live: {context: hub}}"
    assert "in fleet-default on hub" in refused(lay_out(tmp_path, same, engine="fleet"))
    generate(lay_out(tmp_path, same, APART.replace("live}", "live, workspace: two}"), "fleet"))


def test_init_does_not_write_over_the_folders_of_installations(tmp_path):
    generate(lay_out(tmp_path))
    (tmp_path / "gitopsmith.yaml").unlink()
    before = files(tmp_path)
    assert "generated from another spec" in run("init", tmp_path, "--defaults", code=1).stderr
    assert files(tmp_path) == before


def test_eject_leaves_every_folder_or_none(tmp_path):
    deployed(tmp_path, "{test: {context: hub}, live: {engine: fleet}}")
    edit(tmp_path / "deploy/test/values/app/base.yaml", "size: 1", "size: 7")
    (tmp_path / "deploy/live/bootstrap/gitrepo.yaml").unlink()
    before = files(tmp_path)
    assert "deleted by hand" in run("eject", "-f", tmp_path, code=1).stderr
    assert files(tmp_path) == before

    git(tmp_path, "checkout", "deploy/live")
    said = run("eject", "-f", tmp_path).stderr
    assert "kubectl --context hub apply -f deploy/test/bootstrap/" in said
    assert "run on live: kubectl apply -f deploy/live/bootstrap/" in said
    left = generated(tmp_path / "deploy")
    assert left["test/values/app/base.yaml"] == b"size: 7\n"
    assert b"size: 1" in b"".join(text for path, text in left.items() if path.startswith("live/"))
    assert not any("gitopsmith" in path or b"Generated" in text for path, text in left.items())
