"""Where answers come from: the command line, the surroundings, and the repo's own record."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path

from gitopsmith.base.trees import Json
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.commands.scaffold import starter
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems, error, suggest
from gitopsmith.system import git
from gitopsmith.system.source import Source

_TYPES: dict[str, type] = {"str": str, "bool": bool}


def typed(given: Mapping[str, str]) -> dict[str, Json]:
    """Answers as they were typed after --data."""
    questions = starter.questions()
    answers: dict[str, Json] = {}
    for key, text in given.items():
        if key not in questions:
            raise error(f"there is no question {key}", help=suggest(key, questions))
        if questions[key].get("multiselect"):
            answers[key] = re.findall(r"[^\s,\[\]\"']+", text)
        elif questions[key]["type"] == "bool":
            answers[key] = meaning(text)
            if not isinstance(answers[key], bool):
                raise error(f"the answer for {key} is not valid", help="write true or false")
        else:
            answers[key] = text.strip()
    return answers


def stored(repo: Source) -> tuple[int, dict[str, Json]]:
    """The version of the starter that a repo has, and the answers that it was rendered with."""
    if repo.kind(starter.ANSWERS) is None:
        message = f"there is no {starter.ANSWERS}, so this repo did not come from `gitopsmith init`"
        raise error(message, help="if it did, restore that file from git")
    problems = Problems()
    root = read_document(repo.read(starter.ANSWERS), starter.ANSWERS, problems)
    problems.raise_errors()
    version = root.get("_version")
    if version is None or type(version.data) is not int or version.data < 1:
        raise error("this file has no valid _version", root.place, "restore it from git")
    if version.data > starter.VERSION:
        message = f"these answers have format version {version.data}: upgrade gitopsmith"
        raise error(message, version.place)
    for key, question in starter.questions().items():
        wanted = list if question.get("multiselect") else _TYPES[question["type"]]
        if (node := root.data.get(key)) and not isinstance(node.data, wanted):
            raise error(f"{key} has no valid answer", node.place, "restore this file from git")
    return version.data, {key: item for key, item in root.plain().items() if key != "_version"}


def suggested(folder: Path) -> dict[str, str]:
    """Better defaults than the template's, from a clone's remote and our own installation."""
    found = {"install": _installed_from()}
    if (folder / ".git").exists() and shutil.which("git"):
        found["repo"] = _shareable(_git(folder, "config", "remote.origin.url"))
        head = _git(folder, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
        found["branch"] = head.removeprefix("origin/") or _git(folder, "branch", "--show-current")
    return {key: answer for key, answer in found.items() if answer}


def _git(folder: Path, *args: str) -> str:
    """Nothing if git fails, as it does in a repo without a remote."""
    output, _ = git.attempt(folder, *args)
    return os.fsdecode(output).strip()


def _installed_from() -> str:
    origin = json.loads(distribution("gitopsmith").read_text("direct_url.json") or "{}")
    commit, url = origin.get("vcs_info", {}).get("commit_id"), _shareable(origin.get("url", ""))
    return f"git+{url}@{commit}" if commit and url else ""


def _shareable(url: str) -> str:
    """The URL without a login, or nothing if it works only on this machine."""
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url)
    return url if re.match(r"https?://|ssh://|[\w.-]+@", url) else ""
