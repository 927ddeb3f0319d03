"""The stages of an import, in order. Nothing here writes to disk."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

from gitopsmith.base.trees import add_to, find
from gitopsmith.commands.importing import losses, migrate, proof, whole
from gitopsmith.commands.importing.factor import factor
from gitopsmith.commands.importing.files import GITIGNORE, gitignore_for
from gitopsmith.commands.importing.model import (
    NO_GITREPO,
    Data,
    ImportedCluster,
    ImportedRelease,
    Observed,
    Outline,
    importer,
)
from gitopsmith.commands.importing.names import unused
from gitopsmith.commands.importing.provenance import (
    DEFAULT_BRANCHES,
    Committed,
    note_other_revision,
    why_private,
    why_unit_is_private,
)
from gitopsmith.commands.importing.report import ImportReport, ServiceVerdict
from gitopsmith.commands.importing.trial import Trial, try_out
from gitopsmith.commands.lint import scan_all
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.engines.scanning.root import Root
from gitopsmith.pipeline import REPORT_NAME, SPEC_NAME
from gitopsmith.problems.problem import SECRET, GitopsmithError, Problem, error, some
from gitopsmith.spec.mistakes import allow_comment
from gitopsmith.system.source import Memory, Source


@dataclass
class Adoption:
    files: dict[str, bytes]
    warnings: list[Problem]  # of the new spec
    report: ImportReport


@dataclass
class _Draft:
    """A spec that generates without an error."""

    trial: Trial
    units: list[ImportedRelease]
    refused: dict[str, str]  # by the name of each unit that it lacks: why


def adopt(
    repo: ExistingRepo, inventory: Inventory, engine: str | None, begin: Callable[[str], None]
) -> Adoption:
    """`begin` is told of each stage."""
    if engine:
        importer(engine)  # refuses an engine that has none, before any work
    begin("Reading the repo")
    for path in filter(repo.kind, repo.root.values):
        if why := why_private(path, repo.source):
            raise error(why, help="give --values a file without the secrets")
    old_engine, old = _outline(repo, inventory)
    if engine not in (None, old_engine):
        old = migrate.less_remainders(old)
    for unit in old.units:
        unit.caveats += losses.changed_files(unit, repo)
    note_other_revision(old, repo)
    begin("Working out what it deploys")
    before = importer(old_engine).observe(repo, old.inventory) + old.remainders
    route = old_engine, engine or old_engine
    attempt = partial(_attempt, repo, Committed(repo, inventory), before, route, begin)
    units = whole.joined(old.units)
    adoption = attempt(replace(old, units=units))
    if units is not old.units and not adoption.report.is_identical:
        return min(adoption, attempt(old), key=lambda each: each.report.shortfall)
    return adoption


def _attempt(
    repo: ExistingRepo,
    committed: Committed,
    before: list[Observed],
    route: tuple[str, str],
    begin: Callable[[str], None],
    old: Outline,
) -> Adoption:
    """`route` has the old engine and the new."""
    new = old
    if route[0] != route[1]:
        new, before = migrate.migrated(old, before, *route)
    folder = "deploy" if old.regenerates else unused("deploy", repo.entries("."))
    begin("Writing the spec")
    draft = _draft(old, new, folder, repo, committed)
    files = draft.trial.files

    begin("Comparing what the spec deploys")
    before = [each for each in before if each.name not in draft.refused]
    generated = ExistingRepo(Memory(draft.trial.generated), Root(f"{folder}/bootstrap"))
    generated.url = new.project["repo"]
    after = importer(route[1]).observe(generated, replace(new.inventory, gitrepos=()))
    compared = (proof.compare if new is old else migrate.compare)(before, after)
    notes = [*new.notes, *new.switch_notes, *_carried(draft.units), *_allowed(draft.trial.allowed)]
    if (branch := new.project.get("branch", "main")) not in DEFAULT_BRANCHES:
        notes.append(f"this checkout is taken to be {branch}, which is what the engine reads")
    if lossy := losses.with_lost_comments(draft.units, repo, files):
        notes.append(f"some comments are not carried: see {some(lossy, 24)}")
    if unread := losses.idle_values_files(draft.units):
        notes.append(f"the copied charts hold values files that nothing reads now: {some(unread)}")
    if gitignore := gitignore_for(repo.source, files, draft.trial.generated, folder):
        files = files | {GITIGNORE: gitignore}
        notes.append(f"the new {GITIGNORE} replaces yours, which would hide some of the new files")
    rescues = [step for name in draft.refused for step in new.rescues.get(name, ())]
    steps = [*dict.fromkeys(rescues), *_steps(new, folder, repo.source)]
    report = ImportReport(_verdicts(old, new, draft, list(compared)), notes, steps)
    text = "\n".join([*report.note_lines(), *report.lines(SPEC_NAME), ""])
    return Adoption(files | {REPORT_NAME: text.encode()}, draft.trial.warnings, report)


def _outline(repo: ExistingRepo, inventory: Inventory) -> tuple[str, Outline]:
    found: dict[str, Outline] = {}
    failures: list[Problem] = []
    for engine in scan_all(repo, inventory):
        try:
            found[engine] = importer(engine).translate(repo, inventory)
        except GitopsmithError as failure:
            failures += failure.problems
    if not found:
        raise GitopsmithError(*failures)
    # Choosing in silence would leave the other engine's services out.
    is_chosen = repo.root.is_given
    if len(found) > 1 or (not is_chosen and any(each.kind != NO_GITREPO for each in failures)):
        commands = [command for each in found.values() for command in each.commands]
        help = "\n    ".join(["say where one of them starts:", *commands])
        both = Problem("this repo holds both Fleet and Argo CD", help=help)
        raise GitopsmithError(*failures, both)
    engine, outline = found.popitem()
    if failures and not is_chosen:
        outline.notes.append("no GitRepo reads this repo, so only Argo CD is imported")
    return engine, outline


def _draft(
    old: Outline, new: Outline, folder: str, repo: ExistingRepo, committed: Committed
) -> _Draft:
    """A service that a spec cannot hold is kept as written or left out. Then we try again."""
    refused = _skipped(old)
    failed: dict[str, str] = {}  # by service
    candidates = new.units
    while units := [_without(each, failed) for each in candidates if each.service not in failed]:
        blamed = {unit.service: why for unit in units if (why := why_unit_is_private(unit, repo))}
        if not blamed:
            project = _project(new, folder, refused, units)
            files = factor(project, _entries(new, units), units, repo.source)
            try:
                return _Draft(try_out(files, units, committed), units, refused)
            except GitopsmithError as failure:
                blamed = _blamed(failure, units)
        saved = {each.service for each in candidates if each.as_written}
        candidates = [_as_written(x, blamed.get(x.service, "")) for x in candidates]
        failed |= {service: why for service, why in blamed.items() if service not in saved}
        refused |= _by_old_name(failed, old)
    reasons = (Problem(f"{name} is not imported: {why}") for name, why in refused.items())
    raise GitopsmithError(*reasons, Problem("there is no service to import"))


def _by_old_name(reasons: dict[str, str], old: Outline) -> dict[str, str]:
    """Each service's reason, under each name that the service had in the old repo."""
    units = (unit for unit in old.units if unit.service in reasons)
    return {name: reasons[unit.service] for unit in units for name in unit.names}


