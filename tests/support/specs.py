"""Small specs, written in a test and resolved in memory."""

import contextlib
import textwrap

import pytest

from gitopsmith import GitopsmithError, pipeline
from gitopsmith.analysis.data import as_data
from gitopsmith.problems.problem import Problems
from gitopsmith.system.source import Memory

_HEAD = 'version: 1\nproject: {name: p, repo: "https://git.example.com/p.git"}\n'
_DEFAULTS = {
    "clusters": "{a: }",
    "defaults": '{chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}',
    "services": "{app: }",
}


def resolved(body, files=None, problems=None):
    """As `show` gives it. The project is `p`; by default the cluster `a` gets the service `app`."""
    body = textwrap.dedent(body).lstrip("\n")
    rest = (f"{key}: {text}\n" for key, text in _DEFAULTS.items() if f"\n{key}:" not in f"\n{body}")
    files = {"gitopsmith.yaml": f"{body}\n{_HEAD}{''.join(rest)}", **(files or {})}
    source = Memory({name: textwrap.dedent(text).encode() for name, text in files.items()})
    estate = pipeline.resolve(source, "gitopsmith.yaml", problems or Problems())
    return as_data(estate.clusters)


def errors(body, files=None):
    with pytest.raises(GitopsmithError) as failure:
        resolved(body, files)
    return str(failure.value)


def complaints(body, files=None):
    """The errors, or empty text if there is none. A warning fails the test."""
    problems = Problems()
    with contextlib.suppress(GitopsmithError):
        resolved(body, files, problems)
    assert all(problem.severity == "error" for problem in problems), GitopsmithError(*problems)
    return "\n".join(map(str, problems))


def warnings(body, files=None):
    resolved(body, files, problems := Problems())
    return "\n".join(map(str, problems))
