"""The data that a cluster loses. `generate` judges alike, but cannot see into a remote chart."""

from collections.abc import Container, Iterator

from gitopsmith.commands.check import places
from gitopsmith.commands.check.changes import ACCEPT
from gitopsmith.commands.check.sites import Hit, RenderedCluster, Result
from gitopsmith.kube.data import DataKinds
from gitopsmith.output import data_loss
from gitopsmith.output.data_loss import Deleted, ReleaseObjects
from gitopsmith.problems.rule import Rule
from gitopsmith.resolve.estate import Deployment

DATA_LOSS = Rule("data-loss", "error", "The engine will delete an object that holds data.")


def recreated(site: RenderedCluster, kinds: DataKinds) -> Iterator[Hit]:
    """The objects that hold data, and that the engine deletes time and again."""
    for applied in site.objects:
        release = ReleaseObjects(applied.deployment, applied.part, [applied.object])
        for problem in data_loss.recreated(release, kinds):
            finding = DATA_LOSS.at(places.of_object(applied), problem.message, problem.help)
            yield Hit(applied.deployment, finding)


def lost(
    old: RenderedCluster, new: RenderedCluster, kinds: DataKinds, accepted: Container[str]
) -> Iterator[Hit]:
    """The data that the change from one state of a cluster to the next deletes."""
    after = {release.address: release for release in _releases(new.results)}
    going = [release for release in _releases(old.results) if release.address not in after]
    staying = [*after.values(), *(x for x in going if x.deployment.settings.protect)]
    unrendered = {
        result.deployment.service.installed_as for result in new.results if result.failures
    }
    services = {_names(result.deployment): result.deployment for result in new.results}

    for release in _releases(old.results):
        if release.deployment.service.installed_as in unrendered:
            continue  # that is an error of its own
        successor = after.get(release.address)
        for gone in data_loss.deleted(release, successor, kinds):
            yield from _collateral(gone, staying, new)
            if successor:
                yield _hit(gone, successor.deployment)
            # `generate` asks about a release that goes, and a service that goes is no surprise.
            elif release.key not in accepted and _names(release.deployment) in services:
                yield _hit(gone, services[_names(release.deployment)])


def _releases(results: list[Result]) -> Iterator[ReleaseObjects]:
    for result in results:
        for part, objects in result.outcome.parts.items():
            yield ReleaseObjects(result.deployment, part, objects)


def _names(deployment: Deployment) -> tuple[str, str]:
    return deployment.cluster.installed_as, deployment.service.installed_as


def _hit(gone: Deleted, deployment: Deployment) -> Hit:
    loss = gone.loss
    message = f"this change deletes {loss.what}, with all that it holds"
    help = f"undo it, or {ACCEPT}. {loss.way_to_keep}"
    finding = DATA_LOSS.at(deployment.service.place, message, help)
    return Hit(deployment, finding, loss_key=loss.key)


def _collateral(
    gone: Deleted, staying: list[ReleaseObjects], site: RenderedCluster
) -> Iterator[Hit]:
    victims = data_loss.victims_of(gone, staying)
    if victims:
        problem = data_loss.collateral(gone, victims)
        # A protected service that leaves the spec has no deployment to carry the finding.
        present = [result.deployment for result in site.results]
        deployment = next((x.deployment for x in victims if x.deployment in present), present[0])
        finding = DATA_LOSS.at(deployment.service.place, problem.message, problem.help)
        yield Hit(deployment, finding)