def _entries(outline: Outline, units: list[ImportedRelease]) -> list[ImportedCluster]:
    """The cluster entries, less those of a workspace from which nothing is imported.

    Such a workspace would get an empty GitRepo, which could replace one that has to stay.
    """
    used = {unit.entry for unit in units}
    workspaces = {entry.workspace for entry in outline.entries if entry.name in used}
    return [entry for entry in outline.entries if entry.workspace in workspaces]


def _skipped(outline: Outline) -> dict[str, str]:
    reasons: dict[str, list[str]] = defaultdict(list)
    for name, why in outline.skipped:
        reasons[name].append(why)
    return {name: "; ".join(own) for name, own in reasons.items()}


def _blamed(failure: GitopsmithError, units: list[ImportedRelease]) -> dict[str, str]:
    """The services that are at fault, each with a reason. Raises if none is."""
    errors = (each for each in failure.problems if each.severity == "error")
    blamed = {service: _reason(each) for each in errors for service in each.services}
    if blamed.keys().isdisjoint(each.service for each in units):
        last = Problem("the spec for this repo would not be valid, so none is written")
        raise GitopsmithError(*failure.problems, last) from None
    return blamed


def _as_written(unit: ImportedRelease, why: str) -> ImportedRelease:
    if not (why and unit.as_written):
        return unit
    return replace(
        unit.as_written, name=unit.name, service=unit.service, entry=unit.entry, carried=why
    )


