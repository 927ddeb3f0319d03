"""The guard on removals judges by what is deployed. Here that is the last commit."""

import re
import shutil
import subprocess

import pytest

from support import edit, generated, run, tree, write
from support.preview import commit, git, spec

ENGINES = pytest.mark.parametrize("engine", ["fleet", "argocd"])
CLAIM = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data%s}}"
OTHER = "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}"


def started(root, engine="fleet", files=None, app="{values: {a: 1}}"):
    body = f"""
        project: {{name: p, repo: "https://git.example.com/p.git", engine: {engine}}}
        clusters:
          dev:
          prod:
        services:
          app: {app}
          db: {{values: {{b: 1}}}}
    """
    run("generate", "-f", spec(root, body, files))
    return root


def change(repo, old, new):
    edit(repo / "gitopsmith.yaml", old, new)


def generate(repo, *flags):
    return run("generate", "-f", repo, *flags).stderr


def refused(repo, *flags):
    before = tree(repo / "deploy")
    output = run("generate", "-f", repo, *flags, code=1).stderr
    assert tree(repo / "deploy") == before
    return output


@ENGINES
@pytest.mark.parametrize(
    ("lost", "is_committed"),
    [
        ("deploy", False),
        ("deploy", True),
        ("*.lock", False),
        ("*.lock", True),
    ],
)
def test_a_lost_lock_does_not_let_a_cluster_go_unasked(engine, lost, is_committed, tmp_path):
    repo = commit(started(tmp_path / "repo", engine))
    git(repo, "rm", "-r", lost)
    if is_committed:
        commit(repo)
    change(repo, "  prod:\n", "")
    assert "app (release app in p), on prod" in refused(repo, "--force")
    generate(repo, "--allow-removal")
    generate(repo, "-o", tmp_path / "fresh")
    assert generated(repo / "deploy") == tree(tmp_path / "fresh/deploy")


@ENGINES
def test_a_lost_block_of_the_lock_does_not_let_its_service_go(engine, tmp_path):
    repo = commit(started(tmp_path, engine))
    lock = repo / "deploy/.gitopsmith.lock"
    lock.write_text(re.sub(r"# db\n(.+\n)+", "", lock.read_text()))
    change(repo, "  db: {values: {b: 1}}\n", "")
    assert "db (release db in p)" in refused(repo, "--force")


@ENGINES
def test_a_lock_that_git_has_put_there_allows_nothing(engine, tmp_path):
    repo = commit(started(tmp_path, engine))
    change(repo, "  prod:\n", "  prod:\n  edge:\n")
    generate(repo)
    git(commit(repo), "restore", "--source", "HEAD~", ".")
    assert "app (release app in p), on edge" in refused(repo)
    refused(repo, "--check")
    assert "uninstalls app" in generate(repo, "--allow-removal")
    generate(repo, "--check")


@pytest.mark.parametrize("command", ["merge --no-ff --no-commit", "cherry-pick", "rebase main"])
def test_a_removal_that_another_branch_has_allowed_is_not_asked_about(command, tmp_path):
    repo = commit(started(tmp_path))
    git(repo, "checkout", "-b", "theirs")
    change(repo, "  db: {values: {b: 1}}\n", "")
    generate(repo, "--allow-removal")
    commit(write(repo, {"notes": "theirs"}))
    git(repo, "checkout", "-B", "main", "HEAD~")
    commit(write(repo, {"notes": "ours"}))
    with pytest.raises(subprocess.CalledProcessError):  # over the notes
        git(repo, *command.split(), "theirs")
    generate(repo, "--check")


def test_a_deleted_folder_comes_back_with_the_same_bundle_names(tmp_path):
    repo = started(tmp_path)
    change(repo, "  prod:\n", "  prod:\n  second: {target: prod}\n")
    change(repo, "{a: 1}", "{a: 1}, namespace: << cluster.name >>")
    change(repo, "{b: 1}", "{b: 1}, namespace: << cluster.name >>")
    generate(repo, "--allow-removal")
    change(repo, "  prod:\n", "")
    generate(repo, "--allow-removal")
    before = tree(commit(repo) / "deploy")
    shutil.rmtree(repo / "deploy")
    generate(repo)
    assert "bundles/p-app-second/fleet.yaml" in before
    assert tree(repo / "deploy") == before


