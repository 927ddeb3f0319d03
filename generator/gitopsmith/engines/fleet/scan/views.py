"""A scan as data and as text, for `inspect`."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from gitopsmith.base.trees import Json, Map
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import PATH_LEAVES_BUNDLE
from gitopsmith.engines.fleet.scan.model import Customization, GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.repo import FleetScan
from gitopsmith.engines.scanning.checks import INVALID_YAML, MISSING_PATH
from gitopsmith.engines.scanning.shapes import WRONG_TYPE
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Finding

_FILES_SHOWN = 8
# After these, Fleet does not deploy what the scan holds.
_FAILURES = (INVALID_YAML, WRONG_TYPE, MISSING_PATH, PATH_LEAVES_BUNDLE)


def describe(scan: FleetScan) -> dict[str, Json]:
    gitrepos = []
    for gitrepo in scan.gitrepos:
        bundles = [_bundle(scan, bundle) for bundle in scan.bundles_of(gitrepo)]
        gitrepos.append(_gitrepo(gitrepo) | {"bundles": bundles})
    return {
        "gitRepos": gitrepos,
        "otherGitRepos": list(map(_gitrepo, scan.foreign)),
        "unread": scan.unread,
        "errors": [failure.message for failure in _gitrepo_failures(scan)],
    }


def _failures(mistakes: Iterable[Finding]) -> list[Finding]:
    return [mistake for mistake in mistakes if mistake.rule in _FAILURES]


def _gitrepo_failures(scan: FleetScan) -> list[Finding]:
    in_specs = [mistake for gitrepo in scan.gitrepos for mistake in gitrepo.mistakes]
    return _failures(scan.mistakes + in_specs)


def _gitrepo(gitrepo: GitRepo) -> dict[str, Json]:
    return {
        "name": gitrepo.name or None,
        "workspace": gitrepo.workspace or None,
        "repo": gitrepo.url or None,
        "file": gitrepo.place.file.name if gitrepo.name else None,
    }


def _bundle(scan: FleetScan, bundle: ScannedBundle) -> dict[str, Json]:
    folder = bundle.folder
    customizations = [
        {"name": custom.name, "matches": str(custom.target), "doNotDeploy": not custom.deploys}
        | (_deployment(variant) if (variant := scan.variant(bundle, custom)) else {})
        for custom in folder.customizations
    ]
    clusters = {
        cluster.name: {"customizations": [custom.name for custom in deployment.customizations]}
        | _deployment(deployment)
        | {"values": deployment.values.plain()}
        for cluster, deployment in scan.exported(bundle)
    }
    return {
        "name": bundle.name,
        "path": bundle.path,
        "skipped": bundle.skipped,
        "errors": [failure.message for failure in _failures(folder.mistakes)],
        **_deployment(BundleDeployment(bundle, (), scan.reader)),
        "targets": list(map(str, bundle.targets)),
        "dependsOn": [
            {"name": needed.name or None, "selector": needed.selector and str(needed.selector)}
            for needed in folder.depends_on
        ],
        "carried": list(folder.files),
        "ignored": dict(folder.ignored),
        "customizations": customizations,
        "clusters": clusters,
    }


def _deployment(deployment: BundleDeployment) -> Map:
    chart = deployment.chart
    return {
        "mode": deployment.mode,
        "why": deployment.why,
        "release": deployment.release,
        "namespace": deployment.namespace,
        "chart": chart and {key: value for key, value in asdict(chart).items() if value},
        "valuesFiles": [layer.file for layer in deployment.layers if layer.file],
        "files": deployment.paths,
    }


def as_text(scan: FleetScan) -> str:
    lines = []
    for gitrepo in scan.gitrepos:
        if gitrepo.name:
            lines += [f"GitRepo {gitrepo.full_name} ({gitrepo.place.file.name})", ""]
        else:
            lines += ['No GitRepo here reads this repo; "gitrepo" stands for its name.', ""]
        for bundle in scan.bundles_of(gitrepo):
            lines.append(f"  bundle {bundle.name} ({bundle.path})")
            lines += [f"    {label:<11}{text}" for label, text in _rows(scan, bundle) if text]
            lines.append("")
    lines += [f"GitRepo {repo.full_name} reads another repo, {repo.url}" for repo in scan.foreign]
    lines += [f"No GitRepo here reads {path}" for path in scan.unread]
    lines += [f"error: {fault.message} ({fault.place})" for fault in _gitrepo_failures(scan)]
    return "\n".join(lines).rstrip()


def _rows(scan: FleetScan, bundle: ScannedBundle) -> Iterator[tuple[str, str]]:
    """The label and the text of each line about a bundle. One with no text is not shown."""
    folder = bundle.folder
    for failure in _failures(folder.mistakes):
        yield "error", f"{failure.message} ({failure.place})"
    if folder.is_unreadable:
        return
    if bundle.skipped:
        yield "skipped", "it carries no file"
    base = BundleDeployment(bundle, (), scan.reader)
    facts = _facts(base)
    yield from facts.items()
    yield "targets", "; ".join(map(str, bundle.targets))
    yield "depends on", "; ".join(map(str, folder.depends_on))
    variants = {custom: scan.variant(bundle, custom) for custom in folder.customizations}
    used = set(base.paths).union(*(variant.paths for variant in filter(None, variants.values())))
    if unused := [name for name, path in folder.files.items() if path not in used]:
        yield "carries", f"{some(unused, _FILES_SHOWN)}, unused"
    for name, why in folder.ignored.items():
        yield "ignores", "" if name == "fleet.yaml" else f"{name}: {why}"
    for custom, variant in variants.items():
        yield from _customization_rows(custom, variant, facts)
    yield from _cluster_rows(scan, bundle)


def _customization_rows(
    customization: Customization, variant: BundleDeployment | None, facts: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """The lines of a customization: whom it is for, and what it changes of the bundle's `facts`."""
    title = f"{customization.name}, for {customization.target}"
    yield "customizes", title if variant else f"{title}: not deployed"
    if variant:
        for label, text in _facts(variant).items():
            yield "", f"  {label}: {text}" if text != facts[label] else ""


def _cluster_rows(scan: FleetScan, bundle: ScannedBundle) -> Iterator[tuple[str, str]]:
    clusters: dict[str, list[str]] = {}
    for cluster, deployment in scan.exported(bundle):
        gets = " + ".join(custom.name for custom in deployment.customizations)
        clusters.setdefault(gets or "no customization", []).append(cluster.name)
    for gets, names in clusters.items():
        yield "on", f"{', '.join(names)}: {gets}"
    if scan.inventory.of("fleet") and not clusters:
        yield "on", "none of the exported clusters"
    elif clusters and (unmatched := scan.unmatched(bundle)):
        listed = dict.fromkeys(str(target) for target in bundle.all_targets if target in unmatched)
        yield "unmatched", "; ".join(listed)


def _facts(deployment: BundleDeployment) -> dict[str, str]:
    prefix = f"{deployment.folder.path}/"
    files = (path.removeprefix(prefix) for path in deployment.paths)
    sources = (layer.file for layer in deployment.layers)
    layers = (file.removeprefix(prefix) if file else "inline" for file in sources)
    return {
        "mode": f"{deployment.mode}, as {deployment.why}",
        "release": f"{deployment.release} in namespace {deployment.namespace}",
        "chart": str(deployment.chart or ""),
        "values": ", ".join(layers),
        "uses": some(files, _FILES_SHOWN),
    }
