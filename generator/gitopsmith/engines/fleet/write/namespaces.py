"""`namespaceLabels`, as a bundle for each namespace that holds its Namespace object.

Fleet's own option of that name ignores Pod Security labels, and deletes all that it does not list.
"""

from collections import defaultdict

from gitopsmith.base.groups import grouped
from gitopsmith.base.resources import TEMPLATES
from gitopsmith.engines.contents import PartContents
from gitopsmith.engines.fleet.write.bootstrap import forced_namespace
from gitopsmith.engines.fleet.write.bundles import Bundle, Bundles
from gitopsmith.engines.fleet.write.factor import FlatOptions, factor, nested
from gitopsmith.engines.fleet.write.regions import Labels, labelled_regions, lies_within
from gitopsmith.engines.layers import digest_of
from gitopsmith.engines.object_chart import chart_metadata
from gitopsmith.engines.parts import Location, kinds_of, location_of
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster

NAMESPACE_LABEL = "gitopsmith/namespace"
POD_SECURITY = "pod-security.kubernetes.io/"
NAMESPACE_RESET = "namespace-reset"  # the mistake of letting Fleet replace all that it has
_LONGEST_RELEASE = 53


class Namespaces:
    """Writes the namespaces' bundles, unrecorded: one that goes leaves its namespace as it is."""

    def __init__(self, estate: Estate, bundles: Bundles, contents: PartContents) -> None:
        self._estate, self._bundles, self._contents = estate, bundles, contents
        self._by_location: dict[Location, Bundle] = {}
        self._regions: dict[Location, list[Cluster]] = {}  # where labels decide who gets a bundle

    def bundle_of(self, deployment: Deployment) -> Bundle | None:
        """The bundle of a deployment's namespace, which some or all of its entry's clusters get."""
        return self._by_location.get(location_of(deployment)) if self._by_location else None

    def is_everywhere(self, deployment: Deployment) -> bool:
        """Whether the bundle of a deployment's namespace is on all of the deployment's clusters."""
        regions = self._regions.get(location_of(deployment)) if self._regions else None
        return not regions or bool(deployment.namespace_labels) or lies_within(deployment, regions)

    def write(self) -> None:
        deployments = self._estate.deployments
        labelling = [deployment for deployment in deployments if deployment.namespace_labels]
        if not labelling:
            return
        owners = self._owners(deployments)
        automatic = (other for other in deployments if other.settings.sync.auto)
        synced = grouped((location_of(other), other) for other in automatic)
        # By workspace and namespace, and then by location.
        members: dict[tuple[str, str], dict[Location, list[Deployment]]] = defaultdict(dict)
        for deployment in labelling:
            location = location_of(deployment)
            if forced_namespace(self._bundles.spec.project):
                why = "the GitRepo's targetNamespace forbids a Namespace object"
                self._report_fallback(deployment, why, "label the namespace outside this repo")
            elif owner := owners.get(location):
                why = f"the Namespace is deployed from {owner}"
                self._report_fallback(deployment, why, "move the labels into that object")
            else:
                group = members[deployment.cluster.workspace, deployment.settings.namespace]
                group.setdefault(location, []).append(deployment)
        for group in members.values():
            is_paused = synced.keys().isdisjoint(group)
            if not is_paused:
                for location, neighbours in group.items():
                    self._refuse_unasked(self._manual(neighbours, synced.get(location, [])))
            self._by_location |= dict.fromkeys(group, self._write_bundle(group, is_paused))

    def _manual(self, labelling: list[Deployment], synced: list[Deployment]) -> list[Deployment]:
        """The labelling deployments of a location that may have no `synced` one beside them."""
        if not synced:
            return labelling[:1]
        if not all(other.axes for other in synced):
            return []
        services = dict.fromkeys(other.service.name for other in synced)
        manual = []
        for deployment in labelling:
            if not deployment.settings.sync.auto:
                entry = deployment.cluster.entry
                met = (self._estate.meeting(deployment, entry, service) for service in services)
                if not any(map(all, met)):
                    manual.append(deployment)
        return manual

    def _owners(self, deployments: list[Deployment]) -> dict[Location, str]:
        """The file of each Namespace that a service deploys. An object has only one release."""
        owners = {}
        for deployment in deployments:
            if not self._contents.may_hold(deployment, "Namespace"):
                continue
            for part in kinds_of(deployment):
                for member in self._contents.of(deployment, part):
                    if member.is_certain and (member.group, member.kind) == ("", "Namespace"):
                        name = member.name or deployment.settings.namespace
                        owners[deployment.cluster.site, name] = member.place.file.name
        return owners

    def _refuse_unasked(self, manual: list[Deployment]) -> None:
        """Refuse to label a namespace unasked where all its services wait for a sync by hand."""
        for deployment in manual:
            namespace = deployment.settings.namespace
            message = f"one bundle labels {namespace} on all clusters, so Fleet would not wait here"
            help = (
                "set sync.auto alike on all clusters that label it, or move these clusters' labels "
                "into a Namespace object in `manifestsBefore`, with sync.takeOwnership"
            )
            place = deployment.settings.value.at("sync", "auto").place
            self._bundles.mistakes.refuse("partly-paused", message, place, help, **deployment.on)

    def _report_fallback(self, deployment: Deployment, why: str, help: str) -> None:
        """Report the harm of Fleet's own `namespaceLabels`, where no other way is left."""
        labels = deployment.settings.value.at("namespaceLabels")
        message = f"Fleet would delete the namespace's other labels, since {why}"
        refuse = self._bundles.mistakes.refuse_unless_allowed
        refuse(NAMESPACE_RESET, message, labels.place, help, None, **deployment.on)
        for key in deployment.settings.namespace_labels:
            if key.startswith(POD_SECURITY):
                message = f"Fleet would ignore {key}, since {why}"
                self._bundles.problems.error(message, labels.at(key).place, help, **deployment.on)

    def _write_bundle(self, group: dict[Location, list[Deployment]], paused: bool) -> Bundle:
        # One deployment stands for all that share its location.
        deployments = [neighbours[0] for neighbours in group.values()]
        first = deployments[0]
        project = self._bundles.spec.project.name
        namespace = first.settings.namespace
        name = _bundle_name(project, namespace)
        owner = f"the namespace {namespace}"
        origin = f"`namespaceLabels` of the services in {namespace}"
        place = first.service.place
        bundle = self._bundles.new(name, first.cluster.workspace, owner, origin, place)
        template = (TEMPLATES / "generated/namespace.yaml").read_text()
        chart = {"Chart.yaml": chart_metadata("namespace"), "templates/namespace.yaml": template}
        bundle.carry_chart(self._bundles.tree, chart)
        options = _options(bundle, project, namespace)
        if paused:
            options["paused"] = True
        given = (deployment.settings.engine_options for deployment in deployments)
        if any(extras.get("createNamespace") is False for extras in given):
            options["createNamespace"] = False
        labels_on: dict[Cluster, Labels] = {}
        for location, neighbours in group.items():
            labels_on |= self._labels_by_cluster(location, neighbours)
        rows = [options | {"helm.values": _values(labels)} for labels in labels_on.values()]
        top, rests = factor(rows, bundle, self._bundles)
        by_cluster = dict(zip(labels_on, map(nested, rests), strict=True))
        self._bundles.write(bundle, nested(top), by_cluster)
        return bundle

    def _labels_by_cluster(
        self, location: Location, labelling: list[Deployment]
    ) -> dict[Cluster, Labels]:
        """The labels at one location: for its entry, or for each part of that which has any."""
        if not any(deployment.axes for deployment in labelling):
            return {labelling[0].cluster: labelling[0].namespace_labels or {}}
        regions = labelled_regions(self._estate, labelling)
        self._regions[location] = list(regions)
        return regions


