"""Translate Applications into an outline: a release for each, or a reason why there is none."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map, find
from gitopsmith.base.yaml.nodes import as_go, at, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing import model
from gitopsmith.commands.importing.argocd import clusters, handover, installed, naming, settings
from gitopsmith.commands.importing.argocd.clusters import StandIns
from gitopsmith.commands.importing.argocd.installed import Family, is_parent
from gitopsmith.commands.importing.model import ImportedRelease, Outline, Skipped
from gitopsmith.commands.importing.spelling import fingerprint, slug, unused
from gitopsmith.engines.argocd.behaviour import GENERATE_PATHS, HUB_NAME, HUB_SERVER
from gitopsmith.engines.argocd.scan import scan as scan_repo
from gitopsmith.engines.argocd.scan.discover import chart_of, commands_for
from gitopsmith.engines.argocd.scan.model import Application, ApplicationSet, ArgoScan, RepoRevision
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.problem import GitopsmithError, error, some
from gitopsmith.spec.names import DNS_LABEL

_MOST_REASONS = 10
_EXPORT = "kubectl get secrets -A -l argocd.argoproj.io/secret-type=cluster -o yaml"
_UNKNOWN_REPO = "https://git.example.com/change-me.git"
_LONGEST_NAME = 24  # of the project: it starts the name of each set and of each later Application


def translate(repo: ExistingRepo, inventory: Inventory) -> Outline:
    family, stand_ins = _family_of(repo, inventory)
    root = family.scan.reader.root
    commands = [root.suggest(start) for start in family.scan.installations]
    tops = [member.name for member in family.members if not family.makers(member)]
    is_chosen = root.path or (root.name and tops.count(root.name) == 1)
    if family.scan.are_several and not is_chosen:
        message = f"a spec stands for one Argo CD, and this repo has {len(commands)} starts"
        raise error(message, help="\n    ".join(["run one of these for each:", *commands]))

    homes = Counter(filter(None, map(family.home_of, family.leaves)))
    namespace = max(homes, key=homes.__getitem__, default="argocd")
    releases, skipped = _releases_of(family, namespace)
    imported = list(releases)
    project = _project(family.scan, imported, namespace)
    outline = Outline(project, Inventory(), skipped=skipped, commands=commands)
    for application, release in releases.items():
        _add_caveats(application, release, family, outline.branch)

    remainders = handover.remainders(family, imported, project)
    outline.releases = list(releases.values())
    for parent, objects in remainders.items():
        outline.releases.append(settings.remainder_release(parent, objects, family))
        outline.remainders.append(installed.observe_remainder(parent, objects, family))
    _drop_default_project(outline)
    naming.assign_places(outline, imported, family.scan, stand_ins)
    _settle_set_options(releases)
    handover.plan(outline, imported, remainders, family)
    has_export = bool(inventory.of("argocd"))
    outline.notes += _notes_on_clusters(family.scan, imported, stand_ins, has_export)
    outline.notes += _notes_on_hub(family, imported, has_export)
    outline.notes += _notes_on_content(imported)
    return outline


def _family_of(repo: ExistingRepo, inventory: Inventory) -> tuple[Family, StandIns]:
    """Scan with the real clusters or, if none is known and that says the same, with stand-ins."""
    family = Family(scan_repo(repo, inventory))
    sets = [member for member in family.members if isinstance(member, ApplicationSet)]
    if not family.scan.clusters and (stand_ins := clusters.stand_ins_for(sets)):
        supposed = Family(scan_repo(repo, Inventory(tuple(live for _, live in stand_ins.values()))))
        parents = filter(is_parent, supposed.scan.applications)
        has_parents_there = any(parent.destination.cluster in stand_ins for parent in parents)
        if clusters.stand_ins_suffice(supposed.scan, supposed.leaves) and not has_parents_there:
            return supposed, stand_ins
    return family, {}


def _releases_of(
    family: Family, namespace: str
) -> tuple[dict[Application, ImportedRelease], list[Skipped]]:
    """The release of each leaf that can be imported, and what is skipped. Raises if none can."""
    skipped = list(dict.fromkeys(_unreadable(family)))
    releases = {}
    versions = Counter(leaf.name for leaf in family.distinct_leaves())
    owners: dict[tuple[str, str, str], str] = {}  # of each Helm release
    for name, leaf in {leaf.name: leaf for leaf in family.leaves}.items():
        cluster = leaf.destination.cluster
        try:
            if versions[name] > 1:
                raise error(f"the repo has {versions[name]} different Applications of this name")
            if (home := family.home_of(leaf)) not in ("", namespace):
                raise error(f"it is in the namespace {home}, and the others are in {namespace}")
            release = settings.release_of(leaf, family)
            if release.why_as_written and clusters.mentions_stand_in(release.settings):
                raise error("its sources stay as written, but name each cluster: pass --clusters")
            if helm_name := release.settings.get("release"):
                owner = owners.setdefault((cluster, release.settings["namespace"], helm_name), name)
                if owner != name:
                    raise error(f"{owner} has the same release in the same namespace")
            releases[leaf] = release
        except GitopsmithError as failure:
            skipped.append(Skipped(clusters.with_star(name, cluster), failure.problems[0].message))
    if not releases:
        examples = {why: f"{name}: {why}" for name, why in skipped}  # one for each reason
        help = "\n".join(list(examples.values())[:_MOST_REASONS]).replace("\n", "\n    ")
        raise error("no Application can be imported", help=help)
    return releases, skipped


def _unreadable(family: Family) -> Iterator[Skipped]:
    """The sets, parents and files whose Applications are not known."""
    for member in family.members:
        if isinstance(member, ApplicationSet):
            problems = [member.failure] if member.failure else member.unknown
            yield from (Skipped(member.name, problem.message) for problem in problems)
            if not problems and not member.applications:
                yield Skipped(member.name, "it makes no Application for these clusters and files")
        elif why := member.unbuilt:
            yield Skipped(member.name, f"the Applications that it makes are not known: {why}")
    reader = family.scan.reader
    if reader.root.is_given:
        return
    for path, why in family.scan.unread.items():
        if chart := chart_of(reader, path):
            start = "no Application renders this chart. To start from it:\n"
            yield Skipped(chart, start + "\n".join(commands_for(reader, chart)))
        else:
            yield Skipped(path, why)


def _project(scan: ArgoScan, imported: list[Application], namespace: str) -> Map:
    """The spec's `project`, which takes over an AppProject if the repo has one that fits."""
    # These count as one revision, and a name says more than HEAD.
    branches = Counter(name for app in scan.applications for name in _branches_of(app))
    branch = max(branches, key=lambda name: (name != "HEAD", branches[name]), default="main")
    argocd: Map = {} if namespace == "argocd" else {"namespace": namespace}
    if not any(application.set_name for application in imported):
        argocd["layout"] = "applications"
    if taken_over := _app_project_to_take_over(scan, imported):
        name = text_at(taken_over, "metadata.name")
        # What it does not allow would otherwise be left open.
        rules = as_go(at(taken_over, "spec"), nulls=False)
        argocd["appProject"] = {"destinations": [], "clusterResourceWhitelist": []} | rules
    else:
        name = _new_project_name(scan)
    project: Map = {"name": name, "repo": scan.repo or _UNKNOWN_REPO}
    if branch != "main":
        project["branch"] = branch
    return project | {"engine": "argocd"} | ({"argocd": argocd} if argocd else {})


