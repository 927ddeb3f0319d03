"""`status`: work out what the checked-out commit deploys, and ask the engine what has arrived."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import inf
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.analysis.cluster_choice import ClusterChoice, choose_clusters, variant_named
from gitopsmith.analysis.compare.estates import blamed_on
from gitopsmith.analysis.data import select_chosen
from gitopsmith.analysis.holds import Hold, hold_lines, holds_in
from gitopsmith.analysis.tables import MOST_NAMES, Cells, ClusterNames, in_stage_order, matrix
from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map
from gitopsmith.engines.installed import names_in
from gitopsmith.engines.observing import STATES, CommitJudge, Progression, RolloutState, StatusRow
from gitopsmith.engines.tree import Tree
from gitopsmith.output.lock import LOCK, blocks_of
from gitopsmith.output.past import Snapshot
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import GitopsmithError, Problems, error, printable, some, suggest
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.system import git
from gitopsmith.system.kubectl import Kubectl
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import Source, WorkTree

NOT_GENERATED = "the commit's generated files lack a change to it: run generate, commit and push"


PAUSE = 2.0  # seconds, or as long as a look has taken
_SECONDS_BETWEEN_LINES = 30


class InstallationWatch:
    """Asks one installation's engine about the checked-out commit. `processes` ends git's."""

    def __init__(
        self, estate: Estate, repo: Destination, context: str | None, processes: ExitStack
    ) -> None:
        assert repo.top
        self._estate = estate
        spec = estate.spec
        folder = repo.from_top + spec.project.path
        engine = engines.named(spec.project.engine)
        history = CommitJudge(repo.top, folder, processes)
        self.commit = history.head
        self._kubectl = Kubectl(spec.project.context if context is None else context, engine.title)
        stored = Snapshot.within(history.source(history.head), folder)
        if LOCK not in stored.lock_files:
            message = f"the checked-out commit has no {folder}/"
            raise error(message, help="run generate, commit and push")
        problems = Problems()
        tree = engines.build(estate, problems, stored.naming_choices, repo.prefix)
        problems.raise_errors()
        self._stale = _stale_services(estate, tree, stored, history)
        if not (observer := engine.observer(spec, tree, history)):
            raise error(f"{engine.title} cannot be asked for a status")
        self._observer = observer

    def look(self) -> list[StatusRow]:
        """The present states, by the spec's names."""
        spec = self._estate.spec
        entries, services = names_in(spec.entries), names_in(spec.services)
        rows = []
        for row in self._observer.look(self._kubectl):
            verdict = row.verdict
            if row.service in self._stale and verdict.state not in ("ahead", "leftover"):
                verdict = Progression("behind", NOT_GENERATED)
            entry, plus, groups = row.cluster.partition("+")
            cluster = entries.get(entry, entry) + plus + groups
            service = services.get(row.service, row.service)
            rows.append(row._replace(cluster=cluster, service=service, verdict=verdict))
        return rows

    def look_or_fail(self) -> list[StatusRow]:
        """As `look`, but if the engine cannot be asked, all that it should deploy has failed."""
        try:
            return self.look()
        except GitopsmithError as failure:
            if not (deployments := self._estate.deployments):
                raise  # no row could say so
            installation = self._estate.spec.project.installation
            message = f"the installation {installation} was not seen: {failure.problems[0].message}"
            pairs = dict.fromkeys((one.cluster.entry.name, one.service.name) for one in deployments)
            return [StatusRow(*pair, Progression("failed", message)) for pair in pairs]


class StatusRequest(NamedTuple):
    """What the user asks about. None stands for all, or for each installation's own `context`."""

    service: str | None
    cluster: str | None
    installation: str | None
    context: str | None