def _bundle_name(project: str, namespace: str) -> str:
    """The name of a namespace's bundle and of its release. No service's name has a dot."""
    name = f"{project}-namespace.{namespace}"
    if len(name) <= _LONGEST_RELEASE:
        return name
    return f"{name[: _LONGEST_RELEASE - 9].rstrip('.-')}-{digest_of(name)}"


def _values(labels: Labels) -> dict[str, list[str]]:
    """The labels as a list of KEY=VALUE. In a map, Fleet may take a text for a cluster label."""
    return {"labels": [f"{key}={labels[key]}" for key in sorted(labels)]}


def _options(bundle: Bundle, project: str, namespace: str) -> FlatOptions:
    target = {"apiVersion": "v1", "kind": "Namespace", "name": namespace}
    return {
        "labels": {NAMESPACE_LABEL: project},
        "defaultNamespace": namespace,
        "helm.releaseName": bundle.name,
        "helm.chart": bundle.chart_folder,
        "helm.takeOwnership": True,  # Helm or Rancher has made the namespace already
        "helm.disablePreProcess": True,
        # Services wait for this bundle, so it must not stay Modified. A changed label is put
        # back, and `ignore` accepts that another release has taken the Namespace over.
        "correctDrift": {"enabled": True},
        "diff.comparePatches": [target | {"operations": [{"op": "ignore"}]}],
    }
