"""Which bundle each install belongs to, and where a bundle goes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, Map
from gitopsmith.base.yaml.write import Sections
from gitopsmith.engines.addresses import may_overlap, selector_of
from gitopsmith.engines.fleet.write.layout import laid_out
from gitopsmith.engines.fleet.write.live import VALUE_OPTIONS, stoppers
from gitopsmith.engines.fleet.write.sizes import is_too_large
from gitopsmith.engines.live import may_be_lacking
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Cluster, Project, Spec

VALUES_LABEL = "gitopsmith/values"
_LONGEST_NAME = 63  # it becomes a label's value
_CHART = "repo", "chart", "version"
ALL_OTHERS = {"name": "all.others", "clusterSelector": {}}  # no entry's name has a dot


@dataclass(eq=False)
class Bundle:
    """`part` is None for the bundles that serve the others."""

    name: str
    workspace: str
    folder: str
    owner: str
    origin: str
    place: Place
    git_repo: str = ""  # empty for the project's own
    part: Part | None = None
    installs: list[Install] = field(default_factory=list)
    carried: list[bytes] = field(default_factory=list)
    waits_for_values: bool = False

    @property
    def lock_piece(self) -> str:
        return self.part.service.name if self.part else f"bundle.{self.name}"

    @property
    def full_name(self) -> str:
        """A GitRepo uninstalls a bundle that leaves it, even if another then has that name."""
        return f"{self.git_repo}/{self.name}" if self.git_repo else self.name

    @property
    def file(self) -> str:
        return f"{self.folder}/fleet.yaml"

    @property
    def chart_folder(self) -> str:
        """When a bundle goes, Fleet upgrades each one with a like file at the same path."""
        return self.name

    def carry(self, tree: Tree, path: str, content: bytes, origin: str) -> None:
        tree.add(f"{self.folder}/{path}", content, origin, self.lock_piece)
        self.carried.append(content)

    def carry_chart(self, tree: Tree, files: dict[str, str]) -> None:
        for name, text in files.items():
            self.carry(tree, f"{self.chart_folder}/{name}", tree.template(text), self.origin)


class Bundles:
    def __init__(
        self, spec: Spec, tree: Tree, naming_choices: Mapping[str, str], problems: Problems
    ) -> None:
        self.spec, self.tree, self._problems = spec, tree, problems
        self.by_name: dict[tuple[str, str], Bundle] = {}
        self.of: dict[tuple[str, str, str], Bundle] = {}  # by entry, service and kind
        self._may_overlap = cache(partial(may_overlap, target_label=spec.project.target_label))
        self.workspaces: dict[str, list[Cluster]] = {}
        for cluster in spec.clusters.values():
            self.workspaces.setdefault(cluster.workspace, []).append(cluster)
        tree.naming_choices = _bundle_pins(spec.clusters.values(), naming_choices)
        tree.naming_choices |= _folder_pins(
            self.workspaces, spec.project.engine_options["workspace"], naming_choices
        )

    def suffix(self, cluster: Cluster) -> str:
        """A bundle reaches a cluster once, so further entries for it need names of their own."""
        return f"-{cluster.name}" if self.tree.naming_choices.get(cluster.name) == "own" else ""

    def root(self, workspace: str, git_repo: str = "") -> str:
        is_own = self.tree.naming_choices.get(f"workspace/{workspace}") == "own"
        folder = f"bundles-{workspace}" if is_own else "bundles"
        return f"{folder}.{git_repo}" if git_repo else folder

    def new(
        self, name: str, workspace: str, owner: str, origin: str, place: Place, git_repo: str = ""
    ) -> Bundle:
        folder = f"{self.root(workspace, git_repo)}/{name}"
        bundle = Bundle(name, workspace, folder, owner, origin, place, git_repo)
        first = self.by_name.setdefault((workspace, name), bundle)
        if first is not bundle:
            message = f"{owner} and {first.owner} would both have the bundle {name}"
            self._problems.error(message, place, "rename one of them, or set `names`")
        if len(name) > _LONGEST_NAME:
            message = f"the bundle name {name} is over Fleet's limit of {_LONGEST_NAME} characters"
            self._problems.error(message, place, "shorten the project's or this name")
        return bundle

    def group(self, part: Part) -> list[Bundle]:
        service, stem = part.service, f"{self.spec.project.name}-{part.name}"
        bundles: dict[tuple[str, str], Bundle] = {}
        reached: set[tuple[str, tuple[str, str]]] = set()
        for install in part.installs:
            cluster = install.deployment.cluster
            name = install.kept_name or stem + self.suffix(cluster)
            bundle = bundles.get((cluster.workspace, name))
            git_repo = git_repo_of(install.deployment, self.spec.project)
            if bundle is None:
                owner = f"the service {service.name}"
                bundle = self.new(
                    name, cluster.workspace, owner, part.origin, service.place, git_repo
                )
                bundle.part = part
                bundles[cluster.workspace, name] = bundle
            if git_repo != bundle.git_repo:
                place = install.deployment.settings.value.at("names").place
                message = f"the bundle {name} cannot belong to two GitRepos"
                self._problems.error(message, place, "give it another name in each")
            if (name, cluster.site) in reached:
                place = install.deployment.settings.value.at("names").place
                message = f"the bundle {name} cannot reach {cluster.target} twice"
                self._problems.error(message, place, "give each entry a name of its own")
            reached.add((name, cluster.site))
            bundle.installs.append(install)
            self.of[cluster.name, service.name, part.kind] = bundle
        return list(bundles.values())

    def write(self, bundle: Bundle, options: Map, own: Mapping[Cluster, dict[str, object]]) -> None:
        """`own` has every entry that gets the bundle, with the options that are its alone."""
        body: Map = {"name": bundle.name, **options}
        customizations = self._customizations(bundle, own)
        if customizations:
            body["targetCustomizations"] = customizations
        targets = {cluster.site: self._matcher(cluster) for cluster in own}
        body["overrideTargets"] = list(targets.values())
        self._add_file(bundle, body)
        charts = _charts([options, *customizations])
        self.tree.payloads.setdefault(bundle.full_name, []).append((bundle.carried, charts))
        if is_too_large(self.tree.files[bundle.file], [options, *customizations], bundle.carried):
            message = f"the bundle {bundle.name} is over Fleet's limit of about 1 MiB"
            help = "publish a large chart to a repo, split the service, or use `selector` entries"
            self._problems.error(message, bundle.place, help)

    def _add_file(self, bundle: Bundle, body: Map) -> None:
        helms = (options.get("helm", {}) for options in body.get("targetCustomizations", ()))
        if any(isinstance(helm.get("values"), Sections) for helm in helms):
            document = laid_out(body, values_in_block=True)
            self.tree.add_sections(bundle.file, bundle.origin, bundle.lock_piece, document)
        else:
            is_users_chart = bundle.part is not None and bundle.part.kind == "chart"
            document = laid_out(body, values_in_block=is_users_chart)
            self.tree.add_yaml(bundle.file, bundle.origin, document, owner=bundle.lock_piece)

    def _customizations(
        self, bundle: Bundle, own: Mapping[Cluster, dict[str, object]]
    ) -> list[Map]:
        if not all(cluster.target for cluster in own):
            return self._of_entries(self._in_order_of_rank(bundle, own), bundle, own)
        if ordinary := _ordinary(bundle, own):
            chosen = [cluster for cluster in own if cluster not in ordinary]
            usual = own[next(iter(ordinary))]
            return [*self._of_entries(chosen, bundle, own), ALL_OTHERS | usual]
        return self._of_entries([cluster for cluster in own if own[cluster]], bundle, own)

    def _in_order_of_rank(
        self, bundle: Bundle, own: Mapping[Cluster, dict[str, object]]
    ) -> list[Cluster]:
        """The entries that need a customization in a bundle with a selector.

        The first match wins. So an entry that outranks one of the bundle's selectors stands before
        it even if it does not get the bundle, unless no cluster can match both.
        """
        selectors = [cluster for cluster in own if not cluster.target]
        lowest = max(selectors, key=lambda cluster: cluster.rank)
        ahead = self.spec.outranking(lowest)
        named = {cluster.site: cluster for cluster in (*ahead, *own) if cluster.target}
        entries = [*named.values(), *(entry for entry in ahead if not entry.target), lowest]
        chosen = []
        for entry in entries:
            outranked = (other for other in selectors if entry.outranks(other))
            if entry in own or any(self._may_overlap(entry, other) for other in outranked):
                chosen.append(entry)
        return _without_idle_end(chosen, bundle, own)

    def _of_entries(
        self, chosen: list[Cluster], bundle: Bundle, own: Mapping[Cluster, dict[str, object]]
    ) -> list[Map]:
        """The customizations of the chosen entries, in their order."""
        installs = {install.deployment.cluster: install for install in bundle.installs}
        customizations = []
        for cluster in chosen:
            options = own.get(cluster, {"doNotDeploy": True})
            customization = {"name": cluster.name, **self._matcher(cluster), **options}
            if cluster in installs and not cluster.target:
                customizations += stoppers(installs[cluster], customization)
            customizations.append(customization)
        return customizations

    def _matcher(self, cluster: Cluster) -> dict[str, Json]:
        selector = selector_of(cluster, self.spec.project.target_label)
        return (
            {"clusterName": cluster.target} if selector is None else {"clusterSelector": selector}
        )


def git_repo_of(deployment: Deployment, project: Project) -> str:
    """Empty for the project's own."""
    if "gitRepo" not in deployment.settings.names:
        return ""
    name = deployment.settings.names["gitRepo"]["name"].replace("*", deployment.cluster.name)
    return "" if name == (project.root_name or project.name) else name