class CommitWatch:
    """Asks each installation that has one of the wanted clusters, and no other."""

    def __init__(
        self, estate: Estate, repo: Destination, request: StatusRequest, processes: ExitStack
    ) -> None:
        self.estate = estate = estate.within(request.installation)
        self.choice = choose_clusters(estate.spec, request.cluster)
        self._service = request.service
        wanted = {entry.project.installation for entry in self.choice.shares}
        parts = {
            name: part
            for name, part in estate.installations.items()
            if name in wanted or request.cluster is None
        }
        if request.context is not None and len(parts) > 1:
            message = f"--context cannot stand for the installations {some(parts, 12)}"
            raise error(message, help="add --installation NAME, or give each its own `context`")
        self.without_context = [name for name in parts if not parts[name].spec.project.context]
        self._watches = [
            InstallationWatch(part, repo, request.context, processes) for part in parts.values()
        ]
        self.commit = self._watches[0].commit

    def look(self) -> list[StatusRow]:
        """The rows that were asked for, in the order of the stages and services."""
        spec = self.estate.spec
        if len(self._watches) == 1:
            rows = self._watches[0].look()
        else:  # one that cannot be reached must not hide how the others are
            rows = [row for watch in self._watches for row in watch.look_or_fail()]
        clusters = in_stage_order(spec, dict.fromkeys(row.cluster for row in rows))
        for_cluster = {name: index for index, name in enumerate(clusters)}
        for_service = {name: index for index, name in enumerate(spec.services)}

        def position(row: StatusRow) -> tuple[int, float]:
            known = for_cluster[row.cluster] if variant_named(spec, row.cluster) else len(clusters)
            return known, for_service.get(row.service, inf)

        return chosen(sorted(rows, key=position), spec, self._service, self.choice)

    def hold_on(self, row: StatusRow) -> str | None:
        """Why a row's deployment is held, if it is."""
        variant, _ = _groups_of(row, self.estate.spec)
        deployment = variant and self.estate.deployment_on(variant, row.service)
        return deployment.settings.hold if deployment else None

    def holds_among(self, rows: list[StatusRow]) -> list[Hold]:
        services = {row.service for row in rows}
        selection = select_chosen(self.estate, None, self.choice).values()
        shown = [here[name] for here in selection for name in here if name in services]
        return holds_in(self.estate, self.choice, shown)


@contextmanager
def watching(
    spec: Path, output: Path | None, engine: str | None, request: StatusRequest, warnings: Problems
) -> Iterator[CommitWatch]:
    """Watch the spec's last commit or, with an `output`, that repo's and the spec on disk."""
    repo = Destination(spec.parent, output)
    if not repo.top:
        help = "status holds the clusters against the commit that is checked out"
        raise error(f"{repo.root} is not in a git repo", help=help)
    if git.ask(repo.root, "status", "--porcelain", "--untracked-files=no", "--", "."):
        warnings.warn("some changes are not committed, and this is about the last commit")
    with ExitStack() as processes:
        source: Source = WorkTree(spec.parent)
        if not output:
            source = processes.enter_context(at_revision(spec.parent, "HEAD"))
        if not source.kind(spec.name):
            raise error(f"{spec.name} is not committed yet", help="commit and push it first")
        with blamed_on("HEAD"):
            estate = pipeline.resolve(source, spec.name, Problems(), engine)
        watch = CommitWatch(estate, repo, request, processes)
        if len(watch.without_context) > 1:
            message = f"{some(watch.without_context, 12)} are all looked for in the current context"
            warnings.warn(message, help="give each installation a `context`")
        yield watch


def _stale_services(estate: Estate, tree: Tree, stored: Snapshot, history: CommitJudge) -> set[str]:
    """The services whose committed files are not what the committed spec makes."""
    blocks = blocks_of(tree)
    suspects = {owner for owner in blocks if blocks[owner] != stored.blocks.get(owner)}
    owners = {
        owner
        for path, owner in tree.owners.items()
        if owner in suspects and history.read(history.head, path) != tree.files[path]
    }
    names = {service.installed_as for service in estate.spec.services.values()}
    return owners if owners <= names else names  # some files serve several services


def chosen(
    rows: list[StatusRow], spec: Spec, service: str | None, choice: ClusterChoice
) -> list[StatusRow]:
    """The rows that were asked for. A name that leads to none is an error, never an empty answer.

    A service that the spec no longer has may be asked for as long as it is left over.
    """
    if choice.typed is not None:
        placed = ((row, *_groups_of(row, spec)) for row in rows)
        rows = [
            row for row, variant, outside in placed if variant and choice.meets(variant, outside)
        ]
    if service is not None:
        names = spec.made_by.get(service, [service])
        rows = [row for row in rows if row.service in names]
    if rows:
        return rows
    if service is not None and service not in spec.services | spec.definitions:
        raise error(f"{service} is not a service", help=suggest(service, spec.services))
    subject = f"{service} is not" if service else "nothing is"
    raise error(f"{subject} deployed {f'on {choice.typed}' if choice.typed else 'anywhere'}")


