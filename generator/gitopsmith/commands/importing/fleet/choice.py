"""Which of a repo's GitRepos one spec can stand for: those that read one revision of it."""

import posixpath
from collections import Counter, defaultdict
from dataclasses import replace

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.model import NO_GITREPO
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo
from gitopsmith.engines.fleet.scan.gitrepos import address_of, clone_of, import_command
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.problem import GitopsmithError, Problem, error, some

_ADD_GITREPO = "pass --clusters with the output of `kubectl get gitrepos -A -o yaml` in it"


def origin(gitrepo: GitRepo) -> tuple[str, str, str]:
    branch = text_at(gitrepo.spec, "branch") or "master"
    return address_of(gitrepo.url), branch, text_at(gitrepo.spec, "revision")


def installation(found: FleetScan) -> FleetScan:
    """The scan, less the GitRepos that read another revision than most do."""
    if not any(each.name for each in found.gitrepos):
        raise GitopsmithError(_no_gitrepo(found))
    if len({each.full_name for each in found.gitrepos}) < len(found.gitrepos):
        raise _several(found, "some have the same name")
    chosen = _usual_origin(found)
    own = [each for each in found.gitrepos if origin(each) == chosen]
    bundles = [each for each in found.bundles if origin(each.gitrepo) == chosen]
    rest = [each for each in found.gitrepos if origin(each) != chosen]
    return replace(found, gitrepos=own, bundles=bundles, foreign=[*found.foreign, *rest])


def _usual_origin(found: FleetScan) -> tuple[str, str, str]:
    """What most GitRepos read. In a tie, the head of a main branch wins."""
    counts = Counter(map(origin, found.gitrepos))
    ranks = {x: (count, x[1] in ("main", "master") and not x[2]) for x, count in counts.items()}
    chosen, *tied = (each for each in ranks if ranks[each] == max(ranks.values()))
    if tied:
        raise _several(found, "they read different branches or addresses")
    return chosen


def _no_gitrepo(found: FleetScan) -> Problem:
    help = [_ADD_GITREPO]
    if found.foreign:
        help[0] += f", or name one of {some(sorted({x.name for x in found.foreign}), 24)}"
    # Some keep the clones of several repos side by side, with all the GitRepos in one of them.
    clones = (x for x in found.foreign if found.reader.kind(clone_of(x)) == "folder")
    if commands := dict.fromkeys(import_command(x) for x in clones if not x.is_exported):
        help += ["or, if these folders are repos of their own, run:", *commands]
    message = f"there is no GitRepo {found.reader.root.name or 'for this repo'}"
    return Problem(message, help="\n    ".join(help), kind=NO_GITREPO)


def command_for(found: FleetScan, gitrepo: GitRepo) -> str:
    return f"{found.reader.root.command} --gitrepo {gitrepo.full_name}"


def commands_for(found: FleetScan, can_be_one: bool) -> list[str]:
    """A folder is one installation if its GitRepos can be, and else each file, or each GitRepo."""
    by_folder: dict[str, list[GitRepo]] = defaultdict(list)
    for each in found.gitrepos:
        by_folder[posixpath.dirname(each.place.file.name) or "."].append(each)
    commands, root = [], found.reader.root
    for folder, own in by_folder.items():
        files = {each.place.file.name for each in own}
        is_built = found.reader.entries(folder).keys() & KUSTOMIZATIONS
        is_one = len({x.full_name for x in own}) == len(own) and (can_be_one or len(by_folder) > 1)
        if is_one and (is_built or len(files) > 1) and not own[0].is_exported:
            commands.append(root.suggest(folder))
        elif len(files) == len(own) and not own[0].is_exported:
            commands += map(root.suggest, sorted(files))
        else:
            commands += (command_for(found, each) for each in own)
    return commands


def _several(found: FleetScan, why: str) -> GitopsmithError:
    commands = commands_for(found, can_be_one=False)
    message = f"these {len(found.gitrepos)} GitRepos cannot be one spec, since {why}"
    return error(message, help="\n    ".join(["run one of these for each:", *commands]))
