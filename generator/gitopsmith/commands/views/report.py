"""The estate on one self-contained page."""

import base64
import hashlib
from collections import Counter
from functools import cache
from typing import TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gitopsmith import engines
from gitopsmith.analysis.cluster_choice import choose_clusters, stage_choices
from gitopsmith.analysis.hiding import Hider, passwords_of
from gitopsmith.analysis.holds import hold_lines, holds_in
from gitopsmith.analysis.trace.definitions import location, sources, template_of
from gitopsmith.analysis.trace.explain import NOTHING, Overridden, OverrideFinder
from gitopsmith.analysis.trace.users import clusters_by_use, users_of_all
from gitopsmith.analysis.variants import StagedDeployment, stage_of_case, telling_cases
from gitopsmith.analysis.versions.gaps import standings_among
from gitopsmith.analysis.versions.slots import version_of
from gitopsmith.base.groups import grouped
from gitopsmith.base.resources import TEMPLATES
from gitopsmith.base.trees import Json, Map
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.base.yaml.write import double_quoted, flow
from gitopsmith.commands.views.graph import draw
from gitopsmith.problems.secrecy.finder import LONE_REFERENCE, SECRET
from gitopsmith.problems.secrecy.signs import scalar_text
from gitopsmith.problems.secrecy.text import HIDDEN, hide
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.variants import within

_FOLDER = TEMPLATES / "report"
_SCRIPTS = ("estate.js", "search.js", "labels.js", "matrix.js", "details.js", "page.js")

Columns = dict[Cluster, str]  # the entries, or their variants, each with its stage
_Entry = TypeVar("_Entry")


class _Numbering(dict[_Entry, int]):
    """Gives each distinct entry the next number."""

    def __missing__(self, entry: _Entry) -> int:
        return self.setdefault(entry, len(self))


class _ValueStore:
    """Values as a graph of numbered nodes.

    A leaf is (text, site, *the nodes that its references led to, *~those that it overrode), and a
    map or a list is (shape, site, *its items). A shape lists their keys, and a site is where one
    was defined. `nodes` pairs each with its secrets, since hidden leaves read alike.
    """

    def __init__(self) -> None:
        self.nodes: _Numbering[tuple[tuple[int | str, ...], frozenset[str] | None]] = _Numbering()
        self.shapes: _Numbering[tuple[str, ...]] = _Numbering()
        self.sites: _Numbering[tuple[str, str, str | None] | None] = _Numbering()
        # Hidden leaves read alike. Those with the same number here are alike.
        self.hidden: dict[int, int] = {}
        self._secrets: _Numbering[frozenset[str]] = _Numbering()
        self._hider = Hider()
        self._known: dict[tuple[Value, str, Overridden, str], int] = {}
        self._shape = cache(lambda keys: self.shapes[tuple(map(_path_step, keys))])

    def look_for(self, passwords: frozenset[str]) -> None:
        """Hide copies of these too, in what is added from now on."""
        self._hider = Hider(passwords)
        self._known = {}

    def add(
        self, value: Value, lost: Overridden = NOTHING, name: str = "", used_as: str = ""
    ) -> int:
        """The number of a value's node, which is stored if it is new.

        `name` says what the value holds, as in secrecy/finder.py. `used_as` is the name of the
        value that refers to it.
        """
        key = value, name, lost, used_as
        if key not in self._known:
            if value.data and isinstance(value.data, dict | list):
                self._known[key] = self._add_branch(value, lost, name)
            else:
                self._known[key] = self._add_leaf(value, lost, name, used_as)
        return self._known[key]

    def _add_branch(self, value: Value, lost: Overridden, name: str) -> int:
        keys = tuple(value.data) if isinstance(value.data, dict) else range(len(value.data))
        site = self._site_number(value, name)
        lost_below = dict(lost.below)
        items = [
            self.add(item, lost_below.get(key, NOTHING), item_name)
            for key, (item, item_name) in self._hider.finder.children(value, name).items()
        ]
        return self.nodes[(self._shape(keys), site, *items), None]

    def _add_leaf(self, value: Value, lost: Overridden, name: str, used_as: str) -> int:
        secrets = self._hider.finder.secrets(value, name)
        shown = self._hider.finder.shown(value, name) if secrets else value.data
        # What a secret has replaced is one too, and so is what an empty password has.
        role = SECRET if secrets else used_as or name
        lost_below = dict(lost.below)
        parts = []
        for source in sources(value):
            # What went into the hidden part would give it away.
            source_name = SECRET if secrets and scalar_text(source) not in shown else ""
            source_lost = lost_below.get(source, NOTHING)
            source_role = "" if source_lost is NOTHING else role
            parts.append(self.add(source, source_lost, source_name, source_role))
        for loser in lost.values:  # one line, whatever its shape: its references are not followed
            text = _leaf_text(self._hider.hidden(loser, role).plain())
            parts.append(~self.nodes[(text, self._site_number(loser, role)), None])
        number = self.nodes[(_leaf_text(shown), self._site_number(value, name), *parts), secrets]
        if secrets:
            self.hidden[number] = self._secrets[secrets]
        return number

    def _site_number(self, value: Value, name: str) -> int:
        if value.layer is DEFAULT:
            return self.sites[None]
        template = template_of(value)
        if template and not LONE_REFERENCE.fullmatch(template):
            template = HIDDEN if self._hider.finder.secrets(value, name) else hide(template)
        return self.sites[location(value), value.layer.origin, template]


