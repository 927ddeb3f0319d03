import queue
import signal
import subprocess
import sys
import threading

import pytest

from support import copy_case, edit, run, write


class Watcher:
    def __init__(self, root):
        command = [sys.executable, "-m", "gitopsmith", "generate", "--watch"]
        self.process = subprocess.Popen(
            command,
            cwd=root,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            # A test run in the background would pass on that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.lines = queue.Queue()
        threading.Thread(target=lambda: [*map(self.lines.put, self.process.stderr)]).start()

    def next_run(self):
        said = ""
        while "watching for changes" not in said:
            said += self.lines.get(timeout=60)
        return said

    def assert_rests(self):
        with pytest.raises(queue.Empty):
            self.lines.get(timeout=1.5)


@pytest.fixture
def root(tmp_path):
    root = copy_case("two-envs", tmp_path)
    # This glob passes through the generated folder.
    edit(root / "gitopsmith.yaml", "teams/*.yaml", '"teams/*.yaml", "**/*.team.yaml"')
    return root


@pytest.fixture
def watcher(root):
    watcher = Watcher(root)
    yield watcher
    watcher.process.kill()
    watcher.process.wait()


def test_watch_follows_every_input_and_nothing_else(root, watcher):
    def regenerates(said):
        assert said in watcher.next_run()
        run("generate", "--check", "-f", root)

    regenerates("added")
    write(root, {"README.md": "x", "teams/notes.txt": "x"})
    watcher.assert_rests()

    team = root / "teams/web.yaml"
    write(root, {"saved": team.read_text().replace("5.2.1", "5.2.2")})
    (root / "saved").replace(team)
    regenerates("1 updated")

    service = "services: {new: {valuesFiles: [values/new.yaml]}}"
    write(root, {"more/new.team.yaml": service})
    assert "values/new.yaml does not exist" in watcher.next_run()
    write(root, {"values/new.yaml": "a: 1"})
    regenerates("added")

    write(root, {"charts/echo/templates/NOTES.txt": "hello"})
    regenerates("1 added")

    spec = root / "gitopsmith.yaml"
    text = spec.read_text()
    spec.unlink()
    assert "does not exist" in watcher.next_run()
    spec.write_text(text + "  - [")
    assert "not valid YAML" in watcher.next_run()
    spec.write_text(text)
    regenerates("up to date")

    watcher.assert_rests()
    watcher.process.send_signal(signal.SIGINT)
    assert watcher.process.wait(timeout=30) == 0


def test_watch_does_not_go_with_check(root):
    assert "choose one" in run("generate", "-f", root, "--watch", "--check", code=2).stderr
