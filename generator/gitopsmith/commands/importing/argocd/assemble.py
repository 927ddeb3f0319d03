"""A unit for each Application that a spec can describe, and a reason for the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.argocd import clusters, content, naming, project
from gitopsmith.commands.importing.argocd.family import Family
from gitopsmith.commands.importing.argocd.handover import hand_over
from gitopsmith.commands.importing.argocd.observe import observe_remainder
from gitopsmith.commands.importing.argocd.remainders import remainders
from gitopsmith.commands.importing.argocd.settings import unit_of
from gitopsmith.commands.importing.model import (
    ImportedCluster,
    ImportedRelease,
    Outline,
    Skipped,
    by_service,
)
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.text import fingerprint
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, ArgoScan, scan
from gitopsmith.engines.argocd.scan.discover import chart_of
from gitopsmith.engines.argocd.scan.model import HUB_NAME, HUB_SERVER
from gitopsmith.engines.argocd.scan.parents import commands_for
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.problem import GitopsmithError, error, some

Selectors = dict[str, tuple[ImportedCluster, LiveCluster]]
_MOST_REASONS = 10
_EXPORT = "kubectl get secrets -A -l argocd.argoproj.io/secret-type=cluster -o yaml"


def translate(repo: ExistingRepo, inventory: Inventory) -> Outline:
    family, selectors = _survey(repo, inventory)
    _refuse_several(family)
    homes = Counter(filter(None, (project.home_of(each, family) for each in family.leaves)))
    namespace = max(homes, key=homes.__getitem__, default="argocd")
    skipped = list(dict.fromkeys(_unreadable(family)))
    imported, units = _units(family, namespace, skipped)
    if not units:
        reasons = [f"{name}: {why}" for why, name in {x.why: x.name for x in skipped}.items()]
        help = "\n".join(reasons[:_MOST_REASONS]).replace("\n", "\n    ")
        raise error("no Application can be imported", help=help)
    outline = Outline(project.project_of(family.scan, imported, namespace), Inventory())
    outline.skipped, outline.commands = skipped, _commands(family.scan)
    _add_caveats(units, imported, family, outline.project.get("branch", "main"))
    rest = list(remainders(family, imported, outline.project))
    outline.units = units + [each.unit(family) for each in rest]
    outline.remainders = [observe_remainder(each, family) for each in rest]
    for each in (x for unit in outline.units for x in (unit, unit.as_written) if x):
        extras = each.settings.pop("argocd")
        if extras.get("project") == outline.project["name"]:
            del extras["project"]
        each.settings |= {"argocd": extras} if extras else {}
    places = naming.place(imported, [each.application for each in rest])
    _place(outline, places, imported, family.scan, selectors)
    _settle_set_options(units, imported)
    hand_over(outline, imported, rest, family)
    outline.notes += _notes_on_clusters(family, imported, selectors, bool(inventory.of("argocd")))
    outline.notes += _notes_on_content(imported)
    return outline


def _add_caveats(
    units: list[ImportedRelease], imported: list[Application], family: Family, branch: str
) -> None:
    for unit, application in zip(units, imported, strict=True):
        others = (name for name in project.branches_of(application) if name not in (branch, "HEAD"))
        moves = [f"it read the branch {name}, and now reads {branch}" for name in others]
        unit.caveats += [] if unit.carried else moves
        for form in filter(None, (unit, unit.as_written)):
            form.caveats += _assumptions(application, family)


def _assumptions(application: Application, family: Family) -> list[str]:
    """A difference for each root that may deploy an Application otherwise than it is written."""
    return [
        f"the root {parent.name} may change it, since {parent.assumed}: "
        "compare the running Application with the generated one"
        for parent in family.parents([application])
        if parent.assumed
    ]


def _refuse_several(family: Family) -> None:
    found, root = family.scan, family.scan.reader.root
    names = Counter(each.name for each in family.members if not family.above(each))
    if found.are_several and not root.path and (not root.name or names[root.name] != 1):
        commands = _commands(found)
        message = f"a spec stands for one Argo CD, and this repo has {len(commands)} starts"
        raise error(message, help="\n    ".join(["run one of these for each:", *commands]))


def _commands(found: ArgoScan) -> list[str]:
    return [found.reader.root.suggest(start) for start in found.installations]


def _survey(repo: ExistingRepo, inventory: Inventory) -> tuple[Family, Selectors]:
    """With the real clusters or, where none is known and it says the same, with stand-ins."""
    family = Family(scan(repo, inventory))
    sets = [each for each in family.members if isinstance(each, ApplicationSet)]
    if not family.scan.clusters and (selectors := clusters.stand_ins(sets)):
        supposed = Inventory(tuple(cluster for _, cluster in selectors.values()))
        trial = Family(scan(repo, supposed))
        parents = (each for each in trial.scan.applications if trial.is_parent(each))
        has_parents_there = any(each.destination.cluster in selectors for each in parents)
        if clusters.holds_for_all(trial.scan, trial.leaves) and not has_parents_there:
            return trial, selectors
    return family, {}


def _unreadable(family: Family) -> Iterator[Skipped]:
    for each in family.members:
        if isinstance(each, ApplicationSet):
            problems = [each.failure] if each.failure else each.unknown
            reasons = dict.fromkeys(problem.message for problem in problems)
            if not reasons and not each.applications:
                reasons = {"it makes no Application for these clusters and files": None}
            yield from (Skipped(each.name, why) for why in reasons)
        elif each.unbuilt:
            yield Skipped(
                each.name, f"the Applications that it makes are not known: {each.unbuilt}"
            )
    reader = family.scan.reader
    for path, why in {} if reader.root.is_given else family.scan.unread.items():
        if chart := chart_of(reader, path):
            commands = "\n".join(commands_for(reader, chart))
            yield Skipped(
                chart, f"no Application renders this chart. To start from it:\n{commands}"
            )
        else:
            yield Skipped(path, why)


def _units(
    family: Family, namespace: str, skipped: list[Skipped]
) -> tuple[list[Application], list[ImportedRelease]]:
    imported, units = [], []
    versions = Counter(each.name for each in family.distinct_leaves())
    releases: dict[tuple[str, str, str], str] = {}
    for name, each in {each.name: each for each in family.leaves}.items():
        try:
            if versions[name] > 1:
                raise error(f"the repo has {versions[name]} different Applications of this name")
            if (home := project.home_of(each, family)) not in ("", namespace):
                raise error(f"it is in the namespace {home}, and the others are in {namespace}")
            unit = unit_of(each, family)
            if unit.carried and clusters.mentions_stand_in(unit.settings):
                raise error("its sources stay as written, but name each cluster: pass --clusters")
            if release := unit.settings.get("release"):
                key = each.destination.cluster, unit.settings["namespace"], release
                if (first := releases.setdefault(key, name)) != name:
                    raise error(f"{first} has the same release in the same namespace")
        except GitopsmithError as failure:
            shown = clusters.with_star(name, each.destination.cluster)
            skipped.append(Skipped(shown, failure.problems[0].message))
            continue
        imported.append(each)
        units.append(unit)
    return imported, units


def _place(
    outline: Outline,
    places: list[naming.Placed],
    imported: list[Application],
    found: ArgoScan,
    selectors: Selectors,
) -> None:
    """Give each unit its service and its entry."""
    known = {cluster.name: cluster for cluster in found.clusters}
    entries = {(name, ""): entry for name, (entry, _) in selectors.items()}
    taken = {entry.name for entry in entries.values()}
    # A service's set must not take the name, and so the place, of a set that stays.
    staying = {each.name for each in found.sets} - {each.set_name for each in imported}
    for unit, (service, cluster, environment) in zip(outline.units, places, strict=True):
        if f"{outline.project['name']}-{service}" in staying:
            service = unused(service, {each.service for each in places})
        if cluster in selectors:
            # A cluster gets only one selector's services, so the entry cannot be split.
            service, environment = "-".join(filter(None, (service, environment))), ""
            _for_each_cluster(unit, cluster)
        if (cluster, environment) not in entries:
            name = _entry_name(cluster, environment, taken)
            labels = dict(known.setdefault(cluster, LiveCluster("argocd", cluster)).labels)
            keys = {} if name == cluster else {"target": cluster}
            entries[cluster, environment] = ImportedCluster(name, keys, labels)
            taken.add(name)
        unit.service, unit.entry = service, entries[cluster, environment].name

    _name_releases(outline.units, places)
    outline.entries = sorted(entries.values(), key=lambda each: "selector" in each.keys)
    outline.inventory = Inventory(tuple(known.values()))


def _entry_name(cluster: str, environment: str, taken: set[str]) -> str:
    name = slug(environment or cluster.partition("://")[2] or cluster)
    wanted = slug(f"{cluster}-{name}") if environment and name in taken else name
    return unused(wanted, taken)


def _name_releases(units: list[ImportedRelease], places: list[naming.Placed]) -> None:
    """Name the units' releases. Argo CD keeps none, but in a spec no two services share one."""
    releases: dict[tuple[str, str], set[str]] = defaultdict(set)
    for unit, place in zip(units, places, strict=True):
        releases[place.cluster, unit.settings["namespace"]].add(unit.settings.get("release", ""))
    for unit, place in zip(units, places, strict=True):
        if "release" not in unit.settings:
            used = releases[place.cluster, unit.settings["namespace"]]
            release = unused(unit.service, used)
            used.add(release)
            if release != unit.service:
                unit.settings["release"] = release