@ENGINES
def test_a_removal_that_was_allowed_is_not_asked_about_again(engine, tmp_path):
    repo = commit(started(tmp_path, engine))
    change(repo, "  db: {values: {b: 1}}\n", "")
    generate(repo, "--allow-removal")
    change(repo, "a: 1", "a: 2")
    assert "uninstall" not in generate(repo)
    change(repo, "  prod:\n", "")
    output = refused(repo)
    assert "app (release" in output
    assert "db (release" not in output


@ENGINES
def test_what_was_never_committed_is_not_installed(engine, tmp_path):
    repo = commit(started(tmp_path, engine))
    change(repo, "  db:", "  new:\n  db:")
    generate(repo)
    change(repo, "  new:\n", "")
    generate(repo)
    assert not git(repo, "status", "--porcelain")


@ENGINES
@pytest.mark.parametrize("is_committed", [False, True])
def test_protect_counts_once_it_is_committed(engine, is_committed, tmp_path):
    repo = commit(started(tmp_path, engine))
    change(repo, "{values: {b: 1}}", "{protect: true}")
    generate(repo)
    if is_committed:
        commit(repo)
    change(repo, "  db: {protect: true}\n", "")
    output = refused(repo)
    assert ("workloads stay" in output) == is_committed
    assert ("first push `protect: true`" in output) != is_committed
    assert ("agent that was offline" in output) == (is_committed and engine == "fleet")


def test_outside_git_protect_counts_if_it_was_pushed(tmp_path):
    repo = started(tmp_path, app="{protect: true}")
    change(repo, "  app: {protect: true}\n", "")
    assert "workloads stay, if `protect` has been pushed" in refused(repo)


@ENGINES
@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "Namespace", "CustomResourceDefinition"])
@pytest.mark.parametrize(
    "goes",
    [
        {},
        {"  app: {manifests: m": "  app: {manifestsBefore: held.yaml, manifests: m"},
        {"{values: {b: 1}}": "{manifests: held.yaml}"},
    ],
    ids=["away", "to another part", "to another service"],
)
def test_an_object_that_holds_data_and_leaves_its_release_is_a_removal(
    engine, kind, goes, tmp_path
):
    held = (CLAIM % "").replace("PersistentVolumeClaim", kind)
    files = {"m/held.yaml": held, "m/other.yaml": OTHER}
    repo = commit(started(tmp_path, engine, files, "{manifests: m}"))
    (repo / "m/held.yaml").rename(repo / "held.yaml")
    for old, new in goes.items():
        change(repo, old, new)
    if (engine, kind) == ("fleet", "CustomResourceDefinition"):  # Fleet keeps every CRD
        assert "uninstall" not in generate(repo)
        return
    line = f"the {kind} data of app (release app-manifests), on dev and prod: it leaves"
    assert line in refused(repo, "--force")
    assert line in run("diff", "-f", repo).stdout
    assert line in generate(repo, "--allow-removal")


@ENGINES
def test_a_claim_that_leaves_a_kustomization_is_a_removal(engine, tmp_path):
    files = {"k/claim.yaml": CLAIM % "", "k/other.yaml": OTHER}
    files["k/kustomization.yaml"] = "resources: [claim.yaml, other.yaml]"
    repo = commit(started(tmp_path, engine, files, "{chart: null, kustomize: k}"))
    edit(repo / "k/kustomization.yaml", "claim.yaml, ", "")
    assert "the PersistentVolumeClaim data of app (release app)" in refused(repo)


@ENGINES
def test_other_objects_may_go_and_any_may_change_its_file(engine, tmp_path):
    files = {"m/claim.yaml": CLAIM % "", "m/other.yaml": OTHER}
    repo = commit(started(tmp_path, engine, files, "{manifests: m}"))
    (repo / "m/claim.yaml").replace(repo / "m/other.yaml")
    assert "uninstall" not in generate(repo)


