"""What tests share: the cases, a way to lay out files, and the command line."""

import json
import os
import shutil
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from gitopsmith.cli import main

ROOT = Path(__file__).parent.parent.parent
CASES = ROOT / "tests" / "cases"
CASE_NAMES = ["iot", "literals", "two-envs", "hub-spoke"]
SCHEMAS = Path(os.environ.get("GITOPSMITH_SCHEMAS", ROOT.parent / "shared" / "schemas"))


def cannot_run(reason):
    """Skip the test, and say why. In CI every test must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def schemas():
    """The engines' own schemas, which are not part of this repo (see docs/contributing.md)."""
    if not SCHEMAS.is_dir():
        cannot_run("the engines' schemas are missing: set GITOPSMITH_SCHEMAS")
    return SCHEMAS


def write(root, files):
    """Lay out {path: text or bytes} under root. Text is dedented."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
    return root


def tree(root):
    """{path: bytes} of every file under root."""
    files = (path for path in sorted(root.rglob("*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def generated(folder):
    """The tree of a generated folder, less the records of accepted losses."""
    return {path: text for path, text in tree(folder).items() if not path.startswith(".accepted/")}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def copy_case(name, into):
    return shutil.copytree(CASES / name, into / name)


def copy_case_for_fleet(name, into):
    """A case, less the one setting of an Argo CD case that Fleet cannot honour."""
    repo = copy_case(name, into)
    if name == "two-envs":
        edit(repo / "gitopsmith.yaml", "prune: false, ", "")
    return repo


def expected(name):
    return json.loads((CASES / name / "expected.json").read_text())


def run(*args, code=0):
    """Run the command line in this process, and check its exit code unless that is None."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    assert code in (result.exit_code, None), result.output
    return result
