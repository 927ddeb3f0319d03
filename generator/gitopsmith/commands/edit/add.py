"""`add`: a new cluster, or a new service."""

import re
from collections.abc import Mapping, Sequence

from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit import starter_chart
from gitopsmith.commands.edit.allowances import NO_ALLOWANCES, Allowances
from gitopsmith.commands.edit.assignments import parse_all, setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.fragments import EMPTY, SpecText
from gitopsmith.commands.edit.meant import try_out_values
from gitopsmith.commands.edit.no_effect import refuse_unread_shared
from gitopsmith.commands.edit.patch import Patch, descend
from gitopsmith.commands.edit.proof import prove_new
from gitopsmith.engines import spec_format
from gitopsmith.problems.problem import error, some, suggest
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Entry
from gitopsmith.spec.references import KeyPath
from gitopsmith.system.source import inside

_REPO_CHART = re.compile(r"(?P<repo>(https?|oci)://.+)/(?P<name>\w[\w.-]*)/?")


def add_cluster(
    draft: Draft,
    name: str,
    groups: Sequence[str],
    shared: Sequence[str],
    target: str | None,
    allow: Allowances = NO_ALLOWANCES,
) -> None:
    spec = draft.before.spec
    check_name("clusters", name, spec.groups | spec.clusters)
    for group in groups:
        if group not in spec.groups:
            help = suggest(group, spec.groups) or "define it under `groups`"
            raise error(f"{group} is not a group", help=help)
    entry = Patch()
    if groups:
        entry["groups"] = list(dict.fromkeys(groups))
    if target is not None:
        entry["target"] = target
    known = [node.get("shared") for node in (spec.node, *(each.node for each in spec.scopes))]
    assignments = parse_all(shared, allow.literal)
    for assignment in assignments:
        path = assignment.path
        for depth in range(1, len(path)):
            found = (descend(each, path[:depth]) for each in known)
            if any(each and isinstance(each.data, list) for each in found):
                help = "lists do not merge: give the whole list, as KEY:='[a, b]'"
                raise error(f"{path} is inside a list", help=help)
        entry.put(("shared", *path), assignment.data(known))
    after = _add(draft, "clusters", name, entry, allow)
    for path in (each.path for each in assignments):
        is_new = not any(descend(each, path) for each in known)
        if is_new and not allow.unused:
            refuse_unread_shared(KeyPath(("shared", *path)), [name], after)
    draft.summary = f"{name} gets {some(after.clusters[name], 12) or 'no service yet'}"


def add_service(
    draft: Draft,
    name: str,
    arguments: Sequence[str],
    chart: str | None,
    version: str | None,
    only: Sequence[str],
    allow: Allowances = NO_ALLOWANCES,
) -> None:
    spec, assignments = draft.before.spec, parse_all(arguments, allow.literal)
    check_name("services", name, spec.services | spec.definitions)
    entry = Patch(only=list(only)) if only else Patch()
    given = {assignment.path[0] for assignment in assignments}
    if chart is not None:
        if "chart" in given:
            raise error("the chart is given twice", help="keep --chart, or the chart.… settings")
        entry["chart"] = _chart(chart, version)
    elif version is not None:
        raise error("--version needs --chart", help="for an image, give values.image.tag=…")
    elif given.isdisjoint(["chart", "kustomize", "manifests"]):
        entry["chart"] = {"path": starter_chart.find_or_add(draft)}
    defaults = starter_chart.default_values(draft.result, entry.get("chart", {}))
    known = [Node({"values": defaults}, defaults.file)] if defaults else []
    for assignment in assignments:
        entry.put(assignment.path, assignment.data((), known, setting_shape(assignment.path)))
    if defaults:
        starter_chart.state_image(entry, defaults)
    after = _add(draft, "services", name, entry, allow)
    clusters = (each.cluster.name for each in after.deployments_of(name))
    draft.summary = f"{name} goes to {some(clusters, 12) or 'no cluster yet'}"


def check_name(section: str, name: str, taken: Mapping[str, Entry]) -> None:
    shape = spec_format().sections[section].key
    if not shape.accepts(name):
        raise error(f"{name!r} cannot be a name in {section}", help=shape.rule)
    if name in taken:
        raise error(f"{name} is defined already", taken[name].place)


def _add(draft: Draft, section: str, name: str, entry: Patch, allow: Allowances) -> Estate:
    """It goes into the one file that holds all entries of its kind, or else the spec itself."""
    spec = draft.before.spec
    entries = spec.definitions if section == "services" else spec.clusters
    files = {each.place.file.name for each in entries.values()}
    home = files.pop() if len(files) == 1 and section not in spec.node.data else spec.file_name
    patch = Patch({section: Patch({name: entry or EMPTY})})
    after = try_out_values(draft, {home: patch}, allow.comments)
    prove_new(draft.before, after, [name] if section == "services" else [])
    return after


def _chart(reference: str, version: str | None) -> dict[str, str]:
    if "://" not in reference and "@" not in reference:
        if version is not None:
            help = "for a remote chart, give its whole address: https://host/repo/NAME"
            raise error(f"{reference} is a folder in this repo, and has no --version", help=help)
        return {"path": inside(reference)}
    scheme = len(reference.partition("://")[0]) + 3 if "://" in reference else 0
    address, is_split, folder = reference[scheme:].partition("//")
    if is_split or address.endswith(".git"):
        chart, key = {"git": reference[:scheme] + address, "path": folder or "."}, "ref"
    elif (found := _REPO_CHART.fullmatch(reference)) and not reference.endswith(".tgz"):
        chart, key = {"repo": found["repo"], "name": found["name"]}, "version"
    else:
        help = "write https://host/repo/NAME, oci://host/repo/NAME, GIT_URL//FOLDER or a folder"
        raise error("--chart does not name a chart", help=f"{help}, and add --version")
    if version is None:
        raise error("a remote chart needs --version", help=f"it pins the chart's {key}")
    return chart | {key: SpecText(version)}