@pytest.mark.parametrize(
    ("engine", "annotation", "keeps"),
    [
        ("fleet", "helm.sh/resource-policy: keep", True),
        ("argocd", "argocd.argoproj.io/sync-options: Prune=false", True),
        ("fleet", "argocd.argoproj.io/sync-options: Prune=false", False),
    ],
)
def test_an_object_may_go_once_the_annotation_that_keeps_it_is_committed(
    engine, annotation, keeps, tmp_path
):
    files = {"m/claim.yaml": CLAIM % "", "m/other.yaml": OTHER}
    repo = commit(started(tmp_path, engine, files, "{manifests: m}"))
    write(repo, {"m/claim.yaml": CLAIM % f", annotations: {{{annotation}}}"})
    generate(repo)
    (repo / "m/claim.yaml").unlink()
    assert "PersistentVolumeClaim data" in refused(repo)
    git(repo, "commit", "-m", "keep", "deploy")
    run("generate", "-f", repo, code=0 if keeps else 1)


@ENGINES
@pytest.mark.parametrize("how", ["git mv", "committed git mv", "left behind", "deleted", "sed"])
def test_a_new_path_is_refused_with_safe_steps(engine, how, tmp_path):
    repo = commit(started(tmp_path, engine))
    change(repo, "name: p,", "name: p, path: gitops,")
    if how == "deleted":
        shutil.rmtree(repo / "deploy")
    elif how != "left behind":
        git(repo, "mv", "deploy", "gitops")
    if how == "committed git mv":
        commit(repo)
    if how == "sed":
        edit(next(repo.glob("gitops/bootstrap/*")), " deploy/", " gitops/")
    first = "kubectl patch gitrepo p" if engine == "fleet" else "kubectl apply -f gitops/bootstrap/"
    output = refused(repo, "--force")
    assert "the generated folder moves to gitops" in output
    assert f"2. {first}" in output
    assert ("git rm -r deploy" in output) == (how == "left behind")
    assert "unless it reads gitops/" in run("diff", "-f", repo).stdout
    assert f"BEFORE you push, or all is uninstalled, run: {first}" in generate(
        repo, "--allow-removal", "--force"
    )
    change(repo, "a: 1", "a: 2")
    assert "BEFORE" not in generate(repo)
    change(repo, "  prod:\n", "")
    assert "on prod: it is no longer deployed there" in refused(repo)


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_new_path_is_refused_outside_git_too(is_moved, tmp_path):
    repo = started(tmp_path)
    change(repo, "name: p,", "name: p, path: gitops,")
    if is_moved:
        (repo / "deploy").rename(repo / "gitops")
    assert "moves to gitops" in refused(repo)


def test_a_move_needs_no_flag_where_the_committed_git_repo_reads_both_folders(tmp_path):
    repo = started(tmp_path)
    change(repo, "name: p,", "name: p, fleet: {gitRepo: {paths: [gitops/bundles]}},")
    generate(repo)
    git(commit(repo), "mv", "deploy", "gitops")
    change(repo, "name: p,", "name: p, path: gitops,")
    assert "BEFORE" not in generate(repo)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("paths:\n    - deploy/bundles", 'paths: ["deploy/bundles"]'),
        ("  branch: main\n", "<<<<<<< ours\n  branch: a\n=======\n  branch: b\n>>>>>>> theirs\n"),
    ],
    ids=["another spelling", "a conflict"],
)
def test_a_committed_root_that_still_reads_its_folder_has_not_moved(old, new, tmp_path):
    repo = started(tmp_path)
    edit(repo / "deploy/bootstrap/gitrepo.yaml", old, new)
    assert "BEFORE" not in generate(commit(repo), "--force")


@pytest.mark.parametrize("default", ["two", "unused"])
def test_a_new_default_workspace_moves_no_bundle(default, tmp_path):
    repo = started(tmp_path)
    change(repo, "dev:", "dev: {workspace: fleet-default}")
    change(repo, "prod:", "prod: {workspace: two}")
    generate(repo, "--allow-removal")
    change(repo, "name: p,", f"name: p, fleet: {{workspace: {default}}},")
    assert "up to date" in generate(repo)


def test_a_checkout_that_git_cannot_read_stops_the_run(tmp_path):
    repo = write(started(tmp_path), {".git": "gitdir: nowhere"})
    assert "git cannot read" in refused(repo, "--check")
    change(repo, "  prod:\n", "")
    assert "git cannot read" in refused(repo, "--allow-removal")
