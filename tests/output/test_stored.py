"""What a release has written goes on working. The files in stored/ are never renewed."""

from pathlib import Path

import pytest

from support import copy_case, run, write

LOCK = "deploy/.gitopsmith.lock"
STORED = sorted(Path(__file__).with_name("stored").glob("*.lock"))


@pytest.mark.parametrize("lock", STORED, ids=lambda path: path.stem)
def test_an_upgrade_reads_the_lock_file_and_renames_nothing(tmp_path, lock):
    case, engine, _ = lock.stem.split(".")
    root = write(copy_case(case, tmp_path), {LOCK: lock.read_bytes()})
    run("generate", "-f", root, "--engine", engine)
    installed = {line for line in lock.read_text().splitlines() if line.startswith("install ")}
    assert installed
    assert installed <= set((root / LOCK).read_text().splitlines())
