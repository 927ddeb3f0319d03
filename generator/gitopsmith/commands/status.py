"""`status`: work out what the checked-out commit deploys, and ask the engine what has arrived."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import inf
from pathlib import Path
from time import monotonic, sleep

from gitopsmith import engines, pipeline
from gitopsmith.analysis.compare.estates import blamed_on
from gitopsmith.analysis.tables import MOST_NAMES, Cells, ClusterNames, matrix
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
from gitopsmith.spec.model import Spec, layer_name
from gitopsmith.system import git
from gitopsmith.system.kubectl import Kubectl
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import Source, WorkTree

NOT_GENERATED = "the commit's generated files lack a change to it: run generate, commit and push"


PAUSE = 2.0  # seconds, or as long as a look has taken
_SECONDS_BETWEEN_LINES = 30


class CommitWatch:
    """Asks an engine about the commit that is checked out. `processes` ends what git starts."""

    def __init__(
        self, estate: Estate, repo: Destination, context: str | None, processes: ExitStack
    ) -> None:
        assert repo.top
        self.spec = spec = estate.spec
        folder = repo.from_top + spec.project.path
        engine = engines.named(spec.project.engine)
        history = CommitJudge(repo.top, folder, processes)
        self.commit = history.head
        self._kubectl = Kubectl(context, engine.title)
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
        """The present states, by the spec's names, in the order of its stages and services."""
        spec = self.spec
        clusters, services = names_in(spec.clusters), names_in(spec.services)
        rows = []
        for cluster, service, verdict, target in self._observer.look(self._kubectl):
            if service in self._stale and verdict.state not in ("ahead", "leftover"):
                verdict = Progression("behind", NOT_GENERATED)
            names = clusters.get(cluster, cluster), services.get(service, service)
            rows.append(StatusRow(*names, verdict, target))
        for_cluster = {name: index for index, name in enumerate(spec.stage_of)}
        for_service = {name: index for index, name in enumerate(spec.services)}

        def position(row: StatusRow) -> tuple[float, float]:
            return for_cluster.get(row.cluster, inf), for_service.get(row.service, inf)

        return sorted(rows, key=position)


@contextmanager
def watching(
    spec: Path, output: Path | None, engine: str | None, context: str | None, warnings: Problems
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
        yield CommitWatch(estate, repo, context, processes)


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
    rows: list[StatusRow], spec: Spec, service: str | None, layer: str | None
) -> list[StatusRow]:
    """The rows that were asked for. A name that leads to none is an error, never an empty answer.

    A service that the spec no longer has may be asked for as long as it is left over.
    """
    if layer == "":
        raise error("--cluster is empty", help="name a cluster, a stage or a group")
    if layer is not None:
        clusters = set(spec.clusters_of(layer_name(layer)))
        rows = [row for row in rows if row.cluster in clusters]
    if service is not None:
        names = spec.made_by.get(service, [service])
        rows = [row for row in rows if row.service in names]
    if rows:
        return rows
    if service is not None and service not in spec.services | spec.definitions:
        raise error(f"{service} is not a service", help=suggest(service, spec.services))
    subject = f"{service} is not" if service else "nothing is"
    raise error(f"{subject} deployed {f'on {layer}' if layer else 'anywhere'}")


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


def row_data(row: StatusRow) -> Map:
    cluster, service, (state, message), target = row
    data = {"cluster": cluster, "service": service, "state": state, "message": hide(message)}
    return {**data, "target": target} if target else data


def as_text(rows: list[StatusRow], spec: Spec, commit: str, width: int) -> list[str]:
    states = grouped(((row.cluster, row.service), row.verdict.state) for row in rows)
    cells: Cells = {}
    for cluster, service in states:
        cells.setdefault(cluster, {})[service] = _cell(states[cluster, service])
    present = {row.service: None for row in rows}
    services = [name for name in dict.fromkeys([*spec.services, *present]) if name in present]
    lines = matrix(spec, services, cells, width, "STATE")
    if messages := _messages(rows, spec):
        lines += ["", *messages]
    return [*lines, "", f"Against {commit[:8]}: {tally(rows)}."]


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