def _groups_of(row: StatusRow, spec: Spec) -> tuple[Cluster | None, list[str]]:
    """The variant of a row's cluster, and the label groups that it is known not to be in."""
    return variant_named(spec, row.cluster), []


def is_ready(rows: list[StatusRow]) -> bool:
    return all(row.verdict.state == "ready" for row in rows)


def wait_for(
    look: Callable[[], list[StatusRow]], seconds: float, say: Callable[[str], None]
) -> list[StatusRow]:
    """Look again until all is ready, that cannot happen, or the time is up.

    A failure does not end the wait, since both engines retry. Nor does a connection that is lost.
    """
    start = said_at = monotonic()
    rows = look()
    took = monotonic() - start
    news = tally(rows)
    said = ""
    while not is_ready(rows) and not any(map(_is_hopeless, rows)):
        now = monotonic()
        if now - start >= seconds:
            say(f"Gave up after {seconds:g} s.")
            break
        if news != said or now - said_at >= _SECONDS_BETWEEN_LINES:
            say(f"{now - start:4.0f} s  {news}")
            said, said_at = news, now
        sleep(min(max(PAUSE, took), start + seconds - now))
        now = monotonic()
        try:
            rows = look()
            news = tally(rows)
        except GitopsmithError as failure:
            if monotonic() - start >= seconds:
                raise
            news = " ".join(failure.problems[0].message.split())
        took = monotonic() - now
    return rows


def _is_hopeless(row: StatusRow) -> bool:
    return row.verdict.state == "ahead" or row.verdict.message == NOT_GENERATED


def row_data(row: StatusRow, hold: str | None) -> Map:
    state, message = row.verdict
    data = {
        "cluster": row.cluster,
        "service": row.service,
        "state": state,
        "message": hide(message),
    }
    optional = {"target": row.target, "hold": hold and hide(hold)}
    return {**data, **{key: text for key, text in optional.items() if text}}


def as_text(rows: list[StatusRow], watch: CommitWatch, width: int) -> list[str]:
    """A table with a column for each entry, which counts the clusters of all its variants."""
    spec = watch.estate.spec
    by_cell = grouped(((row.cluster.partition("+")[0], row.service), row) for row in rows)
    cells: Cells = {}
    for (entry, service), in_cell in by_cell.items():
        mark = " held" if any(map(watch.hold_on, in_cell)) else ""
        cells.setdefault(entry, {})[service] = _cell([row.verdict.state for row in in_cell]) + mark
    present = {row.service: None for row in rows}
    services = [name for name in dict.fromkeys([*spec.services, *present]) if name in present]
    lines = matrix(spec, services, cells, width, "STATE")
    for paragraph in _messages(rows, spec), hold_lines(spec, watch.holds_among(rows)):
        lines += ["", *paragraph] if paragraph else []
    return [*lines, "", f"Against {watch.commit[:8]}: {tally(rows)}."]


def tally(rows: list[StatusRow]) -> str:
    counts = Counter(row.verdict.state for row in rows)
    return ", ".join(f"{counts[state]:,} {state}" for state in reversed(STATES) if counts[state])


def _cell(states: list[RolloutState]) -> str:
    """The gravest state of a deployment. A selector has one on each of its clusters."""
    state = min(states, key=STATES.index)
    return f"{state} {states.count(state)}/{len(states)}" if len(states) > 1 else state


def _messages(rows: list[StatusRow], spec: Spec) -> list[str]:
    """Each message of what is not ready, once, below the services and clusters that have it."""
    rows_with = grouped((row.verdict, row) for row in rows if row.verdict.state != "ready")
    names = ClusterNames(spec, MOST_NAMES)
    lines: list[str] = []
    for verdict in sorted(rows_with, key=lambda verdict: STATES.index(verdict.state)):
        reach = grouped((row.service, row.target or row.cluster) for row in rows_with[verdict])
        services_on = grouped((names(reach[service]), service) for service in reach)
        for where, services in services_on.items():
            lines.append(f"{verdict.state}: {some(services, MOST_NAMES)} on {where}")
        lines += (f"  {line}" for line in hide(verdict.message).splitlines())
    return list(map(printable, lines))
