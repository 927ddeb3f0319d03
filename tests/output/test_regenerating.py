"""The rules of docs/guides/regenerate.md."""

import errno
import os
import shutil
import subprocess
import sys

import pytest

from support import copy_case, copy_case_for_fleet, edit, run, tree, write

BASE = "deploy/bundles/sensors-backend/fleet.yaml"
LOCK = "deploy/.gitopsmith.lock"


@pytest.fixture
def repo(tmp_path):
    repo = copy_case("iot", tmp_path)
    run("generate", "-f", repo)
    return repo


def change(repo, old, new):
    edit(repo / "gitopsmith.yaml", old, new)


def refused(repo, *flags):
    before = tree(repo)
    result = run("generate", "-f", repo, *flags, code=1)
    assert tree(repo) == before
    return result.output


def fresh(repo, tmp_path):
    run("generate", "-f", repo, "-o", tmp_path / "fresh")
    return tree(tmp_path / "fresh/deploy")


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_the_same_spec_gives_the_same_bytes(engine, tmp_path):
    trees = []
    for seed, newline in (("1", b"\n"), ("2", b"\r\n")):
        repo = copy_case("iot", tmp_path / seed)
        write(repo, {path: data.replace(b"\n", newline) for path, data in tree(repo).items()})
        command = [sys.executable, "-m", "gitopsmith", "generate", "--engine", engine]
        env = os.environ | {"PYTHONHASHSEED": seed, "LC_ALL": "C" if seed == "1" else "C.UTF-8"}
        subprocess.run(command, cwd=repo / "manifests", env=env, check=True, capture_output=True)
        trees.append(tree(repo / "deploy"))
    assert trees[0] == trees[1]


def test_unchanged_files_are_not_touched(repo):
    def stamps():
        return {name: (repo / name).stat().st_ino for name in tree(repo)}

    for name in tree(repo):
        os.link(repo / name, repo.parent / name.replace("/", "_"))  # so that no inode is reused
    before, files = stamps(), tree(repo)
    assert "up to date" in run("generate", "-f", repo).stderr
    assert stamps() == before
    change(repo, "memory: 2Gi", "memory: 3Gi")
    run("generate", "-f", repo)
    touched = {name for name, stamp in stamps().items() if stamp != before[name]}
    changed = {name for name, content in tree(repo).items() if content != files[name]}
    assert touched == changed - {"gitopsmith.yaml"}


def test_a_crlf_checkout_is_not_a_change(repo):
    write(repo, {path: data.replace(b"\n", b"\r\n") for path, data in tree(repo).items()})
    run("generate", "-f", repo, "--check")
    change(repo, '"2.10"', '"2.11"')
    run("generate", "-f", repo)


def test_stale_files_go_and_other_files_never_do(repo, tmp_path):
    write(repo, {"deploy/notes.md": "mine", "deploy/values/embedded/mine.yaml": "a: 1"})
    change(repo, "only: [dev]", "only: []")
    run("generate", "-f", repo, "--allow-removal", "--force")
    assert not (repo / "deploy/bundles/sensors-embedded").exists()
    mine = {"notes.md": b"mine", "values/embedded/mine.yaml": b"a: 1"}
    assert tree(repo / "deploy") == fresh(repo, tmp_path) | mine


@pytest.mark.parametrize(
    ("path", "belongs"),
    [
        (BASE, "services.backend (gitopsmith.yaml:"),
        ("deploy/values/shared-production.yaml", "groups.production.shared"),
        ("deploy/values/backend/group-production.yaml", "services.backend.overrides.production"),
        ("deploy/bundles/sensors-backend/sensors-backend/values.yaml", "charts/app/values.yaml"),
        ("deploy/bootstrap/gitrepo.yaml", "project.fleet.gitRepo"),
    ],
)
def test_a_hand_edit_stops_the_run_and_says_where_it_belongs(path, belongs, repo):
    original = (repo / path).read_bytes()
    write(repo, {path: original + b"extra: 1\n"})
    output = refused(repo)
    assert f"{path}: error: this generated file was edited by hand" in output
    assert f"the edit belongs in {belongs}" in output
    run("generate", "-f", repo, "--force")
    assert (repo / path).read_bytes() == original


def test_an_edited_stale_file_and_a_foreign_file_stop_the_run(repo):
    stale, foreign = "sensors-embedded/fleet.yaml", "sensors-new/fleet.yaml"
    write(repo / "deploy/bundles", {stale: "a: 1", foreign: "b: 2"})
    change(repo, "  embedded:", "  new:")
    output = refused(repo, "--allow-removal")
    assert f"{stale}: error: this file is no longer generated" in output
    assert f"{foreign}: error: this file is in the way" in output


