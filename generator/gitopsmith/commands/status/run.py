"""Work out what the checked-out commit deploys, and ask the engine how far it has got."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gitopsmith import engines, pipeline
from gitopsmith.analysis.compare.sides import blamed_on
from gitopsmith.engines.installed_names import names_in
from gitopsmith.engines.observing import CommitJudge, Progression, StatusRow
from gitopsmith.engines.tree import Tree
from gitopsmith.output.lock import LOCK, blocks_of
from gitopsmith.output.past import Snapshot
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import Problems, error, suggest
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec, layer_name
from gitopsmith.system import git
from gitopsmith.system.kubectl import Kubectl
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import Source, WorkTree

NOT_GENERATED = "the commit's generated files lack a change to it: run generate, commit and push"


class Watch:
    def __init__(
        self,
        estate: Estate,
        repo: Destination,
        context: str | None,
        processes: ExitStack,
    ) -> None:
        assert repo.top
        self.spec = spec = estate.spec
        folder, engine = repo.from_top + spec.project.path, engines.named(spec.project.engine)
        history = CommitJudge(repo.top, folder, processes)
        self.commit, self._kubectl = history.head, Kubectl(context, engine.title)
        stored = Snapshot.within(history.source(history.head), folder)
        if LOCK not in stored.lock_files:
            message = f"the checked-out commit has no {folder}/"
            raise error(message, help="run generate, commit and push")
        problems = Problems()
        tree = engines.build(estate, problems, stored.naming_choices, repo.prefix)
        problems.raise_errors()
        self._stale = _stale(estate, tree, stored, history)
        if not (observer := engine.observer(spec, tree, history)):
            raise error(f"{engine.title} cannot be asked for a status")
        self._observer = observer

    def look(self) -> list[StatusRow]:
        """With the names that the spec has, in the order of its stages and services."""
        spec, rows = self.spec, []
        clusters, services = names_in(spec.clusters), names_in(spec.services)
        for cluster, service, verdict, target in self._observer.look(self._kubectl):
            if service in self._stale and verdict.state not in ("ahead", "leftover"):
                verdict = Progression("behind", NOT_GENERATED)
            rows.append(
                StatusRow(
                    clusters.get(cluster, cluster), services.get(service, service), verdict, target
                )
            )
        by_stage = {name: at for at, name in enumerate(spec.stage_of)}
        by_service = {name: at for at, name in enumerate(spec.services)}
        last = len(by_stage) + len(by_service)
        return sorted(
            rows, key=lambda x: (by_stage.get(x.cluster, last), by_service.get(x.service, last))
        )


@contextmanager
def watching(
    spec: Path, output: Path | None, engine: str | None, context: str | None, warnings: Problems
) -> Iterator[Watch]:
    """With an `output`, the commit is that repo's, and the spec is read as it is."""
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
        yield Watch(estate, repo, context, processes)


def _stale(estate: Estate, tree: Tree, stored: Snapshot, history: CommitJudge) -> set[str]:
    """The services whose committed files are not what the committed spec makes."""
    suspects = {
        owner for owner, block in blocks_of(tree).items() if block != stored.blocks.get(owner)
    }
    owners = {
        owner
        for path, owner in tree.owners.items()
        if owner in suspects and history.read(history.head, path) != tree.files[path]
    }
    names = {each.installed_as for each in estate.spec.services.values()}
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
        rows = [each for each in rows if each.cluster in clusters]
    if service is not None:
        names = spec.made_by.get(service, [service])
        rows = [each for each in rows if each.service in names]
    if rows:
        return rows
    if service is not None and service not in spec.services | spec.definitions:
        raise error(f"{service} is not a service", help=suggest(service, spec.services))
    subject = f"{service} is not" if service else "nothing is"
    raise error(f"{subject} deployed {f'on {layer}' if layer else 'anywhere'}")
