"""`generate` runs on every save, so it must not load what only other commands need."""

import subprocess
import sys

import pytest

from support import copy_case

_LIST_IMPORTS = """
import atexit, sys
before = set(sys.modules)
atexit.register(lambda: print("\\nimported", *sys.modules.keys() - before))
from gitopsmith.cli import main
main()
"""
_SLOW_TO_LOAD = {"asyncio", "concurrent", "email", "http", "multiprocessing", "ssl", "subprocess"}


def imported(*args):
    command = [sys.executable, "-c", _LIST_IMPORTS, *args]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(done.stdout.rpartition("imported")[2].split())


def libraries(modules):
    roots = {name.partition(".")[0] for name in modules if not name.startswith(("_", "cython"))}
    return roots - (sys.stdlib_module_names - _SLOW_TO_LOAD)


def within(modules, *packages):
    """The modules of ours that lie in a package with one of these names, at any depth."""
    ours = (name.split(".") for name in modules if name.startswith("gitopsmith."))
    return sorted(".".join(steps) for steps in ours if set(steps[1:-1]) & set(packages))


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_generate_loads_two_libraries_and_one_writer(tmp_path, engine):
    modules = imported("generate", "-f", copy_case("iot", tmp_path), "--engine", engine)
    assert libraries(modules) == {"click", "gitopsmith", "yaml"}
    assert {name.split(".")[2] for name in within(modules, "write")} == {engine}
    assert within(modules, "commands", "analysis", "render", "scan", "lint", "status") == []


def test_show_loads_no_writer(tmp_path):
    modules = imported("show", "-f", copy_case("iot", tmp_path))
    assert libraries(modules) == {"click", "gitopsmith", "yaml"}
    assert within(modules, "resolve")
    assert within(modules, "write", "output", "render", "scan", "lint", "status") == []


def test_help_which_loads_every_command_imports_no_further_library():
    assert libraries(imported("--help")) <= {"click", "gitopsmith", "yaml"}
