"""The stages of an import, in order. Nothing here writes to disk."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce

from gitopsmith import engines, pipeline
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.reader import Reader
from gitopsmith.errors import GitopsmithError, Problem, Problems, some
from gitopsmith.importing import losses, migrate, proof
from gitopsmith.importing.factor import factor
from gitopsmith.importing.model import NO_GITREPO, Data, Observed, Outline, Unit, importer
from gitopsmith.importing.names import unused
from gitopsmith.importing.report import Report, Verdict
from gitopsmith.lint.run import scan_all
from gitopsmith.pipeline import REPORT_NAME, SPEC_NAME
from gitopsmith.source import Memory, Source
from gitopsmith.trees import add_to


@dataclass
class Adoption:
    files: dict[str, bytes]
    warnings: list[Problem]  # of the new spec
    report: Report


@dataclass
class _Draft:
    """A spec that generates without an error."""

    files: dict[str, bytes]
    units: list[Unit]
    generated: Source
    warnings: list[Problem]
    refused: dict[str, str]  # by the name of each unit that it lacks: why


def adopt(source: Source, inventory: Inventory, root: str | None, engine: str | None) -> Adoption:
    old_engine, old = _outline(source, inventory, root)
    new_engine, reader = engine or old_engine, Reader(source)
    for unit in old.units:
        unit.caveats += losses.changed_files(unit, reader)
    before = importer(old_engine).observe(source, old.inventory, root)
    new = old
    if new_engine != old_engine:
        new, before = migrate.migrated(old, before, old_engine, new_engine)
    folder = "deploy" if old.regenerates else unused("deploy", source.names("."))
    draft = _draft(old, new, folder, source)

    before = [each for each in before if each.name not in draft.refused]
    after = importer(new_engine).observe(draft.generated, replace(new.inventory, gitrepos=()), None)
    compared = (proof.compare if new is old else migrate.compare)(before, after)
    notes = new.notes + new.switch_notes
    if lossy := losses.with_lost_comments(draft.units, reader, draft.files):
        notes.append(f"some comments are not carried: see {some(lossy, 24)}")
    report = Report(_verdicts(old, new, draft, list(compared)), notes, _steps(new, folder, source))
    text = "\n".join([*report.note_lines(), *report.lines(SPEC_NAME), ""])
    return Adoption(draft.files | {REPORT_NAME: text.encode()}, draft.warnings, report)


def _outline(source: Source, inventory: Inventory, root: str | None) -> tuple[str, Outline]:
    found: dict[str, Outline] = {}
    failures: list[Problem] = []
    for engine in scan_all(source, inventory):
        try:
            found[engine] = importer(engine).translate(source, inventory, root)
        except GitopsmithError as failure:
            failures += failure.problems
    if not found:
        raise GitopsmithError(*failures)
    # Choosing in silence would leave the other engine's services out.
    if len(found) > 1 or (not root and any(each.kind != NO_GITREPO for each in failures)):
        help = "name the GitRepo or the root Application with --gitrepo"
        both = Problem("this repo holds both Fleet and Argo CD", help=help)
        raise GitopsmithError(*failures, both)
    engine, outline = found.popitem()
    if failures and not root:
        outline.notes.append("no GitRepo reads this repo, so only Argo CD is imported")
    return engine, outline


def _draft(old: Outline, new: Outline, folder: str, source: Source) -> _Draft:
    """A service that a spec cannot hold is left out, and the rest is tried again."""
    refused: dict[str, str] = {}
    for name, why in old.skipped:
        refused[name] = f"{refused[name]}; {why}" if name in refused else why
    failed: dict[str, str] = {}  # by service
    while units := [_without(each, failed) for each in new.units if each.service not in failed]:
        files = factor(_project(new, folder, refused), new.entries, units, source)
        problems = Problems()
        try:
            generated = _generated(files, problems)
        except GitopsmithError as failure:
            errors = (each for each in failure.problems if each.severity == "error")
            blamed = {service: _reason(each) for each in errors for service in each.services}
            if not blamed.keys() - failed.keys():
                last = Problem("the spec for this repo would not be valid, so none is written")
                raise GitopsmithError(*failure.problems, last) from None
            failed |= blamed
            refused |= {x.name: failed[x.service] for x in old.units if x.service in failed}
        else:
            return _Draft(files, units, generated, list(problems), refused)
    reasons = (Problem(f"{name} is not imported: {why}") for name, why in refused.items())
    raise GitopsmithError(*reasons, Problem("there is no service to import"))


def _reason(problem: Problem) -> str:
    file = problem.place.file.name if problem.place else SPEC_NAME
    return problem.message if file == SPEC_NAME else f"{file}: {problem.message}"


def _without(unit: Unit, failed: dict[str, str]) -> Unit:
    """The proof reports the order that is lost."""
    settings = dict(unit.settings)
    if needs := [name for name in settings.pop("dependsOn", ()) if name not in failed]:
        settings["dependsOn"] = needs
    return replace(unit, settings=settings)


def _project(outline: Outline, folder: str, refused: dict[str, str]) -> Data:
    project = outline.project | ({"path": folder} if folder != "deploy" else {})
    return dict(reduce(add_to, (outline.fallbacks.get(name, {}) for name in refused), project))


def _generated(files: dict[str, bytes], problems: Problems) -> Source:
    estate = pipeline.resolve(Memory(files), SPEC_NAME, problems)
    tree = engines.build(estate, problems)
    problems.raise_errors()
    return Memory({f"{estate.spec.project.path}/{name}": x for name, x in tree.files.items()})


def _verdicts(
    old: Outline, new: Outline, draft: _Draft, compared: list[tuple[Observed, list[str]]]
) -> dict[str, Verdict]:
    services = {each.name: each.service for each in old.units}
    found = [(services.get(x.name, x.name), x.cluster, differences) for x, differences in compared]
    found += [(each.service, each.entry, each.caveats) for each in draft.units]
    verdicts: dict[str, Verdict] = defaultdict(Verdict)
    for service, cluster, differences in found:
        verdict = verdicts[service]
        for difference in differences:
            verdict.differences.setdefault(difference, []).append(cluster)
    for name, why in draft.refused.items():
        verdicts[services.get(name, name)] = Verdict(why, name in new.fallbacks)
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
        f"Delete {REPORT_NAME}, which holds this report.",
    ]
