"""Puts the installed programs on PATH, and skips the tests whose programs are missing."""

import os
import sys
from collections import Counter
from urllib.parse import urlsplit

import pytest

from gitopsmith.commands.edit import upgrades
from gitopsmith.problems.problem import error

pytest.register_assert_rewrite("support")

from support import ROOT, SCHEMAS, programs  # noqa: E402

os.environ["GITOPSMITH_SCHEMAS"] = str(SCHEMAS)

# Fleet has no ready-made programs to install, so its tests run only where they have been built.
collect_ignore = [] if os.environ.get("FLEET_BIN") else ["scenarios/real_fleet"]

# They start no outside program, but take seconds each.
SLOW = [
    "scenarios/composition/test_twins.py",
    "scenarios/limits/test_fuzz.py",
    "scenarios/limits/test_limits.py",
    "scenarios/limits/test_work.py",
    "output/test_regenerating.py",
    "commands/scaffold",
]


@pytest.fixture(autouse=True, scope="session")
def _cache_apart_from_the_users(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _releases_fetch_only_from_loopback(monkeypatch):
    """`promote` and `rollback` fetch the charts that they move, and the cases name real repos."""

    class ChartsOnLoopback(upgrades.Charts):
        def of(self, settings):
            for address in filter(None, map((settings.chart or {}).get, ("repo", "git", "url"))):
                if urlsplit(address).hostname != "127.0.0.1":
                    raise error(f"tests fetch nothing from {address}")
            return super().of(settings)

    monkeypatch.setattr(upgrades, "Charts", ChartsOnLoopback)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow tests and other programs")
    parser.addoption("--no-labs", action="store_true", help="leave out real engines and servers")


def pytest_configure(config):
    programs.find(none=config.getoption("quick"))
    programs.labs_are_wanted = not config.getoption("no_labs")
    sys.addaudithook(_before_each_program)


def _before_each_program(event, arguments):
    """So no test has to list what it, or the code under it, is going to start."""
    if event == "subprocess.Popen" and "PYTEST_CURRENT_TEST" in os.environ:
        programs.need(arguments[0])


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path in [ROOT / "tests" / path for path in SLOW]:
        return True
    return None


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason}")
