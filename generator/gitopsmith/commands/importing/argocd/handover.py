"""From the old roots and sets to the new root."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.argocd import project, switch
from gitopsmith.commands.importing.argocd.family import Family, Member
from gitopsmith.commands.importing.argocd.remainders import Remainder
from gitopsmith.commands.importing.model import Outline, Skipped
from gitopsmith.commands.importing.names import unused
from gitopsmith.engines.argocd.scan import Application
from gitopsmith.engines.argocd.scan.discover import kind_of
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import some


def hand_over(
    outline: Outline, imported: list[Application], rest: list[Remainder], family: Family
) -> None:
    """Name the new root, and say how to switch to it and what that leaves without an owner."""
    unbuilt = [each for each in family.members if isinstance(each, Application) and each.unbuilt]
    retired: list[Member] = [*family.ancestors(unbuilt), *unbuilt]
    retired += [each for each in family.ancestors(imported) if each not in retired]
    settings = outline.project
    _name_root(outline, imported, retired, family)
    added = {x.application.name for x in rest}
    services = list(dict.fromkeys(x.service for x in outline.units if x.name in added))
    if services:
        what = "what the old roots deploy besides Applications is now plain manifests in"
        outline.switch_notes.append(f"{what} {some(services)}")
    outline.skipped += list(_orphans(family, retired, imported, rest, outline))
    is_generated = any(each.node.file.name.startswith("deploy/") for each in imported)
    outline.regenerates = is_generated and bool(family.scan.reader.kind(f"deploy/{LOCK}"))
    closed = _closed_projects(family, imported, outline)
    outline.precautions = switch.precautions(
        settings, retired, imported, closed, outline.regenerates
    )
    outline.precautions[:0] = _rootless(family, imported)
    outline.letting_go = switch.letting_go(settings, retired, imported)
    outline.steps = switch.steps(settings, services)


def _name_root(
    outline: Outline, imported: list[Application], retired: list[Member], family: Family
) -> None:
    default = f"{outline.project['name']}-root"
    fresh = unused(default, {each.name for each in family.scan.applications})
    old = project.kept_root(family, retired, imported, outline.project)
    if (name := old.name if old else fresh) != default:
        outline.project["rootName"] = name
    if old:
        # Whatever is left out keeps running, as long as the new root does not take it for its own.
        outline.fallbacks = {x.name: {"rootName": fresh} for x in imported if not x.set_name}
    elif any(isinstance(each, Application) for each in retired):
        why = "under an old root's name, it could prune what that one made"
        outline.switch_notes.append(f"the new root is {fresh}: {why}")


def _orphans(
    family: Family,
    retired: list[Member],
    imported: list[Application],
    rest: list[Remainder],
    outline: Outline,
) -> Iterator[Skipped]:
    """What is not imported for a reason of its own is reported on its own."""
    copied = {node for each in rest for node in each.objects}
    reported = {each.name for each in outline.skipped}
    gone = [*retired, *imported]
    parents = (each for each in retired if isinstance(each, Application))
    for parent in {each.name: each for each in parents}.values():
        names = []
        for node in project.left_behind(family, parent, gone, outline.project):
            name = text_at(node, "metadata.name")
            if node not in copied and not (kind_of(node) and name in reported):
                names.append(f"{text_at(node, 'kind')} {name}")
        if names:
            why = f"it also deploys {some(names, 12)}: these stay as they are, with no root"
            yield Skipped(parent.name, why)


def _closed_projects(family: Family, imported: list[Application], outline: Outline) -> list[str]:
    """Those that may not allow this repo, from which charts now read their values."""
    names = {each.project for each in imported} - {"default", outline.project["name"]}
    known, url = family.scan.known_projects(), outline.project["repo"]
    return sorted(x for x in names if x not in known or not project.allows_repo(known[x], url))


def _rootless(family: Family, imported: list[Application]) -> Iterator[str]:
    """Beside a root, what it does not deploy may be applied by hand, or may be retired."""
    parents = family.parents(imported)
    names = {(family.set_of(x) or x).name: None for x in imported if not family.parents([x])}
    if parents and names:
        files = {each.node.file.name: None for each in parents if not family.parents([each])}
        what = (
            f"Make sure that these are running, since no root deploys them and the new one will: "
            f"{', '.join(names)}. If they are retired, import again from the root:"
        )
        yield "\n".join([what, *map(family.scan.reader.root.suggest, files)])
