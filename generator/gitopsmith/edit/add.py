"""`add`: a new cluster, or a new service."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gitopsmith.edit.assignments import parse_all, setting_shape
from gitopsmith.edit.draft import Draft
from gitopsmith.edit.effects import check_meant, compare
from gitopsmith.edit.fragments import EMPTY
from gitopsmith.edit.patch import Patch, descend
from gitopsmith.errors import Problems, error, some, suggest
from gitopsmith.resources import TEMPLATES
from gitopsmith.source import WorkTree, inside
from gitopsmith.spec.format import SECTIONS
from gitopsmith.spec.model import Entry, Spec
from gitopsmith.spec.references import KeyPath
from gitopsmith.views.users import usage
from gitopsmith.yaml.read import read_document
from gitopsmith.yaml.write import quoted

_REPO_CHART = re.compile(r"(?P<repo>(https?|oci)://.+)/(?P<name>\w[\w.-]*)/?")


def add_cluster(
    draft: Draft, name: str, groups: Sequence[str], shared: Sequence[str], target: str | None
) -> None:
    spec = draft.before.spec
    _check_name("clusters", name, spec.groups | spec.clusters)
    for group in groups:
        if group not in spec.groups:
            help = suggest(group, spec.groups) or "define it under `groups`"
            raise error(f"{group} is not a group", help=help)
    entry = Patch()
    if groups:
        entry["groups"] = list(dict.fromkeys(groups))
    if target is not None:
        entry["target"] = target
    others = (*spec.groups.values(), *spec.clusters.values())
    known = [node.get("shared") for node in (spec.node, *(each.node for each in others))]
    assignments = parse_all(shared)
    for assignment in assignments:
        path = assignment.path
        for depth in range(1, len(path)):
            found = (descend(each, path[:depth]) for each in known)
            if any(each and isinstance(each.data, list) for each in found):
                help = "lists do not merge: give the whole list, as KEY:='[a, b]'"
                raise error(f"{path} is inside a list", help=help)
        entry.put(("shared", *path), assignment.data(known))
    draft.patches[_home(spec, "clusters", spec.clusters)].put(("clusters", name), entry or EMPTY)
    after = draft.resolve()
    check_meant(compare(draft.before, after), {})
    for path in (each.path for each in assignments):
        key = KeyPath(("shared", *path))
        is_new = not any(descend(each, path) for each in known)
        if is_new and not usage(after, key, [name]).users:
            help = "check its spelling: a service gets it only through a reference"
            draft.warnings.warn(f"{key} is a new key, and nothing on {name} uses it", help=help)
    draft.summary = f"{name} gets {some(after.clusters[name], 12) or 'no service yet'}"


def add_service(
    draft: Draft,
    name: str,
    arguments: Sequence[str],
    chart: str | None,
    version: str | None,
    only: Sequence[str],
) -> None:
    spec, assignments = draft.before.spec, parse_all(arguments)
    _check_name("services", name, spec.services)
    entry = Patch(only=list(only)) if only else Patch()
    if chart is not None:
        entry["chart"] = Patch(_chart(chart, version))
    elif version is not None:
        raise error("--version needs --chart", help="for an image, give values.image.tag=…")
    for assignment in assignments:
        entry.put(assignment.path, assignment.data((), setting_shape(assignment.path)))
    if entry.keys().isdisjoint(["chart", "kustomize", "manifests"]):
        entry = _with_starter(draft, name, entry)
    draft.patches[_home(spec, "services", spec.services)].put(("services", name), entry)
    after = draft.resolve()
    check_meant(compare(draft.before, after), {each: {name: ()} for each in spec.clusters})
    clusters = (each.cluster.name for each in after.deployments_of(name))
    draft.summary = f"{name} goes to {some(clusters, 12) or 'no cluster yet'}"


def _check_name(section: str, name: str, taken: Mapping[str, Entry]) -> None:
    if not SECTIONS[section].key.accepts(name):
        raise error(f"{name!r} cannot be a name in {section}", help=SECTIONS[section].key.rule)
    if name in taken:
        raise error(f"{name} is defined already", taken[name].place)


def _home(spec: Spec, section: str, entries: Mapping[str, Entry]) -> str:
    """The one file that holds all entries of this kind, or else the spec itself."""
    files = {entry.place.file.name for entry in entries.values()}
    return files.pop() if len(files) == 1 and section not in spec.node.data else spec.file_name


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
    return chart | {key: version}


def _with_starter(draft: Draft, name: str, entry: Patch) -> Patch:
    folder, starter = f"charts/{name}", WorkTree(TEMPLATES / "chart")
    if draft.source.kind(folder):
        raise error(f"{folder} exists already", help=f"to use it, add --chart {folder}")
    files = {path: starter.read(path) for path in starter.walk(".")}
    named = f"name: {quoted(name)}".encode()
    files["Chart.yaml"] = files["Chart.yaml"].replace(b"name: app", named)
    draft.files |= {f"{folder}/{path}": content for path, content in files.items()}

    # The image stands in the spec, where `set` and `promote` find it.
    sample = read_document(files["values.yaml"], "values.yaml", Problems()).plain()["image"]
    image: Any = entry.setdefault("values", Patch())
    image = image.setdefault("image", Patch()) if isinstance(image, dict) else None
    if not isinstance(image, dict) or ("repository" in image) != bool({"tag", "digest"} & {*image}):
        help = "give values.image.repository=… and values.image.tag=…, or neither"
        raise error("the starter chart's image needs a repository and a tag", help=help)
    if "repository" not in image:
        image.update(repository=sample["repository"], tag=sample["tag"])
    return Patch(chart={"path": folder}, **entry)
