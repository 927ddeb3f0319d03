"""Deployments for a terminal: the narrower the choice, the more is said of each."""

from collections.abc import Callable
from typing import TypeVar

from gitopsmith import engines
from gitopsmith.analysis.data import deployment_data
from gitopsmith.analysis.holds import hold_lines, holds_in
from gitopsmith.analysis.tables import (
    ABSENT,
    MOST_NAMES,
    Cells,
    ClusterNames,
    chart_name,
    columns,
    count,
    in_stage_order,
    matrix,
    narrow_table,
)
from gitopsmith.analysis.trace.definitions import by_name, object_lists
from gitopsmith.analysis.variants import by_stage, described
from gitopsmith.analysis.versions.gaps import standings_among
from gitopsmith.analysis.versions.slots import version_of
from gitopsmith.base.groups import grouped
from gitopsmith.base.yaml.write import dump
from gitopsmith.commands.views.subject import Subject
from gitopsmith.problems.problem import some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster, Spec

T = TypeVar("T")

_HOW_TO_READ = "A cluster follows the row that names the most of its label groups."


def version_matrix(subject: Subject, width: int, lists_all: bool) -> list[str]:
    """The versions of the deployments, with who is ahead and who is behind.

    With `lists_all`, a service that is deployed nowhere has a row too.
    """
    estate = subject.estate
    present = {deployment.service.name for deployment in subject.deployments}
    services = [name for name in estate.spec.services if lists_all or name in present]
    entries = _entries_shown(subject, lists_all)
    versions = _described(subject, _version_cell)
    skews = [_skew(estate, name) for name in services] if estate.spec.stages else []
    totals = f"{count(len(services), 'service')} on {count(len(entries), 'cluster')}"
    return _joined(
        *_version_tables(subject, services, entries, versions, width),
        _unlisted_variants(subject, versions),
        list(filter(None, skews)),
        *_footnotes(subject, entries),
        [f"{totals}: {count(len(subject.deployments), 'deployment')}."],
    )


def _version_tables(
    subject: Subject,
    services: list[str],
    entries: list[Cluster],
    versions: dict[str, dict[str, str | None]],
    width: int,
) -> list[list[str]]:
    """A table by entries, and one for the services whose version or presence goes by labels.

    The second has rows for its variants, since a column for each would be unreadable.
    """
    spec = subject.estate.spec
    by_label = [name for name in services if _goes_by_label(subject, versions.get(name, {}))]
    by_entry = [name for name in services if name not in by_label]
    entry_cells: Cells = {subject.choice.narrowed(entry).name: {} for entry in entries}
    cells = dict(entry_cells)  # the same rows, and those of the variants
    for service, by_cluster in versions.items():
        for cluster, version in by_cluster.items():
            cells.setdefault(cluster, {})[service] = version or ABSENT
    tables = []
    if by_entry or not by_label:
        tables.append(matrix(spec, by_entry, entry_cells, width, "VERSION"))
    if by_label:
        tables += [narrow_table(spec, by_label, cells, "VERSION"), [_HOW_TO_READ]]
    return tables


def _version_cell(deployment: Deployment) -> str:
    return str(version_of(deployment)) + (" held" if deployment.settings.hold else "")


def _described(
    subject: Subject, describe: Callable[[Deployment], T]
) -> dict[str, dict[str, T | None]]:
    return described(subject.estate, subject.choice, subject.deployments, describe)


def _goes_by_label(subject: Subject, by_cluster: dict[str, T]) -> bool:
    """Whether some of the names that a service is listed under tell an entry's clusters apart."""
    variants = [name for name in by_cluster if name not in subject.estate.spec.entries]
    shares = subject.choice.shares.values()
    return bool(variants) and not {share.variant.name for share in shares}.issuperset(variants)


def _entries_shown(subject: Subject, lists_all: bool) -> list[Cluster]:
    rows = subject.selection.values()
    present = {deployment.cluster.entry for row in rows for deployment in row.values()}
    return [entry for entry in subject.choice.shares if lists_all or entry in present]


def _unlisted_variants(subject: Subject, listed: dict[str, dict[str, T]]) -> list[str]:
    """The variants that a table does not tell apart, since they differ in something else."""
    unlisted = grouped(
        (service, name)
        for name, row in subject.selection.items()
        for service, deployment in row.items()
        if deployment.cluster.chosen and name not in listed[service]
    )
    services_with = grouped((some(names, 4), service) for service, names in unlisted.items())
    return [
        f"{some(services)}: other values or settings on {where}"
        for where, services in services_with.items()
    ]


