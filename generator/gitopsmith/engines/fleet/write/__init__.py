"""Write an estate as Fleet bundles. docs/explanations/fleet.md says why they look as they do."""

from collections.abc import Iterator, Mapping

from gitopsmith.base.trees import add_to
from gitopsmith.engines.contents import PartContents
from gitopsmith.engines.fleet import ENGINE
from gitopsmith.engines.fleet.write import bootstrap
from gitopsmith.engines.fleet.write.bundles import Bundle, Bundles
from gitopsmith.engines.fleet.write.factor import Row, factor, nested
from gitopsmith.engines.fleet.write.inline import BundleValues
from gitopsmith.engines.fleet.write.namespaces import Namespaces
from gitopsmith.engines.fleet.write.options import BundleOptions
from gitopsmith.engines.fleet.write.order import Order
from gitopsmith.engines.fleet.write.unsupported import check_crds, check_prune
from gitopsmith.engines.fleet.write.values import all_inline, store_shared
from gitopsmith.engines.fleet.write.values_bundles import ValuesBundles
from gitopsmith.engines.parts import parts_of
from gitopsmith.engines.tree import EngineUnit, Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.mistakes import Mistakes


def write(
    estate: Estate, tree: Tree, naming_choices: Mapping[str, str], problems: Problems
) -> None:
    spec = estate.spec
    mistakes = Mistakes(spec.source, problems)
    bundles = Bundles(spec, tree, naming_choices, problems)
    parts = parts_of(estate, problems)
    by_part = {part: bundles.group(part) for part in parts}
    contents = PartContents()
    namespaces = Namespaces(estate, bundles, contents, problems)
    namespaces.write()
    order = Order(estate, bundles, namespaces, problems)
    has_config_maps = spec.project.engine_options["values"] == "configmap"
    config_maps = ValuesBundles(bundles, estate.layers, problems)

    def write_bundle(bundle: Bundle, rows: list[Row], values: BundleValues) -> None:
        waits_for_values = config_maps.add_references(bundle, rows)
        bundle.waits_for_values = bool(waits_for_values)
        values.add_shared_options(bundle, mistakes)
        common, own = factor(rows, bundle, problems, mistakes)
        values.add_layers(bundle, common, own)
        if not has_config_maps:  # or what does not fit has gone there
            values.check_size(bundle, common, own, problems)
        depends_on = waits_for_values + order.depends_on(bundle)
        body = add_to({"dependsOn": depends_on or None}, nested(common))
        clusters = (install.deployment.cluster for install in bundle.installs)
        bundles.write(bundle, body, dict(zip(clusters, map(nested, own), strict=True)))
        for install in bundle.installs:
            tree.record(install, bundle.full_name, ENGINE.keeps)

    for part, group in by_part.items():
        rows = {
            bundle: list(map(BundleOptions(bundle, tree, namespaces).of, bundle.installs))
            for bundle in group
        }
        if has_config_maps:
            values = store_shared(part, rows, estate.layers, tree, config_maps)
        else:
            values = all_inline(part, rows, estate.layers, tree, problems)
        for bundle in group:
            write_bundle(bundle, rows[bundle], values)
    if has_config_maps:
        config_maps.write()
    order.finish()
    for deployment in estate.deployments:
        check_prune(deployment, mistakes)
    check_crds(estate, contents, problems)
    bootstrap.check_credentials(estate, problems)
    bootstrap.check_namespaces(bundles, problems)
    bootstrap.write_git_repos(spec, bundles, tree, problems)
    tree.list_units = lambda: _units(bundles, namespaces)


def _units(bundles: Bundles, namespaces: Namespaces) -> Iterator[EngineUnit]:
    """The bundles that each deployment needs: those of its parts, and that of its namespace."""
    for bundle in bundles.by_name.values():
        for install in bundle.installs:
            deployment = install.deployment
            for needed in filter(None, [bundle, namespaces.bundle_of(deployment)]):
                waits = needed.waits_for_values
                yield EngineUnit(deployment, needed.name, needed.file, waits_for_values=waits)
