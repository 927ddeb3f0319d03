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
    return {
        "gitRepos": [
            _gitrepo(each) | {"bundles": [_bundle(scan, x) for x in scan.bundles_of(each)]}
            for each in scan.gitrepos
        ],
        "otherGitRepos": [_gitrepo(each) for each in scan.foreign],
        "unread": scan.unread,
        "errors": [each.message for each in _gitrepo_failures(scan)],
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
        {"name": each.name, "matches": str(each.target), "doNotDeploy": not each.deploys}
        | (_deployment(variant) if (variant := scan.variant(bundle, each)) else {})
        for each in folder.customizations
    ]
    clusters = {
        name: {"customizations": [each.name for each in deployment.customizations]}
        | _deployment(deployment)
        | {"values": deployment.values.plain()}
        for name, deployment in _per_cluster(scan, bundle)
    }
    return {
        "name": bundle.name,
        "path": bundle.path,
        "skipped": bundle.skipped,
        "errors": [each.message for each in _failures(folder.mistakes)],
        **_deployment(BundleDeployment(bundle, (), scan.reader)),
        "targets": list(map(str, bundle.targets)),
        "dependsOn": [
            {"name": each.name or None, "selector": each.selector and str(each.selector)}
            for each in folder.depends_on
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


def _per_cluster(scan: FleetScan, bundle: ScannedBundle) -> Iterator[tuple[str, BundleDeployment]]:
    for cluster in scan.clusters(bundle.gitrepo):
        if deployment := scan.deployment(bundle, cluster):
            yield cluster.name, deployment


def as_text(scan: FleetScan) -> str:
    lines = []
    for gitrepo in scan.gitrepos:
        if gitrepo.name:
            lines += [f"GitRepo {gitrepo.workspace}/{gitrepo.name} ({gitrepo.place.file.name})", ""]
        else:
            lines += ['No GitRepo here reads this repo; "gitrepo" stands for its name.', ""]
        for bundle in scan.bundles_of(gitrepo):
            lines.append(f"  bundle {bundle.name} ({bundle.path})")
            lines += [f"    {label:<11}{text}" for label, text in _rows(scan, bundle) if text]
            lines.append("")
    lines += [f"GitRepo {x.workspace}/{x.name} reads another repo, {x.url}" for x in scan.foreign]
    lines += [f"No GitRepo here reads {path}" for path in scan.unread]
    lines += [f"error: {each.message} ({each.place})" for each in _gitrepo_failures(scan)]
    return "\n".join(lines).rstrip()


def _rows(scan: FleetScan, bundle: ScannedBundle) -> Iterator[tuple[str, str]]:
    folder, base = bundle.folder, BundleDeployment(bundle, (), scan.reader)
    yield from (("error", f"{each.message} ({each.place})") for each in _failures(folder.mistakes))
    if folder.is_unreadable:
        return
    if bundle.skipped:
        yield "skipped", "it carries no file"
    yield from (facts := _facts(base)).items()
    yield "targets", "; ".join(map(str, bundle.targets))
    yield "depends on", "; ".join(map(str, folder.depends_on))
    variants = {each: scan.variant(bundle, each) for each in folder.customizations}
    used = {path for each in (base, *variants.values()) if each for path in each.paths}
    unused = [name for name, path in folder.files.items() if path not in used]
    if unused:
        yield "carries", f"{some(unused, _FILES_SHOWN)}, unused"
    for name, why in folder.ignored.items():
        yield "ignores", "" if name == "fleet.yaml" else f"{name}: {why}"
    yield from _customization_rows(variants, facts)
    yield from _cluster_rows(scan, bundle)


def _customization_rows(
    variants: dict[Customization, BundleDeployment | None], facts: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Each customization, with what it changes of the bundle's `facts`."""
    for each, variant in variants.items():
        yield "customizes", f"{each.name}, for {each.target}{'' if variant else ': not deployed'}"
        for label, text in _facts(variant).items() if variant else ():
            yield "", f"  {label}: {text}" if text != facts[label] else ""


def _cluster_rows(scan: FleetScan, bundle: ScannedBundle) -> Iterator[tuple[str, str]]:
    clusters: dict[str, list[str]] = {}
    for name, deployment in _per_cluster(scan, bundle):
        gets = " + ".join(each.name for each in deployment.customizations)
        clusters.setdefault(gets or "no customization", []).append(name)
    for gets, names in clusters.items():
        yield "on", f"{', '.join(names)}: {gets}"
    if scan.inventory.of("fleet") and not clusters:
        yield "on", "none of the exported clusters"
    elif clusters and (unmatched := scan.unmatched(bundle)):
        listed = dict.fromkeys(str(each) for each in bundle.all_targets if each in unmatched)
        yield "unmatched", "; ".join(listed)


def _facts(deployment: BundleDeployment) -> dict[str, str]:
    prefix = f"{deployment.folder.path}/"
    files = (path.removeprefix(prefix) for path in deployment.paths)
    layers = (x.file.removeprefix(prefix) if x.file else "inline" for x in deployment.layers)
    return {
        "mode": f"{deployment.mode}, as {deployment.why}",
        "release": f"{deployment.release} in namespace {deployment.namespace}",
        "chart": str(deployment.chart or ""),
        "values": ", ".join(layers),
        "uses": some(files, _FILES_SHOWN),
    }
