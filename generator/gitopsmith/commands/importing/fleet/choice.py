"""Which of a repo's GitRepos one spec can stand for: those that read one revision of it."""

import posixpath
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.model import NO_GITREPO, grouped
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo
from gitopsmith.engines.fleet.scan.gitrepos import address_of, clone_of, import_command
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.problem import GitopsmithError, Problem, error, some


class GitRepoOrigin(NamedTuple):
    address: str
    branch: str
    revision: str


def origin(gitrepo: GitRepo) -> GitRepoOrigin:
    branch = text_at(gitrepo.spec, "branch") or "master"
    return GitRepoOrigin(address_of(gitrepo.url), branch, text_at(gitrepo.spec, "revision"))


def one_installation(scan: FleetScan) -> FleetScan:
    """The scan, less the GitRepos that read another revision than most do."""
    if not any(gitrepo.name for gitrepo in scan.gitrepos):
        raise GitopsmithError(_no_gitrepo(scan))
    if len({gitrepo.full_name for gitrepo in scan.gitrepos}) < len(scan.gitrepos):
        raise _not_one_spec(scan, "some have the same name")
    # In a tie, the head of a main branch wins.
    ranks = {
        read: (count, read.branch in ("main", "master") and not read.revision)
        for read, count in Counter(map(origin, scan.gitrepos)).items()
    }
    chosen, *tied = (read for read in ranks if ranks[read] == max(ranks.values()))
    if tied:
        raise _not_one_spec(scan, "they read different branches or addresses")
    gitrepos = [gitrepo for gitrepo in scan.gitrepos if origin(gitrepo) == chosen]
    bundles = [bundle for bundle in scan.bundles if origin(bundle.gitrepo) == chosen]
    rest = [gitrepo for gitrepo in scan.gitrepos if origin(gitrepo) != chosen]
    return replace(scan, gitrepos=gitrepos, bundles=bundles, foreign=[*scan.foreign, *rest])


def _no_gitrepo(scan: FleetScan) -> Problem:
    help = ["pass --clusters with the output of `kubectl get gitrepos -A -o yaml` in it"]
    if names := sorted({gitrepo.name for gitrepo in scan.foreign}):
        help[0] += f", or name one of {some(names, 24)}"
    # Some keep the clones of several repos side by side, with all the GitRepos in one of them.
    clones = (other for other in scan.foreign if scan.reader.kind(clone_of(other)) == "folder")
    if commands := [import_command(clone) for clone in clones if not clone.is_exported]:
        help += ["or, if these folders are repos of their own, run:", *dict.fromkeys(commands)]
    message = f"there is no GitRepo {scan.reader.root.name or 'for this repo'}"
    return Problem(message, help="\n    ".join(help), kind=NO_GITREPO)


def _not_one_spec(scan: FleetScan, why: str) -> GitopsmithError:
    commands = commands_for(scan, can_be_one=False)
    message = f"these {len(scan.gitrepos)} GitRepos cannot be one spec, since {why}"
    return error(message, help="\n    ".join(["run one of these for each:", *commands]))


def command_for(scan: FleetScan, gitrepo: GitRepo) -> str:
    return f"{scan.reader.root.command} --gitrepo {gitrepo.full_name}"


def commands_for(scan: FleetScan, can_be_one: bool) -> list[str]:
    """Commands that import all GitRepos: one for a folder if it can be, else a file or a GitRepo."""
    by_folder = grouped(
        (posixpath.dirname(gitrepo.place.file.name) or ".", gitrepo) for gitrepo in scan.gitrepos
    )
    commands = []
    for folder, gitrepos in by_folder.items():
        files = {gitrepo.place.file.name for gitrepo in gitrepos}
        is_built = scan.reader.entries(folder).keys() & KUSTOMIZATIONS
        names_differ = len({gitrepo.full_name for gitrepo in gitrepos}) == len(gitrepos)
        is_one = names_differ and (can_be_one or len(by_folder) > 1)
        if is_one and (is_built or len(files) > 1) and not gitrepos[0].is_exported:
            commands.append(scan.reader.root.suggest(folder))
        elif len(files) == len(gitrepos) and not gitrepos[0].is_exported:
            commands += map(scan.reader.root.suggest, sorted(files))
        else:
            commands += (command_for(scan, gitrepo) for gitrepo in gitrepos)
    return commands