def _app_project_to_take_over(scan: ArgoScan, imported: list[Application]) -> Node | None:
    """The AppProject with most members, of those that this repo defines once and for all."""
    members = Counter(application.project for application in imported)
    known = scan.known_projects()
    for name, _ in members.most_common():
        is_free = name != "default" and DNS_LABEL.accepts(name) and f"{name}-root" not in members
        if is_free and map_at(known.get(name), "spec"):
            return known[name]
    return None


def _new_project_name(scan: ArgoScan) -> str:
    """A name after the repo that is free for both AppProjects of a spec: NAME and NAME-root."""
    taken = {"default", *(application.project for application in scan.applications)}
    taken |= {text_at(node, "metadata.name") for node in scan.projects}
    taken |= {name.removesuffix("-root") for name in taken}
    repo_name = RepoRevision.of(scan.repo, "").repo.rpartition("/")[2]
    return unused(slug(repo_name if 0 < len(repo_name) <= _LONGEST_NAME else "gitops"), taken)


def _branches_of(application: Application) -> list[str]:
    """The branches at which an Application reads this repo."""
    revisions = (source.revision for source in application.sources if source.local)
    return list(dict.fromkeys(name.removeprefix("refs/heads/") or "HEAD" for name in revisions))


def _add_caveats(app: Application, release: ImportedRelease, family: Family, branch: str) -> None:
    """Add a caveat for each other branch that was read, and each root that may change the app."""
    for old in _branches_of(app):
        if old not in (branch, "HEAD") and not release.why_as_written:
            release.caveats.append(f"it read the branch {old}, and now reads {branch}")
    for form, parent in product(release.forms, family.parents([app])):
        if parent.assumed:
            what = f"the root {parent.name} may change it, since {parent.assumed}"
            form.caveats.append(f"{what}: compare the running Application with the generated one")


