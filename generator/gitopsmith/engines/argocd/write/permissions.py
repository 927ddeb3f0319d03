"""What the `spec` of an AppProject allows. Where the spec does not tell, the answer is yes."""

from gitopsmith.base import globs
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_of
from gitopsmith.engines.argocd.write.apps import is_server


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
