"""What a release has written goes on working. The files in stored/ are never renewed."""

from pathlib import Path

import pytest

from gitopsmith.engines.installed import InstalledObject, InstalledRoot
from gitopsmith.output.past import Snapshot
from gitopsmith.system.source import WorkTree
from support import copy_case, copy_case_for_fleet, edit, run, tree, write

STORED = Path(__file__).with_name("stored")
LOCKS = [*sorted(STORED.glob("*.v1.lock")), *sorted(STORED.glob("*.v2"))]


def installs(folder):
    """What today's code reads from a lock, in the fields of format 1."""
    return set(map(as_fields, Snapshot.within(WorkTree(folder), "deploy").lock.installed))


def as_fields(item):
    if isinstance(item, InstalledRoot):
        return "-", "-", False, item.engine, item.name, item.namespace, "-", "-"
    engine = "object" if isinstance(item, InstalledObject) else item.installer
    names = item.name, item.namespace, item.release, item.where
    return item.service, item.entry, item.protected, engine, *names


def as_stored(files):
    """What the lines of format 1 and 2 say, read without the code under test."""
    lines = b"".join(files.values()).decode().splitlines()
    fields = (line.split(" ", 8)[1:] for line in lines if line.startswith("install "))
    return {(service, entry, kind == "protected", *rest) for service, entry, kind, *rest in fields}


@pytest.mark.parametrize("lock", LOCKS, ids=lambda path: path.name)
def test_an_upgrade_reads_the_lock_and_renames_nothing(tmp_path, lock):
    case, engine = lock.name.split(".")[:2]
    files = tree(lock) if lock.is_dir() else {".gitopsmith.lock": lock.read_bytes()}
    root = (copy_case_for_fleet if engine == "fleet" else copy_case)(case, tmp_path)
    write(root / "deploy", files)
    assert installs(root) == as_stored(files) != set()
    assert "CHANGELOG.md" in run("generate", "-f", root, "--engine", engine).stderr
    assert as_stored(files) <= installs(root)
    assert not (root / "deploy/.locks").exists()
    assert "CHANGELOG.md" not in run("generate", "-f", root, "--engine", engine).stderr


def test_a_workspace_keeps_the_folder_that_a_lock_of_version_1_shows(tmp_path):
    root = copy_case("iot", tmp_path)
    write(root, {"deploy/.gitopsmith.lock": (STORED / "iot.fleet.v1.lock").read_bytes()})
    spec = root / "gitopsmith.yaml"
    edit(spec, "engine: fleet", "fleet: {workspace: other}")
    for cluster in "dev", "prod-eu", "prod-us":
        edit(spec, f"\n  {cluster}:\n", f"\n  {cluster}:\n    workspace: fleet-default\n")
    run("generate", "-f", root)
    assert (root / "deploy/bundles/sensors-backend").is_dir()
