"""Who depends on a shared value, directly or through any chain of references."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple

from gitopsmith.analysis.cluster_choice import ClusterChoice, variant_named
from gitopsmith.analysis.trace.definitions import OBJECT_LISTS, by_name, object_lists, origin_data
from gitopsmith.analysis.variants import chosen_variants, told_apart
from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Json, children, descend
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.problems.problem import GitopsmithError, error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import FileList
from gitopsmith.resolve.layers import SettingsLayer, SharedLayer
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.model import Cluster, Service
from gitopsmith.spec.references import KeyPath, may_overlap, paths_in
from gitopsmith.spec.variants import within

DependentKeys = tuple[str, ...]  # of one deployment, such as `values.image.tag`
Users = dict[str, dict[str, DependentKeys]]  # by cluster and service
# A reference that chooses what is deployed, and so leaves no trace in the values: the setting in
# which it stands, and the path that it names.
_Choice = tuple[str, KeyPath]
_CHOOSING_SETTINGS = ("enabled", "valuesFiles", *OBJECT_LISTS)


class Usage(NamedTuple):
    key: KeyPath
    definitions: list[Value]
    users: Users
    # As `users`, with one name for variants that agree. One that is an exception has no keys.
    users_in_brief: Users

    def as_data(self) -> dict[str, Json]:
        return {"definitions": list(map(origin_data, self.definitions)), "users": self.users}


def usage(estate: Estate, key: KeyPath, clusters: list[str]) -> Usage:
    """The definitions and the users of a shared key on some clusters. It must have either."""
    spec = estate.spec
    finder = _UserFinder(_ReferenceIndex(estate), key)
    users = {name: here for name in clusters if (here := finder.users_on(name, spec.services))}
    variants = filter(None, (variant_named(spec, name) for name in clusters))
    layers = {layer for variant in variants for layer in variant.layers}
    return Usage(key, _definitions_in(estate, key, layers, users), users, users)


def usage_on_chosen(estate: Estate, key: KeyPath, choice: ClusterChoice) -> Usage:
    """As `usage`, for what `--cluster` names. It covers the variants in which a service is off."""
    services = estate.spec.services
    finder = _UserFinder(_ReferenceIndex(estate), key)
    users: Users = {}
    in_brief: Users = {}
    layers: set[str] = set()
    for entry in choice.shares:
        layers.update(entry.layers)
        layers.update(name for name in entry.label_groups if choice.meets(entry.variant([name])))
        if not entry.label_groups:
            if here := finder.users_on(entry.name, services):
                users[entry.name] = in_brief[entry.name] = here
            continue
        for service in services:
            variants = chosen_variants(estate, choice, entry, service)
            uses = {one: finder.users_on(one.name, [service]).get(service) for one in variants}
            for variant, keys in uses.items():
                if keys:
                    users.setdefault(choice.narrowed(variant).name, {})[service] = keys
            for name, keys in told_apart(uses, choice).items():
                in_brief.setdefault(name, {})[service] = keys or ()
    return Usage(key, _definitions_in(estate, key, layers, users), users, in_brief)


def _definitions_in(estate: Estate, key: KeyPath, names: set[str], users: Users) -> list[Value]:
    """A key's definitions in some layers, lowest first. Without users, none is an error."""
    spec = estate.spec
    by_label = {name for entry in spec.entries.values() for name in entry.label_groups}
    listed = [name for name in spec.groups if name not in by_label]
    ordered = [*listed, *spec.entries, *(name for name in spec.groups if name in by_label)]
    wanted = ["", *(name for name in ordered if name in names)]
    layers = [estate.layers.shared[name] for name in wanted if name in estate.layers.shared]
    definitions = list(_definitions_as_typed(key, layers))
    if not users and not definitions:
        raise _not_defined(key, layers)
    return definitions


