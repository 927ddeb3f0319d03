"""The stages of an import, in order. Nothing here writes to disk."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import reduce

from gitopsmith import engines, pipeline
from gitopsmith.adopt import migrate, proof
from gitopsmith.adopt.factor import factor
from gitopsmith.adopt.model import Data, Lowered, Unit, importer
from gitopsmith.adopt.names import unused
from gitopsmith.errors import GitopsmithError, Problem, Problems, error
from gitopsmith.inventory import Inventory
from gitopsmith.lint.run import scan_all
from gitopsmith.output.lock import LOCK
from gitopsmith.resolve.value import add_to
from gitopsmith.source import Memory, Source


@dataclass
class Verdict:
    """A service. With no `refusal` and no `differences`, it is identical."""

    refusal: str = ""  # why it is not imported
    stays: bool = False  # it is not imported, but goes on running from its old folder
    differences: dict[str, list[str]] = field(default_factory=dict)  # each with its clusters


@dataclass
class Adoption:
    files: dict[str, bytes]
    verdicts: dict[str, Verdict]
    warnings: list[Problem]  # of the new spec
    notes: list[str]
    steps: list[str]


def adopt(source: Source, inventory: Inventory, root: str | None, engine: str | None) -> Adoption:
    old_engine, old = _lowered(source, inventory, root)
    new_engine = engine or old_engine
    new, clusters = old, dict[str, str]()
    if new_engine != old_engine:
        new, clusters = migrate.migrated(old, old_engine, new_engine)
    path = "deploy" if source.kind(f"deploy/{LOCK}") else unused("deploy", source.names("."))

    refused: dict[str, str] = {}  # by unit
    for name, why in old.skipped:
        refused[name] = f"{refused[name]}; {why}" if name in refused else why
    failed: dict[str, str] = {}  # by service
    while True:  # A service that a spec cannot hold is left out, and the rest is tried again.
        refused |= {x.name: failed[x.service] for x in old.units if x.service in failed}
        if not (units := [_without(x, failed) for x in new.units if x.service not in failed]):
            reasons = (Problem(f"{name} is not imported: {why}") for name, why in refused.items())
            raise GitopsmithError(*reasons, Problem("there is no service to import"))
        files = factor(_project(new, path, refused), new.entries, units, source)
        problems = Problems()
        try:
            generated = _generated(files, problems)
            break
        except GitopsmithError as failure:
            errors = (each for each in failure.problems if each.severity == "error")
            blamed = {service: _reason(each) for each in errors for service in each.services}
            if not blamed.keys() - failed.keys():
                raise
            failed |= blamed

    before = importer(old_engine).observe(source, old.inventory, root)
    before = [replace(x, cluster=clusters.get(x.cluster, x.cluster)) for x in before]
    after = importer(new_engine).observe(generated, replace(new.inventory, gitrepos=()), None)
    compare = proof.compare if new is old else proof.compare_across
    services = {each.name: each.service for each in old.units}
    verdicts: dict[str, Verdict] = defaultdict(Verdict)
    for seen, differences in compare([x for x in before if x.name not in refused], after):
        verdict = verdicts[services.get(seen.name, seen.name)]
        for difference in differences + (migrate.lost_order(seen) if new is not old else []):
            verdict.differences.setdefault(difference, []).append(seen.cluster)
    for each in old.units if new is not old else ():
        for difference in migrate.left_behind(each, old_engine):
            verdicts[each.service].differences.setdefault(difference, []).append(each.entry)
    for name, why in refused.items():
        verdicts[services.get(name, name)] = Verdict(why, name in new.fallbacks)

    steps = [
        *new.precautions,
        "Copy the new files into the repo's root, run `gitopsmith generate`, commit and push.",
        *(step.replace("deploy/", f"{path}/") for step in new.steps),
    ]
    notes = new.notes + new.switch_notes
    return Adoption(files, dict(sorted(verdicts.items())), list(problems), notes, steps)


def _lowered(source: Source, inventory: Inventory, root: str | None) -> tuple[str, Lowered]:
    found: dict[str, Lowered] = {}
    failures: list[Problem] = []
    for engine in scan_all(source, inventory):
        try:
            found[engine] = importer(engine).lower(source, inventory, root)
        except GitopsmithError as failure:
            failures += failure.problems
    # Choosing in silence would leave the other engine's services out.
    if failures and not (root and found):
        raise GitopsmithError(*failures)
    if len(found) > 1:
        help = "name the GitRepo or the root Application with --gitrepo"
        raise error("this repo holds both Fleet and Argo CD", help=help)
    return found.popitem()


def _reason(problem: Problem) -> str:
    file = problem.place.file.name if problem.place else pipeline.SPEC_NAME
    return problem.message if file == pipeline.SPEC_NAME else f"{file}: {problem.message}"


def _without(unit: Unit, failed: dict[str, str]) -> Unit:
    """The proof reports the order that is lost."""
    settings = dict(unit.settings)
    if needs := [name for name in settings.pop("dependsOn", ()) if name not in failed]:
        settings["dependsOn"] = needs
    return replace(unit, settings=settings)


def _project(lowered: Lowered, path: str, refused: dict[str, str]) -> Data:
    project = lowered.project | ({"path": path} if path != "deploy" else {})
    return dict(reduce(add_to, (lowered.fallbacks.get(name, {}) for name in refused), project))


def _generated(files: dict[str, bytes], problems: Problems) -> Source:
    estate = pipeline.resolve(Memory(files), pipeline.SPEC_NAME, problems)
    tree = engines.build(estate, problems)
    problems.raise_errors()
    return Memory({f"{estate.spec.project.path}/{name}": x for name, x in tree.files.items()})
