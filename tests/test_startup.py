"""`generate` runs on every save, so what it imports is listed here."""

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
_SLOW = {"asyncio", "concurrent", "email", "http", "multiprocessing", "ssl", "subprocess"}
_BASICS = {"cli", "errors", "git", "ignores", "labels", "limits", "meter", "pipeline", "source"}
_BASICS |= {
    "documents",
    "kube",
    "globs",
    "memo",
    "places",
    "programs",
    "secrecy",
    "transaction",
    "trees",
}


def imported(*args):
    command = [sys.executable, "-c", _LIST_IMPORTS, *args]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(done.stdout.rpartition("imported")[2].split())


def libraries(modules):
    roots = {name.partition(".")[0] for name in modules if not name.startswith(("_", "cython"))}
    return roots - (sys.stdlib_module_names - _SLOW)


def ours(modules):
    return {name.split(".")[1] for name in modules if name.startswith("gitopsmith.")}


@pytest.mark.parametrize(("engine", "other"), [("fleet", "argocd"), ("argocd", "fleet")])
def test_generate_imports_two_libraries_and_one_writer(tmp_path, engine, other):
    modules = imported("generate", "-f", copy_case("iot", tmp_path), "--engine", engine)
    assert libraries(modules) == {"click", "gitopsmith", "yaml"}
    assert ours(modules) == _BASICS | {"yaml", "spec", "resolve", "engines", "output", "resources"}
    modules.remove(f"gitopsmith.engines.{other}")  # its part of the format
    assert not [name for name in modules if {other, "lint", "scan"} & set(name.split("."))]


def test_show_imports_of_the_engines_only_their_formats(tmp_path):
    modules = imported("show", "-f", copy_case("iot", tmp_path))
    assert libraries(modules) == {"click", "gitopsmith", "yaml"}
    modules -= {f"gitopsmith.engines.{name}" for name in ("engine", "fleet", "argocd")}
    assert not [name for name in modules if name.startswith("gitopsmith.engines.")]


def test_help_which_loads_every_command_imports_no_further_library():
    assert libraries(imported("--help")) <= {"click", "gitopsmith", "yaml"}