def users_of_all(estate: Estate) -> Iterator[tuple[KeyPath, Users]]:
    """Each shared key with its users. For speed, only services that name it are searched."""
    index = _ReferenceIndex(estate)
    named_by = grouped(index.shared_references())
    paths = {*named_by, *_shared_paths(estate)}
    for key in sorted({KeyPath(path[:end]) for path in paths for end in range(2, len(path) + 1)}):
        candidates = {
            pair for path in named_by if may_overlap(key, path) for pair in named_by[path]
        }
        if not candidates:
            yield key, {}
            continue
        finder = _UserFinder(index, key)
        services_on = grouped(sorted(candidates))
        yield key, {name: finder.users_on(name, services) for name, services in services_on.items()}


def clusters_by_use(users: Users) -> dict[tuple[str, DependentKeys], list[str]]:
    """The clusters on which a service has the same dependent keys, by that service and keys."""
    return grouped((use, cluster) for cluster, here in users.items() for use in here.items())


def _shared_paths(estate: Estate) -> Iterator[KeyPath]:
    """The path of each shared leaf on any cluster, even one from a reference or a file."""
    for name, deployments in estate.clusters.items():
        cluster = estate.scope(name)
        any_service = next(filter(None, map(cluster.service, deployments)), None)
        if not any_service:
            continue
        for top_key in {key for layer in cluster.shared_layers for key in children(layer.node)}:
            key = KeyPath(("shared", top_key))
            yield key
            if value := any_service.try_lookup(key):
                yield from (path for path, _ in value.leaves(key))


def _definitions_as_typed(key: KeyPath, layers: list[SharedLayer]) -> Iterator[Value]:
    """What each layer has at a key. A reference on the way counts, since its map may have it."""
    for shared in layers:
        node, missing_steps = descend(shared.node, key[1:], _children_with_negative_indexes)
        is_reference = node.bare and node.text.startswith("<<") and node.text.endswith(">>")
        if not missing_steps or is_reference or node.tag == INCLUDE:
            yield build(node.plain(), node, shared.layer)


def _children_with_negative_indexes(node: Node) -> Mapping[str, Node]:
    items = node.data if isinstance(node.data, list) else []
    return {**children(node), **{str(index): item for index, item in enumerate(items, -len(items))}}


def _not_defined(key: KeyPath, layers: list[SharedLayer]) -> GitopsmithError:
    def paths(node: Node, path: tuple[str, ...]) -> Iterator[str]:
        for step, child in children(node).items():
            yield str(KeyPath((*path, step)))
            yield from paths(child, (*path, step))

    defined = {path for shared in layers for path in paths(shared.node, ("shared",))}
    match = nearest(str(key), defined)
    searched = some((shared.layer.origin for shared in layers), 12)
    message = f"{key} is not defined" + (f"\n  searched: {searched}" if searched else "")
    return error(message, help=f"did you mean {match}?" if match else "")


