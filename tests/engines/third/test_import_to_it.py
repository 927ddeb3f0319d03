"""`import` to an engine that has no importer."""

import subprocess
import sys
from pathlib import Path

from support import write
from support.fleet_repos import gitrepo, remote

_WITH_TOY = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
from gitopsmith import engines
engines.REGISTRY["toy"] = "toy"
from gitopsmith.cli import main
main()
"""


def test_it_gives_a_message_and_writes_nothing(tmp_path):
    write(tmp_path / "old", remote() | {"repo.yaml": gitrepo(targets="[{clusterName: dev}]")})
    command = [sys.executable, "-c", _WITH_TOY, "import", "old", "-o", "new", "--engine", "toy"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "error: import cannot read a repo for toy" in done.stderr
    assert not (tmp_path / "new").exists()