def _bundle_pins(clusters: Iterable[Cluster], naming_choices: Mapping[str, str]) -> dict[str, str]:
    """One entry for each cluster uses the `shared` bundles. An entry keeps those that it had."""
    named = [cluster for cluster in clusters if cluster.target]
    chosen: dict[str, str] = {}
    taken = set()
    named.sort(key=lambda each: (each.name not in naming_choices, each.name != each.target))
    for cluster in named:
        is_own = naming_choices.get(cluster.name) == "own" or cluster.site in taken
        chosen[cluster.name] = "own" if is_own else "shared"
        if not is_own:
            taken.add(cluster.site)
    return chosen


def _folder_pins(
    workspaces: Iterable[str], default: str, naming_choices: Mapping[str, str]
) -> dict[str, str]:
    """A workspace keeps its folder, since its GitRepo would uninstall all that leaves it."""
    keys = [f"workspace/{each}" for each in workspaces]
    chosen = {key: naming_choices.get(key, "own") for key in keys}
    first = f"workspace/{default}"
    if first in chosen and first not in naming_choices and "shared" not in chosen.values():
        chosen[first] = "shared"
    return chosen


def _charts(options: list[Map]) -> set[tuple[str, ...]]:
    """Fleet downloads each version that any cluster uses into the one bundle."""
    top = options[0].get("helm", {})
    helms = (each["helm"] for each in options if "helm" in each)
    return {tuple(map((top | helm).get, _CHART)) for helm in helms if helm.keys() & _CHART}


def _without_idle_end(
    entries: list[Cluster], bundle: Bundle, own: Mapping[Cluster, Map]
) -> list[Cluster]:
    """The entries up to the last that changes or stops anything. Later ones need no match."""
    may_stop = {
        install.deployment.cluster for install in bundle.installs if may_be_lacking(install)
    }
    needed = list(entries)
    while needed and own.get(needed[-1]) == {} and needed[-1] not in may_stop:
        needed.pop()
    return needed


def _ordinary(bundle: Bundle, own: Mapping[Cluster, Map]) -> set[Cluster]:
    """The clusters that one last customization can serve, if there are several.

    No group or cluster changes their values, so no edit of a value sets them apart.
    """
    alike: dict[str, set[Cluster]] = {}
    for install in bundle.installs:
        cluster = install.deployment.cluster
        if install.values and not install.values.varies_by and _has_only_values(own[cluster]):
            alike.setdefault(repr(own[cluster]), set()).add(cluster)  # to Python, 1 equals true
    largest = max(alike.values(), key=len, default=set())
    return largest if len(largest) > 1 else set()


def _has_only_values(options: Map) -> bool:
    return options.keys() == {"helm"} and options["helm"].keys() <= set(VALUE_OPTIONS)
