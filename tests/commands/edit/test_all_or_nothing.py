"""An edit that meets a full disk, or is killed, at each of its file operations."""

import errno
import itertools
import json
import os
import shutil
import sys

import pytest
from click.testing import CliRunner

from gitopsmith.cli import main
from gitopsmith.system.transaction import STAGING, Transaction, commit, recover
from support import run, tree, write
from support.editing import Repo

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")

SPEC = """
    include: [more.yaml]
    services:
      api: {only: [staging], values: {port: 1}}
      old: {only: [staging]}
"""
MORE = {"more.yaml": "services:\n  web:\n    only: [staging]\n    dependsOn: [api]\n"}
RENAME = "rename", "service", "api", "backend"
EDITS = [RENAME, ("add", "service", "cart", "--only", "staging")]
EDITS += [("remove", "service", "old", "--allow-removal")]
KILLED = 9


def in_child(action, step, fault):
    """The exit status of `action`, with a fault at one change to the disk. None: too few changes.

    A kill comes before the change, and a full disk fails each change that may need room.
    """
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return None if status == 100 else status
    changes = itertools.count()
    events = {"os.rename", "os.mkdir"}
    if fault == "kill":
        events |= {"os.remove", "os.rmdir", "os.chmod"}

    def before(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event == "os.mkdir" and os.path.isdir(arguments[0]):
            return
        if (is_write or event in events) and next(changes) == step:
            if fault == "kill":
                os._exit(KILLED)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    status = 1
    try:
        sys.dont_write_bytecode = True
        sys.addaudithook(before)
        status = action()
    finally:
        os._exit(status if next(changes) > step else 100)


def faulty_runs(root, arguments, fault):
    """Yields a copy of the repo, and the exit status, for a fault at each point in turn."""
    for step in itertools.count():
        copy = shutil.copytree(root, root.with_name(f"{fault}{step}"))
        words = [word.replace("ROOT", str(copy)) for word in arguments]
        status = in_child(lambda: CliRunner().invoke(main, words).exit_code, step, fault)  # noqa: B023
        if status is None:
            assert step > 5
            return
        yield copy, status


def everything(root):
    return tree(root), sorted(path.relative_to(root) for path in root.rglob("*"))


def edited(root, arguments):
    copy = shutil.copytree(root, root.with_name("edited"))
    run(*(word.replace("ROOT", str(copy)) for word in arguments))
    return copy


@pytest.fixture
def root(tmp_path):
    return Repo(tmp_path / "repo", SPEC, MORE).root


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[0])
def test_a_full_disk_changes_nothing(edit, root):
    arguments = [*edit, "-f", "ROOT"]
    assert everything(edited(root, arguments)) != everything(root)
    for copy, status in faulty_runs(root, arguments, "full"):
        assert (status, everything(copy)) == (1, everything(root))


def test_a_full_disk_changes_nothing_where_the_output_is_another_folder(tmp_path):
    spec = Repo(tmp_path / "both/spec", SPEC, MORE).spec
    run("generate", "-f", spec, "-o", tmp_path / "both/out")
    arguments = ["set", "api", "values.port=2", "-f", "ROOT/spec", "-o", "ROOT/out"]
    for copy, status in faulty_runs(tmp_path / "both", arguments, "full"):
        assert (status, everything(copy)) == (1, everything(tmp_path / "both"))


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[0])
def test_after_a_kill_the_next_command_finds_all_or_nothing(edit, root):
    arguments = [*edit, "-f", "ROOT"]
    sides = [everything(root), everything(edited(root, arguments))]
    reached = set()
    for copy, status in faulty_runs(root, arguments, "kill"):
        assert status == KILLED
        run("show", "-f", copy)
        reached.add(sides.index(everything(copy)))
    assert reached == {0, 1}


@pytest.mark.parametrize("name", ["gitopsmith.yaml", "more.yaml"])
def test_what_was_typed_after_a_kill_stays(name, root):
    for copy, _ in faulty_runs(root, [*RENAME, "-f", "ROOT"], "kill"):
        with (copy / name).open("a") as file:
            file.write("# mine\n")
        run("generate", "--check", "-f", copy)
        assert (copy / name).read_text().endswith("# mine\n")
        spec, more = ((copy / file).read_text() for file in ("gitopsmith.yaml", "more.yaml"))
        assert ("backend" in spec) == ("backend" in more)


OLD = {"a": "one\nold\n", "b": "old\n", "file": "x", "folder/gone": "x"}
NEW = {"a": b"one\nnew\n", "b": b"new\n", "file/below": b"y", "folder": b"y"}


def killed_commits(tmp_path):
    """Yields the root after a kill at each point. A file becomes a folder, and a folder a file."""
    for step in itertools.count():
        root = tmp_path / str(step)
        write(root, OLD)
        change = Transaction(root, NEW | {"file": None, "folder/gone": None})
        if in_child(lambda: commit(change) or 0, step, "kill") is None:  # noqa: B023
            return
        yield root


@pytest.fixture
def half_done(tmp_path):
    return next(root for root in killed_commits(tmp_path) if b"new" in (root / "a").read_bytes())


def test_a_recovery_may_be_killed_too(tmp_path):
    old = {path: text.encode() for path, text in OLD.items()}
    for root in killed_commits(tmp_path):
        for step in itertools.count():
            copy = shutil.copytree(root, tmp_path / f"{root.name}-{step}")
            status = in_child(lambda: recover(copy) or 0, step, "kill")  # noqa: B023
            recover(copy)
            assert tree(copy) in (old, NEW)
            if status is None:
                break


def test_a_file_that_was_restored_and_then_typed_in_does_not_finish_the_change(half_done, caplog):
    write(half_done, {"a": "one\nold\nmine\n"})
    recover(half_done)
    assert {path: text.decode() for path, text in tree(half_done).items()} == OLD | {
        "a": "one\nold\nmine\n"
    }
    assert "was cut short, and is now taken back" in caplog.text


def test_typing_on_both_sides_of_a_kill_stops_every_command_and_loses_nothing(half_done):
    write(half_done, {"a": "one\nnew\nmine\n", "b": "old\nmine\n", "gitopsmith.yaml": ""})
    before = tree(half_done)
    said = run("show", "-f", half_done, code=1).stderr
    assert "files have been edited since" in said and f"a was {STAGING}/2.old" in said
    assert tree(half_done) == before


@pytest.mark.parametrize("path", ["../outside", ".git/config", "link/outside"])
def test_a_list_of_steps_cannot_lead_out_of_the_repo(path, half_done):
    write(half_done, {"gitopsmith.yaml": ""})
    (half_done / "link").symlink_to("..")
    listing = half_done / STAGING / "steps.json"
    steps = json.loads(listing.read_text())
    steps[0] |= {"path": path, "new_folders": []}
    listing.write_text(json.dumps(steps))
    assert "is not as gitopsmith left it" in run("show", "-f", half_done, code=1).stderr
    assert not (half_done / path).exists()