def page(estate: Estate) -> str:
    """The page's HTML. The same estate always gives the same page."""
    pages = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters["sha256"] = _sha256
    spec = estate.spec
    data = _page_data(estate)
    holds = hold_lines(spec, holds_in(estate, choose_clusters(spec, None), estate.deployments))
    return pages.get_template("page.html").render(
        project=spec.project,
        repo=hide(spec.project.repo),
        engines=_engines_text(spec),
        entries=len(spec.entries),
        holds=holds,
        data=data,
        deployments=len(estate.deployments),
        skewed=sum(any(service["standings"]) for service in data["services"]),
        graph=draw(estate),
        style=_read("page.css") + (_read("holds.css") if holds else ""),
        script="\n".join(map(_read, [*_SCRIPTS, "holds.js"] if holds else _SCRIPTS)),
    )


def _engines_text(spec: Spec) -> str:
    """The engine's title, or each installation with that of its own."""
    titles = {name: engines.named(one.engine).title for name, one in spec.installations.items()}
    return ", ".join(f"{name} on {title}" if name else title for name, title in titles.items())


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _sha256(text: str) -> str:
    """The hash by which the page's own policy admits its script or style, and nothing else."""
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _page_data(estate: Estate) -> Map:
    """What the page's script reads. Deployments share most values, so each is stored once."""
    spec = estate.spec
    overrides = OverrideFinder(estate)
    store = _ValueStore()
    columns = _columns(estate)
    services = [_service_data(estate, name, columns, overrides, store) for name in spec.services]
    clusters = [_cluster_data(cluster, stage) for cluster, stage in columns.items()]
    return {
        "clusters": clusters,
        "services": services,
        "nodes": [node for node, _ in store.nodes],
        "shapes": list(store.shapes),
        "sites": list(store.sites),
        "hidden": store.hidden,
        **_usage_data(estate, columns),
    }


def _columns(estate: Estate) -> Columns:
    """The columns in stage order. That of a variant has all that a cluster in its groups gets."""
    stages = {case: stage_of_case(estate.spec, case) for case in telling_cases(estate)}
    order = list(stage_choices(estate.spec))
    return dict(sorted(stages.items(), key=lambda column: order.index(column[1])))


def _service_data(
    estate: Estate, name: str, columns: Columns, overrides: OverrideFinder, store: _ValueStore
) -> Map:
    """A row of the matrix. Each of its `cells` is null, or the numbers of a version and a node."""
    passwords = passwords_of(name, estate)
    store.look_for(passwords)
    row = [estate.deployment_on(cluster, name) for cluster in columns]
    versions = {deployment: version_of(deployment) for deployment in estate.deployments_of(name)}
    counts = Counter(dict.fromkeys(versions.values(), 0))
    counts.update(versions[deployment] for deployment in row if deployment)
    counted = counts.most_common()
    rank = {version: index for index, (version, _) in enumerate(counted)}
    cells = {
        deployment: (rank[version], store.add(*overrides.of(deployment)))
        for deployment, version in versions.items()
    }
    labels = [
        {"chart": chart, "image": hide(image, passwords), "count": clusters}
        for (chart, image), clusters in counted
    ]
    return {
        "name": name,
        "versions": labels,
        "cells": [deployment and cells[deployment] for deployment in row],
        **_marks(columns, row),
    }


def _marks(columns: Columns, row: list[Deployment | None]) -> Map:
    """The standing of each cell of a row and, if any is held, the reasons."""
    staged = [
        StagedDeployment(cluster.name, stage, deployment)
        for (cluster, stage), deployment in zip(columns.items(), row, strict=True)
        if deployment
    ]
    standings = standings_among(staged)
    marks: Map = {"standings": [standings.get(cluster.name) for cluster in columns]}
    reasons = [deployment and deployment.settings.hold for deployment in row]
    if any(reasons):
        marks["holds"] = [reason and hide(reason) for reason in reasons]
    return marks


def _cluster_data(cluster: Cluster, stage: str) -> dict[str, Json]:
    if cluster.target is None:
        reach = f"every cluster with {cluster.labels_asked}"
        if cluster.label_groups:
            reach += f", in no {'other ' if cluster.chosen else ''}label group"
    else:
        reach = f"target {hide(cluster.target)}" if cluster.target != cluster.name else ""
    if installation := cluster.project.installation:
        reach = " · ".join(filter(None, [f"installation {installation}", reach]))
    return {"name": cluster.name, "groups": cluster.groups, "reach": reach, "stage": stage}


def _usage_data(estate: Estate, columns: Columns) -> Map:
    """The uses of each shared key, as (service, clusters, keys). The last two number `lists`."""
    row = {name: index for index, name in enumerate(estate.spec.services)}

    @cache
    def columns_of(service: str) -> dict[str, list[int]]:
        """The columns that show each variant of a service, by that variant's name."""
        return grouped(
            (within(case, estate.axes.get((case.entry, service), ())).name, index)
            for index, case in enumerate(columns)
        )

    lists: _Numbering[tuple[int | str, ...]] = _Numbering()
    uses: dict[str, list[tuple[int, int, int]]] = {}
    for key, users in users_of_all(estate):
        uses[str(key)] = []
        for (service, keys), clusters in clusters_by_use(users).items():
            shown = (index for name in clusters for index in columns_of(service).get(name, ()))
            uses[str(key)].append((row[service], lists[tuple(shown)], lists[keys]))
    return {"uses": uses, "lists": list(lists)}


def _path_step(key: str | int) -> str:
    """A key as it continues a path: `.tag`, `[0]` or `["a.b/c"]`."""
    return f"[{key}]" if isinstance(key, int) else str(KeyPath(("_", key)))[1:]


def _leaf_text(data: object) -> str:
    """A leaf as the page shows it. A string has quotes only where it could be misread."""
    if not isinstance(data, str):
        return flow(data)
    is_clear = data == data.strip() and data[:1] != '"' and data not in ("[]", "{}")
    if "\n" in data.strip() or (is_clear and data.isprintable() and meaning(data) == data):
        return str(data)
    return double_quoted(data)
