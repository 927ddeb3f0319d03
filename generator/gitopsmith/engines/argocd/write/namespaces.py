"""Whether an Application makes its namespace. Only one that does can label it."""

from gitopsmith.base.yaml.nodes import plain_list, plain_map
from gitopsmith.engines.argocd.write.apps import CREATE_NAMESPACE, App
from gitopsmith.engines.argocd.write.server_side import sync_options
from gitopsmith.engines.parts import location_of
from gitopsmith.spec.mistakes import Mistakes


def leave_namespace_alone(app: App) -> None:
    """Take out the generated CreateNamespace=true. One that the spec itself gives stays."""
    is_asked_for = CREATE_NAMESPACE in sync_options(app.install.deployment.settings)
    if is_asked_for or not _makes_namespace(app):
        return
    policy = dict(app.spec["syncPolicy"])
    policy["syncOptions"] = [name for name in policy["syncOptions"] if name != CREATE_NAMESPACE]
    if not policy["syncOptions"]:
        del policy["syncOptions"]
    app.spec = app.spec | {"syncPolicy": policy}


def check_namespace_labels(apps: list[App], mistakes: Mistakes) -> None:
    """Refuse `namespaceLabels` that no Application in that namespace would set."""
    labelling = [app for app in apps if app.install.deployment.namespace_labels]
    labelled = {location_of(app.install.deployment) for app in labelling if _makes_namespace(app)}
    for app in labelling:
        deployment = app.install.deployment
        if location_of(deployment) not in labelled:
            message = "Argo CD would not set these labels, since it may not make the namespace"
            help = (
                "allow Namespace in the AppProject's clusterResourceWhitelist, and remove any "
                "CreateNamespace=false; or label the namespace where it is made"
            )
            place = deployment.settings.value.at("namespaceLabels").place
            mistakes.refuse("unset-labels", message, place, help, **deployment.on)


def _makes_namespace(app: App) -> bool:
    policy = plain_map(app.spec.get("syncPolicy"))
    return CREATE_NAMESPACE in plain_list(policy.get("syncOptions"))
