"""`dependsOn`. Fleet has one list for all of a bundle's clusters, and each entry must match."""

from gitopsmith.base import meter
from gitopsmith.base.trees import Json, Map
from gitopsmith.engines.fleet.write.bundles import Bundle, Bundles
from gitopsmith.engines.fleet.write.namespaces import Namespaces
from gitopsmith.engines.object_chart import chart_metadata
from gitopsmith.engines.parts import Install, waits_for
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.dependencies import find_cycle
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Cluster

_NAME_LABEL = "fleet.cattle.io/bundle-name"


class Order:
    def __init__(
        self, estate: Estate, bundles: Bundles, namespaces: Namespaces, problems: Problems
    ) -> None:
        self._estate, self._bundles, self._problems = estate, bundles, problems
        self._namespaces = namespaces
        self._start = f"{estate.spec.project.name}-start"
        self._need_start: set[str] = set()
        self._needs: dict[Bundle, list[Bundle]] = {}
        self._widened: dict[tuple[str, str], Bundle] = {}  # by site

    def depends_on(self, bundle: Bundle) -> list[dict[str, Json]]:
        column = [self._needed(install) for install in bundle.installs]
        needs = self._needs[bundle] = list({each: None for row in column for each in row})
        meter.charge(len(needs) * len(column) * (1 + len(needs) // 16), bundle)
        everywhere = [each for each in needs if all(each in row for row in column)]
        somewhere = [each for each in needs if each not in everywhere]
        self._warn_of_extra_waits(bundle, column, somewhere)
        # No pod may start before its namespace has its Pod Security labels.
        namespaces = {self._namespaces.bundle_of(each.deployment): None for each in bundle.installs}
        if len(namespaces) == 1:
            everywhere += filter(None, namespaces)
        else:
            somewhere += filter(None, namespaces)
        entries: list[dict[str, Json]] = [{"name": each.name} for each in everywhere]
        if somewhere:
            entries.append(self._selector_for(somewhere, everywhere, bundle.workspace))
        return entries

    def _selector_for(
        self, somewhere: list[Bundle], everywhere: list[Bundle], workspace: str
    ) -> dict[str, Json]:
        """An entry that waits for whatever matches on a cluster. It needs one match at least."""
        if not everywhere:
            self._need_start.add(workspace)
        anchor = everywhere[0].name if everywhere else self._start
        names = [anchor, *(bundle.name for bundle in somewhere)]
        term = {"key": _NAME_LABEL, "operator": "In", "values": names}
        return {"selector": {"matchExpressions": [term]}}

    def _needed(self, install: Install) -> list[Bundle]:
        return list(filter(None, map(self._bundles.of.get, waits_for(install))))

    def _warn_of_extra_waits(
        self, bundle: Bundle, column: list[list[Bundle]], somewhere: list[Bundle]
    ) -> None:
        for other in somewhere:
            sites = {install.deployment.cluster.site for install in other.installs}
            for install, row in zip(bundle.installs, column, strict=True):
                deployment = install.deployment
                if other not in row and deployment.cluster.site in sites:
                    why = "Fleet has one dependsOn for all clusters"
                    message = f"{why}: this waits for {other.owner}"
                    help = "it does so wherever both are deployed"
                    self._problems.warn(message, bundle.place, help, **deployment.on)
                    self._widened[deployment.cluster.site] = bundle

    def finish(self) -> None:
        graphs: dict[tuple[str, str], dict[str, list[str]]] = {site: {} for site in self._widened}
        for bundle, needs in self._needs.items() if graphs else ():
            names = [each.name for each in needs]
            for install in bundle.installs:
                graphs.get(install.deployment.cluster.site, {})[bundle.name] = names
        for site, bundle in self._widened.items():
            self._refuse_cycle(graphs[site], bundle)
        # A GitRepo without any bundle fails, and would not remove its last one either.
        used = {workspace for workspace, _ in self._bundles.by_name}
        for workspace, clusters in self._bundles.workspaces.items():
            if workspace in self._need_start or workspace not in used:
                self._write_start(workspace, {cluster: {} for cluster in clusters})

    def _refuse_cycle(self, graph: dict[str, list[str]], culprit: Bundle) -> None:
        if cycle := find_cycle(graph):
            message = f"all clusters' dependsOn together form a cycle: {' -> '.join(cycle)}"
            self._problems.error(message, culprit.place, "Fleet cannot vary the order by cluster")

    def _write_start(self, workspace: str, own: dict[Cluster, Map]) -> None:
        """An empty release that is on every cluster."""
        place = self._estate.spec.project.node.place
        bundle = self._bundles.new(self._start, workspace, "the project", "`dependsOn`", place)
        bundle.carry_chart(self._bundles.tree, {"Chart.yaml": chart_metadata("start")})
        helm = {"releaseName": "start", "chart": bundle.chart_folder}
        self._bundles.write(bundle, {"defaultNamespace": self._start, "helm": helm}, own)
