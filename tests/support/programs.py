"""The outside programs that tests start, and what becomes of a test that cannot have one."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, cannot_run

TOOLS = ROOT / ".tools"
PYTHON_BIN = Path(sys.executable).parent
labs_are_wanted = True
_search_path = None  # PATH before any test has changed it, or None where no program may start


def find(none=False):
    """Put the installed programs on PATH. With `none`, leave only Python's own there."""
    global _search_path
    if none:
        os.environ["PATH"] = str(PYTHON_BIN)
        return
    folders = [str(TOOLS / name / "bin") for name in ("helm3", "lab", "git")]
    _search_path = os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])


def need(*programs):
    """Go on only if these programs, given by name or by path, can be started."""
    for program in programs:
        if Path(program).parent == PYTHON_BIN:
            continue
        if _search_path is None:
            pytest.skip("--quick starts no outside program")
        if not shutil.which(program, path=_search_path):
            cannot_run(f"{str(program).removeprefix(f'{ROOT}/')} is not installed")


def need_network_namespace():
    """Each lab runs in one of its own."""
    if not labs_are_wanted:
        pytest.skip("--no-labs starts no real engine or API server")
    need("unshare")
    if refusal := _unshare_refusal():
        cannot_run(f"no network namespace can be made here: {refusal}")


@functools.cache
def _unshare_refusal():
    done = subprocess.run(["unshare", "-rn", "true"], capture_output=True, text=True, check=False)
    return done.returncode and " ".join(done.stderr.split())
