"""Who depends on a shared value, directly or through any chain of references."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

from gitopsmith.analysis.trace.origins import OBJECT_LISTS, Origin, bodies, by_name
from gitopsmith.base.trees import Json, children, descend
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.problems.problem import GitopsmithError, error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import FileList
from gitopsmith.resolve.layers import SharedLayer
from gitopsmith.resolve.plan import SettingsLayer
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.model import Service
from gitopsmith.spec.references import KeyPath, may_overlap, paths_in

Keys = tuple[str, ...]
# References here choose what is deployed, and leave no trace in the values.
_CHOOSERS = ("enabled", "valuesFiles", *OBJECT_LISTS)


class Usage(NamedTuple):
    """`users` holds the keys that depend on it, by cluster and service."""

    key: KeyPath
    definitions: list[Origin]
    users: dict[str, dict[str, Keys]]

    def as_data(self) -> dict[str, Json]:
        return {
            "definitions": [each.as_data() for each in self.definitions],
            "users": self.users,
        }


def usage(estate: Estate, key: KeyPath, clusters: list[str]) -> Usage:
    spec = estate.spec
    finder = _Finder(estate, key)
    users = {name: found for name in clusters if (found := finder.on(name, spec.services))}
    groups = {group for name in clusters for group in spec.clusters[name].groups}
    scopes = ["", *filter(groups.__contains__, spec.groups), *clusters]
    layers = [estate.layers.shared[name] for name in scopes if name in estate.layers.shared]
    definitions = list(_definitions(key, layers))
    if not users and not definitions:
        raise _undefined(key, layers)
    return Usage(key, definitions, users)


def users_of_all(estate: Estate) -> Iterator[tuple[KeyPath, dict[str, dict[str, Keys]]]]:
    """`usage().users` of each shared key. Only those who name it or a relative are asked."""
    finder = _Finder(estate, KeyPath(("shared",)))
    naming = finder.naming()
    paths = {*naming, *_shared_paths(estate)}
    for key in sorted({path[:end] for path in paths for end in range(2, len(path) + 1)}):
        asked: dict[str, set[str]] = {}
        for path in filter(partial(may_overlap, key), naming):
            for cluster, service in naming[path]:
                asked.setdefault(cluster, set()).add(service)
        if asked:
            finder.look_for(KeyPath(key))
        yield KeyPath(key), {name: finder.on(name, sorted(asked[name])) for name in sorted(asked)}


def _shared_paths(estate: Estate) -> Iterator[Keys]:
    """Of each leaf on any cluster, those that come by a reference or from a file too."""
    for name, deployments in estate.clusters.items():
        cluster = estate.scope(name)
        tops = {top for each in cluster.shared_layers for top in children(each.node)}
        for scope in islice(filter(None, map(cluster.service, deployments)), 1):
            for key in (KeyPath(("shared", top)) for top in tops):
                yield key
                if value := scope.try_lookup(key):
                    yield from (path for path, _ in value.leaves(key))


def _definitions(key: KeyPath, layers: list[SharedLayer]) -> Iterator[Origin]:
    """As they were typed. A reference on the way to the key may stand for a map that has it."""
    for shared in layers:
        node, rest = descend(shared.node, key[1:], _from_both_ends)
        is_reference = node.bare and node.text.startswith("<<") and node.text.endswith(">>")
        if not rest or is_reference or node.tag == INCLUDE:
            yield Origin(build(node.plain(), node, shared.layer))


def _from_both_ends(node: Node) -> Mapping[str, Node]:
    items = node.data if isinstance(node.data, list) else []
    return {**children(node), **{str(at): x for at, x in enumerate(items, -len(items))}}


def _undefined(key: KeyPath, layers: list[SharedLayer]) -> GitopsmithError:
    def paths(node: Node, path: Keys) -> Iterator[str]:
        for step, child in children(node).items():
            yield str(KeyPath((*path, step)))
            yield from paths(child, (*path, step))

    match = nearest(str(key), {p for each in layers for p in paths(each.node, ("shared",))})
    searched = some((each.layer.origin for each in layers), 12)
    message = f"{key} is not defined" + (f"\n  searched: {searched}" if searched else "")
    return error(message, help=f"did you mean {match}?" if match else "")


class _Finder:
    """Clusters share most of their values, so each is searched once."""

    def __init__(self, estate: Estate, key: KeyPath) -> None:
        self._estate, self._scope = estate, cache(estate.scope)
        self._paths_in_keys = cache(self._find_paths_in_keys)
        self._choices = cache(self._find_choices)
        self._named = cache(self._find_named)
        self._paths_of = cache(_paths_of)
        self._spelt = cache(_spelt)
        defaults = list(estate.layers.defaults.values())
        self._choosing_services = {
            name
            for name in estate.spec.definitions
            if any(map(self._may_choose, chain(defaults, *estate.layers.of_service(name).values())))
        }
        self.look_for(key)

    def look_for(self, key: KeyPath) -> None:
        """Turn to another key, and keep what holds for any."""
        self._key = key
        self._wanted: dict[Node, set[tuple[Node, ...]]] = {}  # the signatures of the key's leaves
        self._dependent_paths = cache(self._find_dependent_paths)
        self._depends = cache(self._find_dependence)
        self._names_key = cache(self._find_key_named)
        for cluster in self._estate.spec.clusters:
            self._want(self._scope(cluster))

    def on(self, cluster: str, services: Iterable[str]) -> dict[str, Keys]:
        deployments = self._estate.clusters[cluster]
        scope = self._scope(cluster)
        found = {}
        for name in services:
            each, deployment = self._estate.spec.services[name], deployments.get(name)
            keys = self._in_deployment(deployment) if deployment else ()
            if deployment and self._makes(deployment.service):
                keys = ("forEach", *keys)
            if each.definition in self._choosing_services and (service := scope.service(name)):
                keys = tuple(dict.fromkeys((*keys, *self._chosen(service, deployment))))
            if keys:
                found[name] = keys
        return found

    def naming(self) -> dict[Keys, list[tuple[str, str]]]:
        """Each shared path that a reference names, with the clusters and services that reach it."""
        found: dict[Keys, list[tuple[str, str]]] = {}
        for cluster, deployments in self._estate.clusters.items():
            for name in self._estate.spec.services:
                if scope := self._scope(cluster).service(name):
                    for path in self._named_by(scope, deployments.get(name)):
                        found.setdefault(path, []).append((cluster, name))
        return {path: users for path, users in found.items() if path[0] == "shared"}

    def _named_by(self, scope: ServiceScope, deployment: Deployment | None) -> set[KeyPath]:
        service, values = scope.service, []
        paths = _paths_anywhere(service.for_each) if service.for_each else []
        if deployment:
            objects = deployment.manifests + deployment.manifests_before
            values = [deployment.settings.value, deployment.values, *(x.body for x in objects)]
            if secret := deployment.settings.external_secret:
                values.append(secret.body)
        if service.definition in self._choosing_services:
            for _, path in self._choices_of(scope, deployment):
                paths.append(path)
                if value := scope.try_lookup(path):
                    values.append(value)
        return set(paths).union(*map(self._named, values))

    def _find_named(self, value: Value) -> frozenset[KeyPath]:
        parts = (*value.sources, *children(value).values())
        return self._paths_of(value.node).union(*map(self._named, parts))

    def _makes(self, service: Service) -> bool:
        """Whether the key is an instance's entry in the map of its `forEach`, or holds that."""
        paths = _paths_anywhere(service.for_each) if service.for_each else []
        return any((*path, service.item)[: len(self._key)] == self._key for path in paths)

    def _want(self, cluster: ClusterScope) -> None:
        """Note the key's leaves, to know them when they come inside a map that holds them."""
        services = self._estate.clusters[cluster.cluster.name]
        for scope in filter(None, map(cluster.service, services)):
            if value := scope.try_lookup(self._key):
                for _, leaf in value.leaves():
                    self._wanted.setdefault(leaf.node, set()).add(_signature(leaf))
            if self._key in cluster.known:  # then it is the same for all services
                break

    def _in_deployment(self, deployment: Deployment) -> Keys:
        def below(value: Value, *root: str) -> Keys:
            return self._spelt(root, self._dependent_paths(value))

        keys = below(deployment.settings.value) + below(deployment.values, "values")
        if secret := deployment.settings.external_secret:
            keys += below(secret.body.at("metadata"), "externalSecret", "metadata")
        lists = deployment.manifests, deployment.manifests_before
        for root, manifests in zip(OBJECT_LISTS, lists, strict=True):
            if any(self._dependent_paths(each.body) for each in manifests):
                keys += below(by_name(bodies(manifests, deployment.service.key)), root)
        return keys

    def _find_dependent_paths(self, value: Value) -> tuple[Keys, ...]:
        """The path to each leaf of a value that depends on the key."""
        if not (items := children(value)):
            return ((),) if self._depends(value) else ()
        below = self._dependent_paths
        return tuple([(key, *path) for key, item in items.items() for path in below(item)])

    def _find_dependence(self, value: Value) -> bool:
        if value.node in self._wanted and _signature(value) in self._wanted[value.node]:
            return True
        parts = (*value.sources, *children(value).values())
        return self._names_key(value.node) or any(map(self._depends, parts))

    def _find_key_named(self, node: Node) -> bool:
        """Also where the key is undefined, and a `default` stands in."""
        return any(path[: len(self._key)] == self._key for path in self._paths_of(node))

    def _may_choose(self, layer: SettingsLayer) -> bool:
        return bool(self._choices(layer)) or any(type(p) is FileList for p in layer.pieces)

    def _find_choices(self, layer: SettingsLayer) -> list[tuple[str, KeyPath]]:
        """The references in a layer's paths, in its `enabled` and in the keys of its maps."""
        return [
            (key, path)
            for key, node in children(layer.node).items()
            if key in self._estate.spec.format.settings.fields
            for path in (_paths_anywhere(node) if key in _CHOOSERS else self._paths_in_keys(node))
        ]

    def _find_paths_in_keys(self, node: Node) -> list[KeyPath]:
        """Those in the path after `!include` too, which leave no trace either."""
        included = (each for each in (node, *children(node).values()) if each.tag == INCLUDE)
        own = [path for each in (*node.keys.values(), *included) for path in paths_in(each)]
        nested = (child for child in children(node).values() if type(child.data) in (dict, list))
        return own + [path for child in nested for path in self._paths_in_keys(child)]

    def _choices_of(
        self, scope: ServiceScope, deployment: Deployment | None
    ) -> list[tuple[str, KeyPath]]:
        choices = [choice for layer in scope.plan.layers for choice in self._choices(layer)]
        if deployment is None:
            choices = [(key, path) for key, path in choices if key == "enabled"]
        else:
            files = [("values", term.open(scope).node) for term in scope.value_layers()]
            files += [("manifests", each.body.node) for each in deployment.manifests]
            files += [("manifestsBefore", each.body.node) for each in deployment.manifests_before]
            choices += [(key, path) for key, node in files for path in self._paths_in_keys(node)]
        return choices

    def _chosen(self, scope: ServiceScope, deployment: Deployment | None) -> Iterator[str]:
        for key, path in self._choices_of(scope, deployment):
            value = scope.try_lookup(path)
            if path[: len(self._key)] == self._key or (value and self._depends(value)):
                yield key


def _spelt(root: Keys, paths: tuple[Keys, ...]) -> Keys:
    return tuple(str(KeyPath((*root, *path))) for path in paths)


def _paths_of(node: Node) -> frozenset[KeyPath]:
    """What its own text and its keys name."""
    return frozenset(path for text in (node, *node.keys.values()) for path in paths_in(text))


def _paths_anywhere(node: Node) -> list[KeyPath]:
    return paths_in(node) + [p for item in children(node).values() for p in _paths_anywhere(item)]


def _signature(value: Value) -> tuple[Node, ...]:
    """Tells apart the leaves of a map that is a reference, which all have that one node."""
    sources = [each for each in value.sources if each.layer.kind == "shared"]
    return (value.node, *(_signature(sources[0]) if sources else ()))
