"""`namespaceLabels`, as a bundle for each namespace that holds its Namespace object.

Fleet's own option of that name ignores Pod Security labels, and deletes all that it does not list.
"""

import hashlib
from collections import defaultdict

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.engines.contents import PartContents
from gitopsmith.engines.fleet.write.bootstrap import forced_namespace
from gitopsmith.engines.fleet.write.bundles import Bundle, Bundles
from gitopsmith.engines.fleet.write.factor import Row, factor, nested
from gitopsmith.engines.object_chart import chart_metadata
from gitopsmith.engines.parts import Location, kinds_of, location_of
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.mistakes import Mistakes

NAMESPACE_LABEL = "gitopsmith/namespace"
POD_SECURITY = "pod-security.kubernetes.io/"
NAMESPACE_RESET = "namespace-reset"  # the mistake of letting Fleet replace all that it has
_LONGEST_RELEASE = 53


class Namespaces:
    """The bundles are not recorded as installed: one that goes leaves its namespace as it is."""

    def __init__(
        self, estate: Estate, bundles: Bundles, contents: PartContents, problems: Problems
    ) -> None:
        self._estate, self._bundles = estate, bundles
        self._contents, self._problems = contents, problems
        self._mistakes = Mistakes(estate.spec.source, problems)
        self._by_location: dict[Location, Bundle] = {}

    def bundle_of(self, deployment: Deployment) -> Bundle | None:
        return self._by_location.get(location_of(deployment)) if self._by_location else None

    def write(self) -> None:
        everything = self._estate.deployments
        labelling = [each for each in everything if each.namespace_labels]
        if not labelling:
            return
        owners = self._owners(everything)
        synced = {location_of(each) for each in everything if each.settings.sync.auto}
        # By workspace and namespace. One deployment stands for all that share its location.
        members: dict[tuple[str, str], dict[Location, Deployment]] = defaultdict(dict)
        for each in labelling:
            location = location_of(each)
            if forced_namespace(self._estate.spec.project):
                why = "the GitRepo's targetNamespace forbids a Namespace object"
                self._report_fallback(each, why, "label the namespace outside this repo")
            elif owner := owners.get(location):
                why = f"the Namespace is deployed from {owner}"
                self._report_fallback(each, why, "move the labels into that object")
            else:
                members[each.cluster.workspace, each.settings.namespace].setdefault(location, each)
        for group in members.values():
            manual = [group[location] for location in group if location not in synced]
            is_paused = len(manual) == len(group)
            if not is_paused:
                self._refuse_unasked(manual)
            bundle = self._write_bundle(list(group.values()), is_paused)
            self._by_location |= dict.fromkeys(group, bundle)

    def _owners(self, deployments: list[Deployment]) -> dict[Location, str]:
        """The file of each Namespace that a service deploys. An object has only one release."""
        owners = {}
        for deployment in deployments:
            if not self._contents.may_hold(deployment, "Namespace"):
                continue
            for part in kinds_of(deployment):
                for each in self._contents.of(deployment, part):
                    if each.is_certain and (each.group, each.kind) == ("", "Namespace"):
                        name = each.name or deployment.settings.namespace
                        owners[deployment.cluster.site, name] = each.place.file.name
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
            self._mistakes.refuse("partly-paused", message, place, help, **deployment.on)

    def _report_fallback(self, deployment: Deployment, why: str, help: str) -> None:
        """Here only Fleet's own option is left."""
        labels, on = deployment.settings.value.at("namespaceLabels"), deployment.on
        message = f"Fleet would delete the namespace's other labels, since {why}"
        refuse = self._mistakes.refuse_unless_allowed
        refuse(NAMESPACE_RESET, message, labels.place, help, None, **on)
        for key in deployment.settings.namespace_labels:
            if key.startswith(POD_SECURITY):
                message = f"Fleet would ignore {key}, since {why}"
                self._problems.error(message, labels.at(key).place, help, **on)

    def _write_bundle(self, deployments: list[Deployment], paused: bool) -> Bundle:
        first, project = deployments[0], self._estate.spec.project.name
        namespace = first.settings.namespace
        bundle = self._bundles.new(
            _bundle_name(project, namespace),
            first.cluster.workspace,
            f"the namespace {namespace}",
            f"`namespaceLabels` of the services in {namespace}",
            first.service.place,
        )
        template = (TEMPLATES / "generated/namespace.yaml").read_text()
        chart = {"Chart.yaml": chart_metadata("namespace"), "templates/namespace.yaml": template}
        bundle.carry_chart(self._bundles.tree, chart)
        options = _options(bundle, project, namespace)
        if paused:
            options["paused"] = True
        if any(x.settings.engine_options.get("createNamespace") is False for x in deployments):
            options["createNamespace"] = False
        rows = [options | {"helm.values": _values(each)} for each in deployments]
        common, own = factor(rows, bundle, self._problems, self._mistakes)
        clusters = (each.cluster for each in deployments)
        by_cluster = dict(zip(clusters, map(nested, own), strict=True))
        self._bundles.write(bundle, nested(common), by_cluster)
        return bundle


def _bundle_name(project: str, namespace: str) -> str:
    """No service has a dot in its name. The release has the same name, so that limit holds."""
    name = f"{project}-namespace.{namespace}"
    if len(name) <= _LONGEST_RELEASE:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{name[: _LONGEST_RELEASE - 9].rstrip('.-')}-{digest}"


def _values(deployment: Deployment) -> dict[str, list[str]]:
    """KEY=VALUE in a list, since in a map Fleet may take a text for the name of a cluster label."""
    labels = deployment.namespace_labels or {}
    return {"labels": [f"{key}={labels[key]}" for key in sorted(labels)]}


def _options(bundle: Bundle, project: str, namespace: str) -> Row:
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