def test_a_deleted_file_is_restored(repo):
    before = tree(repo)
    (repo / BASE).unlink()
    run("generate", "-f", repo)
    assert tree(repo) == before


@pytest.mark.parametrize(
    ("old", "new", "listed"),
    [
        (
            "only: [dev]",
            "only: [prod-eu]",
            "embedded (release embedded in sensors), on dev: it is no",
        ),
        ("release: influxdb2", "release: influx", "protected, so its workloads stay"),
        (
            "  frontend:\n",
            "  frontend:\n    release: web\n",
            "release changes from frontend to web",
        ),
        ("namespace: traefik", "namespace: edge", "namespace changes from traefik to edge"),
        ("  frontend:\n", "  frontend:\n    names: {chart: web}\n", "from sensors-frontend to web"),
        ("engine: fleet", "engine: argocd", "changes from fleet to argocd"),
        ("engine: fleet", "rootName: other", "the GitRepo sensors in fleet-default"),
        ("  dev:\n", "  dev:\n    target: c-x7\n", "from fleet-default/dev to fleet-default/c-x7"),
        ("engine: fleet", "fleet: {targetLabel: site}", "to fleet-default/site=dev"),
        ("    manifests: manifests/emqx\n", "", "emqx (release emqx-manifests in sensors)"),
    ],
)
def test_a_change_that_uninstalls_needs_allow_removal(old, new, listed, repo, tmp_path):
    change(repo, old, new)
    assert listed in refused(repo)
    assert listed in refused(repo, "--force")
    assert listed in run("generate", "-f", repo, "--allow-removal").stderr
    assert tree(repo / "deploy") == fresh(repo, tmp_path)


@pytest.mark.parametrize(
    "new", ["  argocd: {layout: applications}\n", "  argocd: {namespace: argo}\n"]
)
def test_a_new_argo_cd_layout_or_home_is_a_removal(new, tmp_path):
    run("generate", "-f", repo := copy_case("two-envs", tmp_path))
    change(repo, "project:\n", f"project:\n{new}")
    assert "would uninstall" in refused(repo)


@pytest.mark.parametrize(("layout", "code"), [("applicationsets", 1), ("applications", 0)])
def test_an_application_that_keeps_its_name_goes_with_a_renamed_set(layout, code, tmp_path):
    repo = copy_case("iot", tmp_path)
    change(repo, "engine: fleet", f"engine: argocd\n  argocd: {{layout: {layout}}}")
    run("generate", "-f", repo)
    kept = "release: embedded\n    names: {chart: sensors-embedded-*}"
    change(repo, "  embedded:", f"  renamed:\n    {kept}")
    assert ("would uninstall" in run("generate", "-f", repo, code=code).stderr) == bool(code)


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_adding_an_entry_a_service_or_a_part_removes_nothing_and_keeps_bootstrap(engine, tmp_path):
    repo = copy_case_for_fleet("two-envs", tmp_path)
    run("generate", "-f", repo, "--engine", engine)
    bootstrap = tree(repo / "deploy/bootstrap")
    # By its name and its place, this entry would be the one that has the plain bundle names.
    change(repo, "clusters:\n", "clusters:\n  main:\n  other:\n")
    more = '  new: {chart: {repo: "https://c.example.com", name: new, version: 1.0.0}}\n'
    edit(
        repo / "teams/web.yaml",
        "  web:\n",
        f"{more}  web:\n    secrets: {{store: s, keys: {{k: v}}}}\n",
    )
    run("generate", "-f", repo, "--engine", engine)
    run("generate", "-f", repo, "--engine", engine, "--check")
    assert tree(repo / "deploy/bootstrap") == bootstrap


def test_removing_an_entry_does_not_rename_its_neighbour(tmp_path):
    run("generate", "-f", repo := copy_case_for_fleet("two-envs", tmp_path), "--engine", "fleet")
    change(repo, "  staging:\n    target: main\n", "")
    change(repo, "clusters:", "groups: {staging: }\nclusters:")
    output = run("generate", "-f", repo, "--engine", "fleet", "--allow-removal").stderr
    assert "on production:" not in output
    assert (repo / "deploy/bundles/reviews-api-production").is_dir()


def test_switching_the_value_mode_removes_no_service(repo):
    change(repo, "engine: fleet", "fleet: {values: inline}")
    run("generate", "-f", repo)


def test_check_writes_nothing_and_lists_what_is_out_of_date(repo, tmp_path):
    run("generate", "-f", repo, "--check")
    change(repo, '"2.10"', '"2.11"')
    assert f"update {BASE}" in refused(repo, "--check")
    run("generate", "-f", repo, "--check", "-o", tmp_path / "a/b", code=1)
    assert not (tmp_path / "a").exists()