class _ReferenceIndex:
    """The paths that references name. Clusters share most values, so each is searched once."""

    def __init__(self, estate: Estate) -> None:
        self.estate = estate
        self.cluster_scope = cache(self._scope_of)
        self.paths_in_text_and_keys = cache(_paths_in_text_and_keys)
        self.spelt = cache(_spelt)
        self._paths_behind = cache(self._find_paths_behind)
        self._layer_choices = cache(self._find_layer_choices)
        self._paths_in_keys = cache(self._find_paths_in_keys)
        self.choosing_definitions = set(filter(self._may_choose, estate.spec.definitions))

    def _scope_of(self, cluster: str) -> ClusterScope:
        variant = variant_named(self.estate.spec, cluster)
        assert variant
        return ClusterScope(self.estate.layers, variant)

    def services_under(self, cluster: str, services: Iterable[str]) -> Iterable[str]:
        """Those of some services of which a name is a variant. The others have a plainer one."""
        variant = self.cluster_scope(cluster).cluster
        if not variant.chosen:
            return services
        return [name for name in services if within(variant, self._axes(variant, name)) is variant]

    def _axes(self, variant: Cluster, service: str) -> tuple[str, ...]:
        return self.estate.axes.get((variant.entry, service), ())

    def shared_references(self) -> Iterator[tuple[KeyPath, tuple[str, str]]]:
        """Each shared path that a reference names, with a cluster and a service that reach it."""
        for cluster, deployments in self.estate.clusters.items():
            for name in self.services_under(cluster, self.estate.spec.services):
                if scope := self.cluster_scope(cluster).service(name):
                    paths = self._paths_of_service(scope, deployments.get(name))
                    yield from ((path, (cluster, name)) for path in paths if path[0] == "shared")

    def choices(self, scope: ServiceScope, deployment: Deployment | None) -> list[_Choice]:
        """A service's choices on a cluster. Where it is not deployed, only `enabled` counts."""
        choices = [choice for layer in scope.plan.layers for choice in self._layer_choices(layer)]
        if deployment is None:
            return [(setting, path) for setting, path in choices if setting == "enabled"]
        trees = [("values", term.open(scope).node) for term in scope.value_layers()]
        for setting, bodies in object_lists(deployment).items():
            trees += [(setting, body.node) for body in bodies]
        return choices + [(key, path) for key, node in trees for path in self._paths_in_keys(node)]

    def _paths_of_service(self, scope: ServiceScope, deployment: Deployment | None) -> set[KeyPath]:
        paths = _paths_in_for_each(scope.service)
        values = []
        if deployment:
            values += [deployment.settings.value, deployment.values]
            values += chain(*object_lists(deployment).values())
            if secret := deployment.settings.external_secret:
                values.append(secret.body)
        if scope.service.definition in self.choosing_definitions:
            chosen_by = [path for _, path in self.choices(scope, deployment)]
            paths += chosen_by
            values += filter(None, map(scope.try_lookup, chosen_by))
        return set(paths).union(*map(self._paths_behind, values))

    def _find_paths_behind(self, value: Value) -> frozenset[KeyPath]:
        """The paths that are named in a value, or in anything that it was built from."""
        parts = (*value.sources, *children(value).values())
        return self.paths_in_text_and_keys(value.node).union(*map(self._paths_behind, parts))

    def _may_choose(self, definition: str) -> bool:
        """Whether a service's layers hold a choice, or list files, whose keys may hold one."""
        layers = self.estate.layers
        written = list(chain(layers.defaults.values(), *layers.of_service(definition).values()))
        ranged = [layer for parent in written for _, layer in parent.ranges]
        return any(
            self._layer_choices(layer) or any(type(part) is FileList for part in layer.stacked)
            for layer in written + ranged
        )

    def _find_layer_choices(self, layer: SettingsLayer) -> list[_Choice]:
        """The references in a layer's file paths, in its `enabled` and in the keys of its maps."""
        choices = []
        for setting, node in children(layer.node).items():
            if setting in self.estate.spec.format.settings.fields:
                search = _paths_anywhere if setting in _CHOOSING_SETTINGS else self._paths_in_keys
                choices += [(setting, path) for path in search(node)]
        return choices

    def _find_paths_in_keys(self, node: Node) -> list[KeyPath]:
        """The paths that are named in a tree's keys, or after `!include`, at any depth."""
        includes = (part for part in (node, *children(node).values()) if part.tag == INCLUDE)
        paths = [path for text in (*node.keys.values(), *includes) for path in paths_in(text)]
        nested = (child for child in children(node).values() if type(child.data) in (dict, list))
        return paths + [path for child in nested for path in self._paths_in_keys(child)]


