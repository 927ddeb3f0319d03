"""Small ways to write large specs, and a run that is capped in memory and time."""

import resource
import subprocess
import sys

from support import write

HEAD = "version: 1\nproject: {name: p, repo: 'https://git.example.com/p.git'}\n"
CHART = "chart: {repo: 'https://charts.example.com', name: c, version: 1.0.0}"
MEMORY, SECONDS = 2**30, 15


class Link(str):
    """A symlink's target."""


def spec(*sections):
    return {"gitopsmith.yaml": HEAD + "\n".join(sections) + "\n"}


def listed(item, count):
    """A list. `#` stands for the index, here and below."""
    return "[" + ", ".join(item.replace("#", str(index)) for index in range(count)) + "]"


def mapped(entry, count):
    return "{" + listed(entry, count)[1:-1] + "}"


def clusters(count=1, body="{}"):
    return "clusters: " + mapped(f"c#: {body}", count)


def services(settings="", count=1):
    return f"defaults: {{{CHART}}}\nservices: " + mapped(f"s#: {{{settings}}}", count)


def chart(name, *needs):
    """A Chart.yaml that depends on charts beside it, each given as (name, folder)."""
    entries = ", ".join(f"{{name: '{each}', repository: 'file://../{at}'}}" for each, at in needs)
    text = f"{{apiVersion: v2, name: {name}, version: 1.0.0, dependencies: [{entries}]}}"
    return {f"{name}/Chart.yaml": text}


def lay_out(root, files):
    for name, content in files.items():
        if isinstance(content, Link):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(content)
        else:
            write(root, {name: content.encode() if isinstance(content, str) else content})
    return root


def _cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def capped(root, files, *args, code=1, work=None):
    """The messages of `generate`. `work` lowers the limit on steps, to keep a test short."""
    lower = f"from gitopsmith.base import limits; limits.WORK = {work}; " if work else ""
    command = [sys.executable, "-c", f"{lower}from gitopsmith.cli import main; main()"]
    done = subprocess.run(
        [*command, "generate", *args],
        cwd=lay_out(root, files),
        capture_output=True,
        text=True,
        preexec_fn=_cap,
    )
    assert "Traceback" not in done.stderr, done.stderr[-2000:]
    assert done.returncode == code, done.stderr[-2000:]
    return done.stderr