def _carried(units: list[ImportedRelease]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for service, why in {each.service: each.carried for each in units if each.carried}.items():
        by_reason[why].append(service)
    for why, services in by_reason.items():
        names = ", ".join(services)
        yield f"the sources of {names} stay as written, and go on reading the old files: {why}"


def _reason(problem: Problem) -> str:
    file = problem.place.file.name if problem.place else SPEC_NAME
    return problem.message if file == SPEC_NAME else f"{file}: {problem.message}"


def _without(unit: ImportedRelease, failed: dict[str, str]) -> ImportedRelease:
    """The proof reports the order that is lost."""
    settings = dict(unit.settings)
    if needs := [name for name in settings.pop("dependsOn", ()) if name not in failed]:
        settings["dependsOn"] = needs
    return replace(unit, settings=settings)


def _project(
    outline: Outline, folder: str, refused: dict[str, str], units: list[ImportedRelease]
) -> Data:
    project = outline.project | ({"path": folder} if folder != "deploy" else {})
    project = reduce(add_to, (outline.fallbacks.get(name, {}) for name in refused), project)
    # A GitRepo that has lost its last unit is not replaced, and so takes no options.
    used = {find(unit.settings, ("names", "gitRepo")) for unit in units}
    if unused_gitrepos := set(find(project, ("fleet", "gitRepos")) or ()) - used:
        project = add_to(project, {"fleet": {"gitRepos": dict.fromkeys(unused_gitrepos)}})
    return project


def _allowed(kinds: set[str]) -> Iterator[str]:
    """The notes about the comments that allow what a spec would refuse."""
    if SECRET in kinds:
        yield f"each `{allow_comment(SECRET)}` marks a secret that was in git already: change it"
    if names := [f"allow-{kind}" for kind in sorted(kinds - {SECRET})]:
        yield f"these comments keep likely mistakes as the old repo had them: {some(names, 24)}"


def _verdicts(
    old: Outline, new: Outline, draft: _Draft, compared: list[tuple[Observed, list[str]]]
) -> dict[str, ServiceVerdict]:
    services = {name: each.service for each in old.units for name in each.names}
    found = [(services.get(x.name, x.name), x.cluster, differences) for x, differences in compared]
    found += [(each.service, each.entry, each.caveats) for each in draft.units]
    verdicts: dict[str, ServiceVerdict] = defaultdict(ServiceVerdict)
    for service, cluster, differences in found:
        verdict = verdicts[service]
        for difference in differences:
            verdict.differences.setdefault(difference, []).append(cluster)
    for name, why in draft.refused.items():
        service = services.get(name, name)
        is_abandoned = name in new.rescues or verdicts[service].is_abandoned
        verdicts[service] = ServiceVerdict(why, is_abandoned)
    return verdicts


def _steps(outline: Outline, folder: str, old: Source) -> list[str]:
    copy, generate = "Copy the new files into the repo's root", "gitopsmith generate"
    if outline.regenerates:
        copy = "Delete deploy/ and its old spec, copy the new files into the repo's root"
    elif old.kind(SPEC_NAME):
        name = f"gitopsmith-{folder}.yaml"  # no other spec has that folder
        copy = f"The repo has a {SPEC_NAME}, so rename the new one to {name}. {copy}"
        generate += f" -f {name}"
    branch = outline.project.get("branch", "main").replace("HEAD", "the default branch")
    return [
        *outline.precautions,
        f"{copy}, run `{generate}`, commit and push to {branch}.",
        *(step.replace("deploy/", f"{folder}/") for step in outline.steps),
        "Wherever CODEOWNERS, CI jobs or scripts name the old folders, name the new files.",
        f"Delete {REPORT_NAME}, which holds this report.",
    ]
