"""Run the starter template through copier. Nothing here writes to the user's repo."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.base.trees import Map
from gitopsmith.engines import spec_format
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.problems.problem import error
from gitopsmith.system import programs

# `update` renders the version that a repo has, to find the user's edits. So released/vN.patch
# turns the scaffolding of the version after N into that of N.
VERSION = 4
_STARTER = TEMPLATES / "starter"
# Neither a repo around the scratch folder nor the user's settings may bear on the result.
_GIT_APPLY = [
    *("git", "--git-dir=none"),
    *("-c", "core.autocrlf=false", "-c", f"core.attributesFile={os.devnull}"),
    *("apply", "--whitespace=nowarn"),
]

ANSWERS = ".gitopsmith/answers.yml"
SCHEMA = ".gitopsmith/schema.json"
_SPEC_AND_ITS_FILES = (SPEC_NAME, "charts/", "manifests/")

Files = dict[str, bytes]


@dataclass(frozen=True)
class Starter:
    spec: Files  # the user's own from the start
    scaffolding: Files  # the user's edits and ours are merged
    records: Files  # ours


def questions() -> dict[str, Map]:
    """The current starter's questions. They include those of every earlier version."""
    config = yaml.safe_load((_STARTER / "copier.yml").read_bytes())
    return {key: question for key, question in config.items() if not key.startswith("_")}


def render(
    version: int,
    answers: Mapping[str, object],
    suggestions: Mapping[str, object] | None = None,
    *,
    ask: bool = False,
    folder_name: str = "gitops",
) -> Starter:
    """A question that `answers` leaves open is asked, or else takes its suggestion or default."""
    import copier

    with tempfile.TemporaryDirectory() as scratch, _outside_any_hook():
        template, result = Path(scratch, "template"), Path(scratch, "result", folder_name)
        _lay_out(version, template)
        try:
            copier.run_copy(
                str(template),
                result,
                dict(answers),
                user_defaults=dict(suggestions or {}),
                defaults=not ask,
                quiet=True,
            )
        except ValueError as failure:
            if not (found := re.fullmatch(r".*? for (?:question )?'(\w+)': (.*)", str(failure))):
                raise
            raise error(f"the answer for {found[1]} is not valid", help=found[2]) from None
        paths = sorted(path for path in result.rglob("*") if path.is_file())
        files = {path.relative_to(result).as_posix(): path.read_bytes() for path in paths}
    # The template's copy of the schema is for `copier copy`, which cannot ask for the current one.
    files[SCHEMA] = f"{json.dumps(spec_format().json_schema(), indent=2)}\n".encode()
    records = {path: files.pop(path) for path in (SCHEMA, ANSWERS)}
    spec = {path: files.pop(path) for path in list(files) if path.startswith(_SPEC_AND_ITS_FILES)}
    return Starter(spec, files, records)


@contextmanager
def _outside_any_hook() -> Iterator[None]:
    """With a hook's variables, copier would take the hook's repo for the template's."""
    from plumbum import local  # copier runs git through it, and it has its own environment

    with local.env():
        for name in os.environ.keys() - programs.environment().keys():
            local.env.pop(name, "")
        yield


def _lay_out(version: int, template: Path) -> None:
    """Put a version of the starter together in a folder.

    It is laid out like this project's repo, so that one template serves `copier copy` too.
    """
    shutil.copytree(TEMPLATES, template / "templates", ignore=shutil.ignore_patterns("released"))
    starter = template / "templates" / "starter"
    for number in reversed(range(version, VERSION)):
        command = [*_GIT_APPLY, str(_STARTER / "released" / f"v{number}.patch")]
        programs.run(command, starter, f"cannot restore version {number} of the starter", None)
    shutil.copy(starter / "copier.yml", template)
