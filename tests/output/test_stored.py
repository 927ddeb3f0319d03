"""What a release has written goes on working. The files in stored/ are never renewed."""

from pathlib import Path

import pytest

from support import copy_case, edit, run, tree, write

STORED = Path(__file__).with_name("stored")
LOCKS = [*sorted(STORED.glob("*.v1.lock")), *sorted(STORED.glob("*.v2"))]


def installs(files):
    lines = b"".join(text for path, text in files.items() if path.endswith(".lock")).splitlines()
    return {line for line in lines if line.startswith(b"install ")}


@pytest.mark.parametrize("lock", LOCKS, ids=lambda path: path.name)
def test_an_upgrade_reads_the_lock_and_renames_nothing(tmp_path, lock):
    case, engine, version = lock.name.split(".")[:3]
    files = tree(lock) if lock.is_dir() else {".gitopsmith.lock": lock.read_bytes()}
    root = copy_case(case, tmp_path)
    write(root / "deploy", files)
    output = run("generate", "-f", root, "--engine", engine).stderr
    assert installs(files)
    assert installs(files) <= installs(tree(root / "deploy"))
    assert ("upgrades the releases once" in output) == ((engine, version) == ("fleet", "v1"))
    assert "once" not in run("generate", "-f", root, "--engine", engine).stderr


def test_a_workspace_keeps_the_folder_that_a_lock_of_version_1_shows(tmp_path):
    root = copy_case("iot", tmp_path)
    write(root, {"deploy/.gitopsmith.lock": (STORED / "iot.fleet.v1.lock").read_bytes()})
    spec = root / "gitopsmith.yaml"
    edit(spec, "engine: fleet", "fleet: {workspace: other}")
    for cluster in "dev", "prod-eu", "prod-us":
        edit(spec, f"\n  {cluster}:\n", f"\n  {cluster}:\n    workspace: fleet-default\n")
    run("generate", "-f", root)
    assert (root / "deploy/bundles/sensors-backend").is_dir()
