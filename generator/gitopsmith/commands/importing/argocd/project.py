"""The spec's `project`: which AppProject it takes over, and whether the root keeps its name."""

from collections import Counter

from gitopsmith.base.yaml.nodes import as_go, at, is_true, list_at, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing.argocd.family import Family, Member
from gitopsmith.commands.importing.model import Data
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.engines.argocd.scan import Application, ArgoScan
from gitopsmith.engines.argocd.scan.discover import kind_of
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.spec.names import DNS_LABEL, RELEASE

_UNKNOWN_REPO = "https://git.example.com/change-me.git"
_LONGEST_NAME = 24  # it starts the name of each set, and of every Application added later


def home_of(member: Member, family: Family) -> str:
    """The namespace that it is in, or nothing if that is up to whoever applies it."""
    own = text_at(member.node, "metadata.namespace")
    for each in family.above(member)[:1]:
        if not isinstance(each, Application):
            return home_of(each, family)
        return own or each.destination.namespace
    return own


def branches_of(application: Application) -> list[str]:
    """Those at which it reads this repo."""
    own = (source.revision for source in application.sources if source.local)
    return list(dict.fromkeys(each.removeprefix("refs/heads/") or "HEAD" for each in own))


def project_of(scan: ArgoScan, imported: list[Application], namespace: str) -> Data:
    # These count as one revision, and a name says more than HEAD.
    named = Counter(name for each in scan.applications for name in branches_of(each))
    branch = max(named, key=lambda name: (name != "HEAD", named[name]), default="main")
    argocd: Data = {} if namespace == "argocd" else {"namespace": namespace}
    argocd |= {} if any(each.set_name for each in imported) else {"layout": "applications"}
    if taken_over := _own_project(scan, imported):
        name = text_at(taken_over, "metadata.name")
        # What it does not allow would otherwise be left open.
        rules = as_go(at(taken_over, "spec"), nulls=False)
        argocd["appProject"] = {"destinations": [], "clusterResourceWhitelist": []} | rules
    else:
        # The spec makes an AppProject of its own name, and one for the root.
        projects = {"default", *(each.project for each in scan.applications)}
        projects |= {text_at(node, "metadata.name") for node in scan.projects}
        projects |= {each.removesuffix("-root") for each in projects}
        repo_name = RepoRevision.of(scan.repo, "").repo.rpartition("/")[2]
        is_usable = 0 < len(repo_name) <= _LONGEST_NAME
        name = unused(slug(repo_name if is_usable else "gitops"), projects)
    project: Data = {"name": name, "repo": scan.repo or _UNKNOWN_REPO}
    project |= {} if branch == "main" else {"branch": branch}
    return project | {"engine": "argocd"} | ({"argocd": argocd} if argocd else {})


def _own_project(scan: ArgoScan, imported: list[Application]) -> Node | None:
    """The AppProject with most members, of those that this repo defines once and for all."""
    members, known = Counter(each.project for each in imported), scan.known_projects()
    for name, _ in members.most_common():
        is_free = name != "default" and DNS_LABEL.accepts(name) and f"{name}-root" not in members
        if is_free and name in known and map_at(known[name], "spec"):
            return known[name]
    return None


def left_behind(family: Family, parent: Member, gone: list[Member], project: Data) -> list[Node]:
    """What a parent deploys, less the spec's AppProjects and what the switch replaces."""
    replaced = {("AppProject", project["name"]), ("AppProject", f"{project['name']}-root")}
    replaced |= {(kind_of(each.node), each.name) for each in gone}
    contents = family.contents(parent)
    return [x for x in contents if (kind_of(x), text_at(x, "metadata.name")) not in replaced]


def allows_repo(app_project: Node, url: str) -> bool:
    """Whether it is sure to. Lint asks the opposite: whether it is sure not to."""
    listed = {each.text for each in list_at(app_project, "spec.sourceRepos")}
    return bool(listed & {"*", url}) and not any(each.startswith("!") for each in listed)


def kept_root(
    family: Family, retired: list[Member], imported: list[Application], project: Data
) -> Application | None:
    """The old root, if the new one can have its name: it would prune all that bears that name."""
    parents = [each for each in retired if isinstance(each, Application)]
    tops = [each for each in parents if not family.parents([each])]
    if len(tops) != 1 or not RELEASE.accepts(tops[0].name):
        return None
    # Without pruning, it may own more on the cluster than the repo shows.
    [root], as_plain = tops, project.get("argocd", {}).get("layout") == "applications"
    automated = at(root.node, "spec.syncPolicy.automated")
    if not is_true(automated, "prune") or text_at(automated, "enabled") == "false" or root.unknown:
        return None
    if len(root.sources) > 1 or root.sources[0].kind != "directory":
        return None
    gone = [*retired, *imported] if as_plain else retired
    return None if left_behind(family, root, gone, project) else root
