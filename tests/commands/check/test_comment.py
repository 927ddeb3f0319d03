"""`comment`, against a mock of each forge."""

import pytest

from gitopsmith.system.forge import MARK
from support import run
from support.forge import TOKEN, Forge


@pytest.fixture(params=["github", "gitlab"])
def forge(request, tmp_path, monkeypatch):
    with Forge(request.param, tmp_path) as forge:
        for name, text in forge.env.items():
            monkeypatch.setenv(name, text)
        yield forge


def comment(forge, text):
    """What it says. Whatever happens, the job has the text, and nobody sees the token."""
    file = forge.summary.with_name("report.md")
    file.write_text(text, encoding="utf-8")
    result = run("comment", file)
    assert text in (forge.summary.read_text("utf-8") if forge.name == "github" else result.stdout)
    assert TOKEN not in result.output
    return result.stderr


def bodies(forge):
    return [each["body"] for each in forge.comments]


def test_the_first_run_adds_a_comment_and_the_next_updates_it(forge):
    assert comment(forge, "first") == "Added the comment.\n"
    assert comment(forge, "zweite Größe") == "Updated the comment.\n"
    assert bodies(forge) == [f"{MARK}\nzweite Größe"]


def test_ours_is_found_on_a_later_page_and_a_copy_of_the_mark_is_left_alone(forge):
    others = [f"{MARK} by somebody else", *map(str, range(150))]
    for body in others:
        forge.add(body)
    comment(forge, "first")
    comment(forge, "second")
    assert bodies(forge) == [*others, f"{MARK}\nsecond"]


def test_without_a_token_the_forge_is_not_asked(forge, monkeypatch):
    monkeypatch.setenv(forge.token_name, "")
    assert f"{forge.token_name} is not set" in comment(forge, "text")
    assert forge.requests == []


@pytest.mark.parametrize("forge", ["github"], indirect=True)
def test_from_a_fork_the_forge_is_not_asked(forge):
    forge.opened_from("stranger/shop")
    assert "from a fork" in comment(forge, "text")
    assert forge.requests == []


@pytest.mark.parametrize("status", [403, 500])
def test_an_error_is_a_warning_and_adds_no_second_comment(forge, status):
    comment(forge, "first")
    forge.failing = status
    assert f"answered {status}" in comment(forge, "second")
    assert bodies(forge) == [f"{MARK}\nfirst"]


def test_a_forge_that_is_down_is_a_warning(forge):
    forge.__exit__()
    assert "cannot talk to" in comment(forge, "text")


@pytest.mark.parametrize("forge", ["github"], indirect=True)
def test_a_long_text_is_cut_and_says_so(forge):
    comment(forge, "ü" * 100_000)
    assert "cut short" in bodies(forge)[0]