def _for_each_cluster(unit: ImportedRelease, stand_in: str) -> None:
    unit.name = clusters.with_star(unit.name, stand_in)
    unit.values = clusters.with_live_name(unit.values, stand_in)
    if unit.as_written and clusters.mentions_stand_in(unit.as_written.settings):
        unit.as_written = None  # `live` works only in values


def _settle_set_options(units: list[ImportedRelease], imported: list[Application]) -> None:
    """Each service gets a set of its own, which has one value of each option."""
    members: dict[str, set[str]] = defaultdict(set)
    for unit, application in zip(units, imported, strict=True):
        members[application.set_name].add(unit.service)
    for unit, application in zip(units, imported, strict=True):
        rolls = find(unit.settings, ("argocd", "applicationSet", "strategy", "rollingSync"))
        if rolls and len(members[application.set_name]) > 1:
            unit.caveats.append("RollingSync now orders its clusters, but not the set's services")
    for own in by_service(units).values():
        if len({fingerprint(find(x.settings, ("argocd", "applicationSet"))) for x in own}) > 1:
            for each in (x for unit in own for x in (unit, unit.as_written) if x):
                each.settings.get("argocd", {}).pop("applicationSet", None)  # the proof says so


def _notes_on_clusters(
    family: Family, imported: list[Application], selectors: Selectors, exported: bool
) -> Iterator[str]:
    found = family.scan
    if not found.repo:
        yield "no Application names this repo: set project.repo, then run `gitopsmith generate`"
    if selectors:
        yield f"{HUB_NAME} is taken to have no cluster Secret, and so to match no label"
    elif found.clusters and not exported:
        yield "the clusters are taken to be those whose Secrets are in the repo"
    if not exported and not all(each.applications for each in found.sets):
        yield f"for the sets that go by clusters, pass --clusters with the output of `{_EXPORT}`"
    if not selectors and any("nameNormalized" in each.parameters for each in imported):
        yield "clusters are listed by name: add a new one to `clusters`, as its labels do nothing"
    hubs = _names_of_hub(found)
    if not exported and any(each.destination.server == HUB_SERVER for each in imported):
        yield f"the cluster at {HUB_SERVER} is taken to be named {min(hubs, key=HUB_NAME.__eq__)}"
    yield from _notes_on_roots(family, imported, hubs)


def _names_of_hub(scan: ArgoScan) -> set[str]:
    return {HUB_NAME, *(cluster.name for cluster in scan.clusters if cluster.server == HUB_SERVER)}


def _notes_on_roots(family: Family, imported: list[Application], hubs: set[str]) -> Iterator[str]:
    parents = family.parents(imported)
    if away := sorted({each.name for each in parents if each.destination.cluster not in hubs}):
        yield f"{some(away)} may feed another Argo CD: a spec and these steps serve only one"


def _notes_on_content(imported: list[Application]) -> Iterator[str]:
    sources = (source for each in imported for source in each.sources)
    numbers = [x for source in sources for x in content.number_parameters(source)]
    if small := {text_at(x, "name"): None for x in numbers if not content.is_large(x)}:
        yield f"as values, a chart sees floats where these parameters gave integers: {some(small)}"
    if large := {text_at(x, "name"): None for x in numbers if content.is_large(x)}:
        yield f"these stay parameters under `argocd` too, which outrank `values`: {some(large)}"
    if any(each.annotation(content.OLD_PATHS) for each in imported):
        yield f"the annotation {content.OLD_PATHS} is left out: it names the old paths"
