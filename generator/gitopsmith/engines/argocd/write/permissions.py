"""What the `spec` of an AppProject allows. Where the spec does not tell, the answer is yes.

An Application that may not make its namespace cannot label it either.
"""

from gitopsmith.base import globs
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_of
from gitopsmith.engines.argocd.write.apps import CREATE_NAMESPACE, App, is_server
from gitopsmith.engines.argocd.write.server_side import sync_options
from gitopsmith.engines.parts import location_of
from gitopsmith.spec.mistakes import Mistakes


def allows_destination(rules: Map, target: str | None, namespace: str) -> bool:
    """The spec has a cluster's name, its server or neither. What it lacks may match any rule."""
    known = {"server" if is_server(target) else "name": target} if target else {}
    is_allowed = False
    for destination in _maps(rules, "destinations"):
        given = {key: text_of(destination.get(key)) for key in ("name", "server")}
        patterns = {key: pattern for key, pattern in given.items() if pattern}
        may_match = any(key not in known or _matches(patterns[key], known[key]) for key in patterns)
        pattern = text_of(destination.get("namespace"))
        if may_match and _matches(pattern, namespace):
            is_allowed = True
        elif pattern.startswith("!") and patterns.get("server") == "*":
            return False  # a denial outranks every other rule
    return is_allowed


def allows_repo(rules: Map, repo: str) -> bool:
    patterns = [_spelling(text_of(pattern)) for pattern in plain_list(rules.get("sourceRepos"))]
    is_listed = any(_matches(pattern, _spelling(repo)) for pattern in patterns)
    denials = (pattern for pattern in patterns if pattern.startswith("!"))
    return is_listed and all(_matches(denial, _spelling(repo)) for denial in denials)


def allows_cluster_object(rules: Map, group: str, kind: str, name: str) -> bool:
    """Whether it allows an object that is in no namespace."""

    def lists(key: str) -> bool:
        return any(
            globs.crossing(text_of(entry.get("group")), group)
            and globs.crossing(text_of(entry.get("kind")), kind)
            and globs.crossing(text_of(entry.get("name")) or "*", name)
            for entry in _maps(rules, key)
        )

    return lists("clusterResourceWhitelist") and not lists("clusterResourceBlacklist")


def _maps(rules: Map, key: str) -> list[Map]:
    return [plain_map(entry) for entry in plain_list(rules.get(key))]


def _matches(pattern: str, text: str) -> bool:
    return globs.any_choice(pattern.removeprefix("!"), text) != pattern.startswith("!")


def _spelling(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(".git")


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
