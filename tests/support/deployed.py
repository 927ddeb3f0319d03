"""What either engine deploys, in one shape: {cluster: {(namespace, release): Release}}."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import CASES, run, write
from support.tools import argocd_lab, fleet_model

ECHO = CASES / "literals/charts/echo"  # a chart whose one object holds its values as JSON
# Argo CD marks what it deploys: with a label before 3.0, and since then with an annotation.
_TRACKING = {
    "labels": "app.kubernetes.io/instance",
    "annotations": "argocd.argoproj.io/tracking-id",
}


@dataclass
class Release:
    """`values` is None where they cannot be seen, and `objects` where the chart is out of reach."""

    name: str
    values: dict | None
    objects: list | None
    raw: dict  # the model's bundle, or the Application


def shown(spec, *args):
    return json.loads(run("show", "-f", spec, "--format", "json", *args).stdout)


def echoed(objects):
    found = [each["data"] for each in objects or () if "values.json" in (each.get("data") or ())]
    return json.loads(found[0]["values.json"]) if found else None


def package_echo(folder, name, version):
    """The echo chart, packed under another name, to stand in for a remote one."""
    with tempfile.TemporaryDirectory() as scratch:
        chart = Path(shutil.copytree(ECHO, Path(scratch, name)))
        write(chart, {"Chart.yaml": f"{{apiVersion: v2, name: {name}, version: '{version}'}}"})
        subprocess.run(["helm", "package", chart, "-d", folder], check=True, capture_output=True)
    return folder


def echo_mirrors(wanted, tmp_path):
    """Flags for the lab: the echo chart in place of each chart from a Helm repository."""
    folders = {}
    deployments = (each for services in wanted.values() for each in services.values())
    for repo, *chart in sorted({tuple(each["chart"].values()) for each in deployments}):
        if repo.startswith("https"):
            package_echo(folders.setdefault(repo, tmp_path / f"mirror{len(folders)}"), *chart)
    return [arg for url, folder in folders.items() for arg in ("--mirror", f"{url}={folder}")]


def on_fleet(repo, clusters, *args, **options):
    """As modelled, less the bundles that only serve the others."""
    return {
        cluster: {
            (bundle["namespace"], bundle["releaseName"]): Release(
                name, bundle["values"], bundle.get("manifests"), bundle
            )
            for name, bundle in bundles.items()
            if not name.startswith(bundle["namespace"]) or not _serves(bundle)
            if "-namespace." not in name
        }
        for cluster, bundles in fleet_model(repo, clusters, *args, **options).items()
    }


def _serves(bundle):
    namespace, release = bundle["namespace"], bundle["releaseName"]
    return (namespace.endswith("-values") and release.startswith("values-")) or (
        namespace.endswith("-start") and release == "start"
    )


def on_argocd(repos, clusters, *args, **options):
    """Several repos, {url: folder}, in one run of real Argo CD: {project: deployed}."""
    with tempfile.TemporaryDirectory() as hub:
        for index, folder in enumerate(repos.values()):
            shutil.copy(next(folder.glob("*/bootstrap/root.yaml")), f"{hub}/{index}.yaml")
        mirrors = [arg for url in repos for arg in ("--mirror", f"{url}={repos[url]}")]
        url = "https://git.example.com/hub.git"
        report = argocd_lab(hub, url, clusters, *mirrors, *args, apply=".", **options)
    return from_lab(report)


def from_lab(report):
    projects = {}
    for name, app in report["applications"].items():
        spec = app["spec"]
        if "sources" not in spec:
            continue  # a root
        objects = report["manifests"][name]
        objects = list(map(_untracked, objects)) if isinstance(objects, list) else None
        release = spec["sources"][0].get("helm", {}).get("releaseName", name)
        target = spec["destination"].get("name") or spec["destination"]["server"]
        cluster = projects.setdefault(spec["project"], {}).setdefault(target, {})
        key = spec["destination"]["namespace"], release
        assert key not in cluster, f"{key} is deployed twice"
        cluster[key] = Release(name, echoed(objects), objects, app)
    return projects


def _untracked(body):
    metadata = body["metadata"]
    is_annotated = _TRACKING["annotations"] in metadata.get("annotations", {})
    field = "annotations" if is_annotated else "labels"
    if metadata.get(field, {}).pop(_TRACKING[field], None) and not metadata[field]:
        del metadata[field]
    return body


def exactly(data):
    """For comparing: `1` is not `true`, and the order of keys does not matter."""
    return json.dumps(data, indent=1, sort_keys=True)


def in_order(objects):
    return exactly(sorted(objects, key=lambda each: (each["kind"], each["metadata"]["name"])))


def assert_deploys(deployed, wanted, targets=None):
    """Each cluster has just the releases, values and objects of `wanted`, as `show` gives it."""
    assert any(wanted.values()), "nothing is wanted, so this would compare nothing"
    left = {
        (cluster, *key): each for cluster in deployed for key, each in deployed[cluster].items()
    }
    for entry, services in wanted.items():
        for service in services.values():
            at = (targets or {}).get(entry, entry), service["namespace"]
            secret = service.get("externalSecret")
            for suffix, objects in [
                ("-secrets", secret and [secret]),
                ("-before", service.get("manifestsBefore")),
                ("-manifests", service["manifests"]),
            ]:
                if objects:
                    found = left.pop((*at, service["release"] + suffix))
                    assert in_order(found.objects) == in_order(objects), found.name
            if service["chart"]:
                found = left.pop((*at, service["release"]))
                assert exactly(found.values) == exactly(service["values"]), found.name
    assert not left