def _drop_default_project(outline: Outline) -> None:
    for form in (form for release in outline.releases for form in release.forms):
        if form.settings["argocd"].get("project") == outline.project["name"]:
            del form.settings["argocd"]["project"]
        if extras := form.settings.pop("argocd"):  # it goes last
            form.settings["argocd"] = extras


def _settle_set_options(releases: dict[Application, ImportedRelease]) -> None:
    """Drop or flag the old sets' options that a set for each service cannot keep."""
    by_set = grouped((application.set_name, release) for application, release in releases.items())
    for members in by_set.values():
        has_several_services = len(model.by_service(members)) > 1
        for release in members:
            rolls = find(release.settings, ("argocd", "applicationSet", "strategy", "rollingSync"))
            if rolls and has_several_services:
                caveat = "RollingSync now orders its clusters, but not the set's services"
                release.caveats.append(caveat)
    for members in model.by_service(releases.values()).values():
        options = (find(release.settings, ("argocd", "applicationSet")) for release in members)
        if len(set(map(fingerprint, options))) > 1:  # a set has one value of each
            for form in (form for release in members for form in release.forms):
                form.settings.get("argocd", {}).pop("applicationSet", None)  # the proof says so


def _notes_on_clusters(
    scan: ArgoScan, imported: list[Application], stand_ins: StandIns, has_export: bool
) -> Iterator[str]:
    if not scan.repo:
        yield "no Application names this repo: set project.repo, then run `gitopsmith generate`"
    if stand_ins:
        yield f"{HUB_NAME} is taken to have no cluster Secret, and so to match no label"
    elif scan.clusters and not has_export:
        yield "the clusters are taken to be those whose Secrets are in the repo"
    if not has_export and not all(app_set.applications for app_set in scan.sets):
        yield f"for the sets that go by clusters, pass --clusters with the output of `{_EXPORT}`"
    if not stand_ins and any("nameNormalized" in app.parameters for app in imported):
        yield "clusters are listed by name: add a new one to `clusters`, as its labels do nothing"


def _notes_on_hub(family: Family, imported: list[Application], has_export: bool) -> Iterator[str]:
    hubs = {HUB_NAME, *(live.name for live in family.scan.clusters if live.server == HUB_SERVER)}
    if not has_export and any(app.destination.server == HUB_SERVER for app in imported):
        name = min(hubs - {HUB_NAME}, default=HUB_NAME)
        yield f"the cluster at {HUB_SERVER} is taken to be named {name}"
    roots = family.parents(imported)
    if away := sorted({root.name for root in roots if root.destination.cluster not in hubs}):
        yield f"{some(away)} may feed another Argo CD: a spec and these steps serve only one"


def _notes_on_content(imported: list[Application]) -> Iterator[str]:
    sources = (source for application in imported for source in application.sources)
    numbers = [node for source in sources for node in installed.number_parameters(source)]
    if small := {text_at(node, "name"): None for node in numbers if not installed.is_large(node)}:
        yield f"as values, a chart sees floats where these parameters gave integers: {some(small)}"
    if large := {text_at(node, "name"): None for node in numbers if installed.is_large(node)}:
        yield f"these stay parameters under `argocd` too, which outrank `values`: {some(large)}"
    if any(application.annotation(GENERATE_PATHS) for application in imported):
        yield f"the annotation {GENERATE_PATHS} is left out: it names the old paths"
