import shlex

import pytest
from click.testing import CliRunner

from gitopsmith.cli import main
from support import CASES, write
from support.editing import HEAD


def offered(line):
    """What bash is offered at the end of the line."""
    words = f"gitopsmith {line}"
    index = len(shlex.split(words)) - (not line.endswith(" "))
    env = {"_GITOPSMITH_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(index)}
    result = CliRunner().invoke(main, env=env, prog_name="gitopsmith", catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return [each.removeprefix("plain,") for each in result.stdout.split()]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("set ", ["api", "web"]),
        ("promote w", ["web"]),
        ("show a", ["api"]),
        ("explain a", ["api"]),
        ("render a", ["api"]),
        ("show --cluster p", ["production", "prod-eu", "prod-us"]),
        ("explain api --cluster s", ["staging"]),
        ("render --cluster s", ["staging"]),
        ("set api a=b --on p", ["production", "prod-eu", "prod-us"]),
        ("promote --from s", ["staging"]),
        ("add cluster new --group ", ["production", "eu"]),
        (f"set -f {CASES}/two-envs/gitopsmith.yaml g", ["guide"]),
    ],
)
def test_names_come_from_the_spec(tmp_path, monkeypatch, line, names):
    monkeypatch.chdir(write(tmp_path, {"gitopsmith.yaml": HEAD + "services: {api: , web: }"}))
    assert offered(line) == names


@pytest.mark.parametrize(
    ("spec", "names"),
    [(None, []), ("services: [", []), ("services: {api: {bad: 1}, 'a b': }", ["api"])],
)
def test_a_broken_spec_is_met_in_silence(tmp_path, monkeypatch, spec, names):
    monkeypatch.chdir(write(tmp_path, {"gitopsmith.yaml": spec} if spec else {}))
    assert offered("set ") == names
