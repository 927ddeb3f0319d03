"""The generator that sent every value through Fleet's ConfigMap, from this repo's history."""

import io
import os
import subprocess
import sys
import tarfile

from support import ROOT, cannot_run

COMMIT = "5296a4c"


def generate_with_old(spec, scratch, engine="fleet"):
    """Run its `generate`. It is unpacked in `scratch`, which must lie outside the spec's repo."""
    command = ["git", "-C", ROOT, "archive", COMMIT, "generator", "templates"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        cannot_run(f"this clone lacks the commit {COMMIT}: run git fetch --unshallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(scratch, filter="data")
    environment = os.environ | {"PYTHONPATH": str(scratch / "generator")}
    command = [sys.executable, "-m", "gitopsmith", "generate", "-f", spec, "--engine", engine]
    subprocess.run(command, env=environment, cwd=scratch, check=True, capture_output=True)
