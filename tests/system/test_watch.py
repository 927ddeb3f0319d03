import signal
import sys

import pexpect
import pytest

from gitopsmith import pipeline
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.system import watch
from support import copy_case, edit, run, write

HUNG = 900  # seconds; nothing that works takes so long, however busy the machine


@pytest.fixture
def root(tmp_path):
    root = copy_case("two-envs", tmp_path)
    # This glob passes through the generated folder.
    edit(root / "gitopsmith.yaml", "teams/*.yaml", '"teams/*.yaml", "**/*.team.yaml"')
    return root


def generated(root):
    source = watch.Watched(root)
    pipeline.generate(source, "gitopsmith.yaml", root, Problems())
    return source


def save(path, text):
    """In one step, as many editors do."""
    scratch = path.with_name("saved")
    scratch.write_text(text)
    scratch.replace(path)


def test_a_runs_own_output_and_files_that_it_does_not_use_are_no_change(root):
    source = generated(root)
    others = "README.md", "teams/notes.txt", "charts/echo/.Chart.yaml.swp", "charts/echo/a~"
    write(root, dict.fromkeys(others, "x"))
    assert source.changes() == {}


@pytest.mark.parametrize(
    ("path", "noticed"),
    [
        ("gitopsmith.yaml", "gitopsmith.yaml"),
        ("teams/web.yaml", "teams/web.yaml"),
        ("teams/new.yaml", "teams/*.yaml"),
        ("more/new.team.yaml", "**/*.team.yaml"),
        ("charts/echo/Chart.yaml", "charts/echo/Chart.yaml"),
        ("charts/echo/templates/NOTES.txt", "charts/echo"),
    ],
)
def test_a_file_that_changes_or_appears_is_noticed(root, path, noticed):
    source = generated(root)
    write(root, {path: "a: 1"})
    assert list(source.changes()) == [noticed]


def test_a_run_that_failed_notices_the_file_that_it_missed(root):
    write(root, {"teams/new.yaml": "services: {new: {valuesFiles: [values/new.yaml]}}"})
    source = watch.Watched(root)
    with pytest.raises(GitopsmithError, match="does not exist"):
        pipeline.generate(source, "gitopsmith.yaml", root, Problems())
    assert source.changes() == {}
    write(root, {"values/new.yaml": "a: 1"})
    assert "values/new.yaml" in source.changes()


def test_a_save_in_several_steps_is_waited_out(root, monkeypatch):
    source, spec = generated(root), root / "gitopsmith.yaml"
    steps = [lambda: None, spec.unlink, spec.touch, lambda: spec.write_text("new"), lambda: None]
    monkeypatch.setattr(watch.time, "sleep", lambda seconds: steps.pop(0)())
    source.wait()
    assert not steps


def test_watch_regenerates_outlives_errors_and_stops_on_ctrl_c(root):
    spec, team = root / "gitopsmith.yaml", root / "teams/web.yaml"
    text = spec.read_text()
    with pexpect.spawn(
        sys.executable,
        ["-m", "gitopsmith", "generate", "--watch"],
        cwd=root,
        timeout=HUNG,
        # A test run in the background would pass on that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watcher:

        def has_said(words):
            watcher.expect_exact(words)
            watcher.expect_exact("watching for changes")

        has_said("added")
        save(team, team.read_text().replace("5.2.1", "5.2.2"))
        has_said("1 updated")
        run("generate", "--check", "-f", root)
        spec.unlink()
        has_said("does not exist")
        save(spec, text + "  - [")
        has_said("not valid YAML")
        save(spec, text)
        has_said("up to date")
        watcher.sendintr()
        watcher.expect(pexpect.EOF)
        assert watcher.wait() == 0


def test_watch_does_not_go_with_check(root):
    assert "choose one" in run("generate", "-f", root, "--watch", "--check", code=2).stderr
