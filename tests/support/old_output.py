"""What release 0.2.0 generated from the specs of some tests, which then upgrade it.

The folders are stored, since a checkout may lack the history. After you change such a spec, run its
test with RECORD=1, which has that release generate it again.
"""

import io
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from support import ROOT, tree

RELEASE = "5296a4c"
STORED = Path(__file__).with_name("stored")


def lay_out_old_output(name, specs, engine):
    """Give the folder of some specs the `deploy/` that is stored under a name."""
    archive, repo = STORED / f"{name}.{engine}.tar.xz", specs[0].parent
    if os.environ.get("RECORD"):
        _generate_with_release(specs, engine)
        archive.write_bytes(_packed(tree(repo / "deploy")))
    with tarfile.open(archive) as files:
        files.extractall(repo / "deploy", filter="data")


def _generate_with_release(specs, engine):
    command = ["git", "-C", ROOT, "archive", RELEASE, "generator", "templates"]
    source = subprocess.run(command, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(source)) as files:
        files.extractall(folder, filter="data")
        environment = os.environ | {"PYTHONPATH": f"{folder}/generator"}
        for spec in specs:
            command = [sys.executable, "-m", "gitopsmith", "generate", f"--engine={engine}"]
            subprocess.run([*command, "-f", spec], env=environment, cwd=folder, check=True)


def _packed(files):
    """An archive with no times or owners, so that equal files give equal bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in sorted(files.items()):
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return lzma.compress(buffer.getvalue())
