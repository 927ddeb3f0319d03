"""A small spec in a git repo, for show, explain and diff."""

import json
import subprocess
import textwrap

from support import run, write

_REST = {
    "version": "1",
    "project": '{name: p, repo: "https://git.example.com/p.git"}',
    "clusters": "{a: }",
    "defaults": '{chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}',
    "services": "{app: }",
}


def spec(root, body, files=None):
    """`body` starts on line 1. Unless it says otherwise, the cluster `a` gets the service `app`."""
    body = textwrap.dedent(body).strip("\n")
    rest = (f"{key}: {text}\n" for key, text in _REST.items() if f"\n{key}:" not in f"\n{body}")
    return write(root, {"gitopsmith.yaml": f"{body}\n{''.join(rest)}", **(files or {})})


def git(root, *args):
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    command = ["git", *(word for each in settings for word in ("-c", each)), *map(str, args)]
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout


def commit(root):
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "next")
    return root


def text(root, command, *args):
    return run(command, "-f", root, *args).stdout


def data(root, command, *args):
    return json.loads(text(root, command, "--format", "json", *args))


def refusal(root, command, *args, code=1):
    result = run(command, "-f", root, *args, code=code)
    assert result.stdout == ""
    return result.stderr