def test_an_invalid_spec_writes_nothing(repo):
    change(repo, '"2.10"', '"2.11"')
    change(repo, "shared.mqtt.username >>", "shared.nothing >>")
    assert "shared.nothing is not defined" in refused(repo)


@pytest.mark.parametrize("first", ["file", "folder"])
def test_a_file_of_a_chart_may_become_a_folder_and_back(first, repo, tmp_path):
    forms = {"file": "charts/app/files/config", "folder": "charts/app/files/config/a/b.txt"}
    write(repo, {forms.pop(first): "one"})
    run("generate", "-f", repo)
    shutil.rmtree(repo / "charts/app/files")
    write(repo, dict.fromkeys(forms.values(), "two"))
    run("generate", "-f", repo)
    assert tree(repo / "deploy") == fresh(repo, tmp_path)


@pytest.mark.parametrize(
    "mine", ["deploy/bundles/sensors-new", "deploy/bundles/sensors-new/fleet.yaml/notes.md"]
)
def test_no_flag_removes_a_foreign_file_where_a_folder_must_go_or_the_reverse(mine, repo):
    write(repo, {mine: "mine"})
    change(repo, "  embedded:", "  new:")
    assert f"{mine} is in the way" in refused(repo, "--force", "--allow-removal")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("api.us.example.com", "api.uk.example.com"),
        ("    # emqx\n", "    # mine\n    # emqx\n"),
        ("        # redis\n        # needs nothing here\n\n", ""),
    ],
    ids=["changed", "added", "cut"],
)
def test_a_hand_edit_shows_in_a_file_that_all_services_share(old, new, repo):
    edit(repo / "deploy/bundles/sensors-values-prod-us/fleet.yaml", old, new)
    assert "edited by hand" in refused(repo)


def test_a_copy_of_a_generated_file_is_refused_where_the_engine_reads_it(repo):
    write(repo, {"deploy/values/mine.yaml": (repo / BASE).read_bytes()})
    assert "mine" not in run("generate", "-f", repo).stderr
    assert (repo / "deploy/values/mine.yaml").exists()
    read = (
        "deploy/apps/mine.yaml" if (repo / "deploy/apps").exists() else "deploy/bundles/mine.yaml"
    )
    write(repo, {read: (repo / BASE).read_bytes()})
    assert "the engine reads it, but no lock lists it" in refused(repo)


def test_after_a_full_disk_at_any_point_the_next_run_completes(repo, tmp_path, monkeypatch):
    change(repo, "  embedded:", "  renamed:")
    write_bytes, step = os.write, 0
    while True:
        copy, calls = shutil.copytree(repo, tmp_path / f"try{step}"), iter(range(step))

        def failing(handle, content, calls=calls):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return write_bytes(handle, content)

        with monkeypatch.context() as patch:
            patch.setattr(os, "write", failing)
            try:
                output = run("generate", "-f", copy, "--allow-removal", code=1).stderr
            except AssertionError:
                break  # there were no more writes to fail
        assert "No space left on device" in output
        # The spec moves on meanwhile, so what was half written is stale too.
        change(copy, "  renamed:", "  again:")
        run("generate", "-f", copy, "--allow-removal")
        assert tree(copy / "deploy") == fresh(copy, tmp_path / str(step))
        step += 1
    assert step > 5


@pytest.mark.parametrize("step", [0, 1, 9, 50])
def test_after_a_kill_the_next_run_completes(step, tmp_path):
    repo = copy_case("iot", tmp_path)
    dying = (
        "import itertools, os, gitopsmith\n"
        "write, calls = os.write, itertools.count()\n"
        f"os.write = lambda *args: write(*args) if next(calls) < {step} else os._exit(9)\n"
        "gitopsmith.generate('gitopsmith.yaml')"
    )
    assert subprocess.run([sys.executable, "-c", dying], cwd=repo).returncode == 9
    change(repo, "enabled: true", "enabled: false")
    run("generate", "-f", repo)
    assert tree(repo / "deploy") == fresh(repo, tmp_path)


def test_a_lock_file_from_a_later_release_is_refused(repo):
    edit(repo / LOCK, "version 3", "version 4")
    assert "upgrade gitopsmith" in refused(repo, "--force")


def test_the_summary_names_the_folder_under_another_root(repo, tmp_path):
    out = tmp_path / "elsewhere"
    assert f"{out}/deploy/ is out of date" in refused(repo, "-o", out, "--check")
    assert run("generate", "-f", repo, "-o", out).stderr.startswith(f"{out}/deploy/: ")