class _UserFinder:
    """Finds what depends on one shared key."""

    def __init__(self, index: _ReferenceIndex, key: KeyPath) -> None:
        self._index, self._key = index, key
        self._dependent_paths = cache(self._find_dependent_paths)
        self._depends = cache(self._find_whether_depends)
        self._names_key = cache(self._find_whether_names_key)
        # These tell the key's leaves when a reference brings them inside a map that holds them.
        self._signatures: dict[Node, set[tuple[Node, ...]]] = {}
        for cluster in index.estate.spec.clusters:
            for leaf in self._leaves_of_key(index.cluster_scope(cluster)):
                self._signatures.setdefault(leaf.node, set()).add(_signature(leaf))

    def users_on(self, cluster: str, services: Iterable[str]) -> dict[str, DependentKeys]:
        """The dependent keys of each of these services that has any on a cluster."""
        index = self._index
        users = {}
        for name in index.services_under(cluster, services):
            deployment = index.estate.clusters.get(cluster, {}).get(name)
            keys = self._dependent_keys(deployment) if deployment else ()
            may_choose = index.estate.spec.services[name].definition in index.choosing_definitions
            if may_choose and (scope := index.cluster_scope(cluster).service(name)):
                keys = tuple(dict.fromkeys((*keys, *self._dependent_choices(scope, deployment))))
            if keys:
                users[name] = keys
        return users

    def _leaves_of_key(self, cluster: ClusterScope) -> Iterator[Value]:
        services = self._index.estate.clusters[cluster.cluster.name]
        for scope in filter(None, map(cluster.service, services)):
            if value := scope.try_lookup(self._key):
                yield from (leaf for _, leaf in value.leaves())
            if self._key in cluster.known:  # then it is the same for all services
                break

    def _dependent_keys(self, deployment: Deployment) -> DependentKeys:
        def keys_in(value: Value, *root: str) -> DependentKeys:
            return self._index.spelt(root, self._dependent_paths(value))

        service = deployment.service
        keys = keys_in(deployment.settings.value) + keys_in(deployment.values, "values")
        if any(self._is_in_key((*path, service.item)) for path in _paths_in_for_each(service)):
            keys = ("forEach", *keys)  # the key is the entry that makes this instance, or holds it
        if secret := deployment.settings.external_secret:
            keys += keys_in(secret.body.at("metadata"), "externalSecret", "metadata")
        for setting, bodies in object_lists(deployment).items():
            if any(map(self._dependent_paths, bodies)):  # to name the objects is slow
                for name, body in by_name(bodies).items():
                    keys += keys_in(body, setting, name)
        return keys

    def _dependent_choices(
        self, scope: ServiceScope, deployment: Deployment | None
    ) -> Iterator[str]:
        """The settings in which a choice depends on the key."""
        for setting, path in self._index.choices(scope, deployment):
            value = scope.try_lookup(path)
            if self._is_in_key(path) or (value and self._depends(value)):
                yield setting

    def _find_dependent_paths(self, value: Value) -> tuple[tuple[str, ...], ...]:
        """The path to each leaf of a value that depends on the key."""
        if not (items := children(value)):
            return ((),) if self._depends(value) else ()
        below = self._dependent_paths
        return tuple([(key, *path) for key, item in items.items() for path in below(item)])

    def _find_whether_depends(self, value: Value) -> bool:
        if value.node in self._signatures and _signature(value) in self._signatures[value.node]:
            return True
        parts = (*value.sources, *children(value).values())
        return self._names_key(value.node) or any(map(self._depends, parts))

    def _find_whether_names_key(self, node: Node) -> bool:
        """Whether a node names the key. It may, where the key is undefined, with a `default`."""
        return any(map(self._is_in_key, self._index.paths_in_text_and_keys(node)))

    def _is_in_key(self, path: tuple[object, ...]) -> bool:
        return path[: len(self._key)] == self._key


def _spelt(root: tuple[str, ...], paths: tuple[tuple[str, ...], ...]) -> DependentKeys:
    """Paths below a root, as a user types them."""
    return tuple(str(KeyPath((*root, *path))) for path in paths)


def _paths_in_text_and_keys(node: Node) -> frozenset[KeyPath]:
    return frozenset(path for text in (node, *node.keys.values()) for path in paths_in(text))


def _paths_in_for_each(service: Service) -> list[KeyPath]:
    return _paths_anywhere(service.for_each) if service.for_each else []


def _paths_anywhere(node: Node) -> list[KeyPath]:
    below = [path for child in children(node).values() for path in _paths_anywhere(child)]
    return paths_in(node) + below


def _signature(value: Value) -> tuple[Node, ...]:
    """The nodes on the way to a shared leaf. All leaves of a referenced map share the first."""
    shared = [source for source in value.sources if source.layer.kind == "shared"]
    return (value.node, *(_signature(shared[0]) if shared else ()))