def _skew(estate: Estate, service: str) -> str:
    """A line that says where a service is ahead and where behind. Empty if all run the same."""
    staged = by_stage(estate, service)
    standing_on = standings_among(staged)
    if not standing_on:
        return ""
    in_stage = grouped((stage, standing_on[cluster]) for cluster, stage, _ in staged)
    whole_stages = {stage for stage, standings in in_stage.items() if len(set(standings)) == 1}
    name_of = {
        cluster: stage if stage and stage in whole_stages else cluster
        for cluster, stage, _ in staged
    }
    clauses = []
    for standing, word in ("ahead", "ahead"), ("behind", "behind"), ("differs", "different"):
        clusters = (cluster for cluster in standing_on if standing_on[cluster] == standing)
        if names := dict.fromkeys(name_of[cluster] for cluster in clusters):
            clauses.append(f"{some(names, MOST_NAMES)} {'is' if len(names) == 1 else 'are'} {word}")
    return f"{service}: {'; '.join(clauses)}"


def _footnotes(subject: Subject, entries: list[Cluster]) -> list[list[str]]:
    """The paragraphs below a table: the holds, and the installation of each entry."""
    spec = subject.estate.spec
    holds = holds_in(subject.estate, subject.choice, subject.deployments)
    names = ClusterNames(spec, MOST_NAMES)
    installations = [
        f"Installation {project.installation} ({engines.named(project.engine).title}): "
        + names(members)
        for project, members in grouped((entry.project, entry.name) for entry in entries).items()
        if project.installation
    ]
    return [hold_lines(spec, holds), installations]


def _joined(*paragraphs: list[str]) -> list[str]:
    """The lines of the paragraphs that have any, with an empty line between two."""
    return [line for paragraph in filter(None, paragraphs) for line in ("", *paragraph)][1:]


def overview(subject: Subject) -> list[str]:
    """One row for each service of a cluster, or for each set of a service's clusters that agree."""
    spec = subject.estate.spec
    of_one_entry = subject.choice.named is not None
    summaries = _described(subject, _overview_row)
    if not summaries:
        return ["Nothing is deployed there." if of_one_entry else "It is not deployed anywhere."]
    goes_by_label = any(_goes_by_label(subject, by_cluster) for by_cluster in summaries.values())
    rows = [["SERVICE", "CLUSTERS", "NAMESPACE", "RELEASE", "CHART", "VERSION", "WAITS FOR"]]
    for service in spec.services:
        rows += _overview_rows(spec, service, summaries.get(service, {}))
    if not of_one_entry:
        rows = [row[1:] for row in rows]
    elif not goes_by_label:
        rows = [[service, *rest] for service, _, *rest in rows]
    return _joined(
        columns(rows),
        [_HOW_TO_READ] if goes_by_label else [],
        [] if subject.choice.is_exact else _unlisted_variants(subject, summaries),
        *_footnotes(subject, _entries_shown(subject, lists_all=False)),
    )


def _overview_rows(
    spec: Spec, service: str, by_cluster: dict[str, tuple[str, ...] | None]
) -> list[list[str]]:
    names = ClusterNames(spec, MOST_NAMES)
    in_order = in_stage_order(spec, by_cluster)
    clusters_with = grouped((by_cluster[name] or ("not deployed",), name) for name in in_order)
    return [[service, names(clusters), *row] for row, clusters in clusters_with.items()]


def _overview_row(deployment: Deployment) -> tuple[str, ...]:
    settings = deployment.settings
    chart = chart_name(deployment) or ABSENT
    waits = ", ".join(
        wait if isinstance(wait, str) else f"{wait['name']} of {wait['entry']}"
        for wait in deployment.listed_waits
    )
    return settings.namespace, settings.release, chart, _version_cell(deployment), waits


def details(deployment: Deployment, cluster: str) -> str:
    """The final values, fit for `helm -f`, under the other settings as a comment.

    Without a chart there are no values, and the objects take their place.
    """
    data = deployment_data(deployment)
    values = data.pop("values")
    secret = [data["externalSecret"]] if "externalSecret" in data else []
    objects = [*secret, *data.get("manifestsBefore", ()), *data["manifests"]]
    data |= {key: list(by_name(bodies)) for key, bodies in object_lists(deployment).items()}
    settings = dump({key: item for key, item in data.items() if item}).removesuffix("\n")
    title = f"{deployment.service.name} on {cluster}"
    if installation := deployment.cluster.project.installation:
        title += f", in the installation {installation}"
    lines = [title, *settings.split("\n")]
    documents = [values] if deployment.settings.chart or not objects else objects
    comment = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return f"{comment}\n" + "---\n".join(map(dump, documents))
