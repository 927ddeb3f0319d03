import re

import pytest

from support import ROOT
from support.deployed import shown
from support.starters import code_blocks, shell

AUTHOR = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_the_tutorials_commands_print_what_it_shows(tmp_path, engine):
    """A line of three dots stands for any lines."""
    session = "".join(code_blocks((ROOT / "docs/tutorial.md").read_text(), "console"))
    session = session.replace("--defaults", f"--defaults --data engine={engine}")
    steps = [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", session)[1:]]
    script = "".join(f"{command}\necho ====\n" for command, _ in steps)
    outputs = shell(script, tmp_path, **AUTHOR).split("====\n")[:-1]
    for (command, wanted), output in zip(steps, outputs, strict=True):
        pattern = "(.*\n)*".join(map(re.escape, wanted.split("...\n")))
        assert re.fullmatch(pattern, output), f"{command}\n{output}"
    estate = shown(tmp_path / "shop")
    tags = {cluster: found["api"]["values"]["image"]["tag"] for cluster, found in estate.items()}
    assert tags == {"staging": "1.5.0", "production": "1.5.0", "edge": "1.4.0"}
    assert estate["production"]["hello"]["values"]["replicas"] == 3
    assert shell("git status --short", tmp_path / "shop") == ""
