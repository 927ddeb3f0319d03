"""Argo CD objects as data, for repos to import."""

from gitopsmith.base.trees import add_to
from gitopsmith.base.yaml.nodes import as_go
from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.system.source import WorkTree

URL = "https://git.example.com/shop.git"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
GENERATE_PATHS = "argocd.argoproj.io/manifest-generate-paths"
REGISTERED = {"argocd.argoproj.io/secret-type": "cluster"}
CHART = {"repoURL": "https://charts.example.com", "chart": "web", "targetRevision": "1.0.0"}
MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
AUTO = {"automated": {"prune": True}}


def own(path, **more):
    return {"repoURL": URL, "targetRevision": "main", "path": path, **more}


def app(name="web", source=CHART, cluster="dev", metadata=None, **spec):
    base = {"project": "default", "destination": {"name": cluster, "namespace": "shop"}}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name, **(metadata or {})},
        "spec": add_to(base | {"source": source}, spec),
    }


def app_set(generators, template, name="set", **spec):
    template = {key: template[key] for key in ("metadata", "spec")}
    spec |= {"generators": generators, "template": template}
    return app(name) | {"kind": "ApplicationSet", "spec": spec}


def root(name="top", path="apps", policy=AUTO):
    destination = {"namespace": "argocd"}
    return app(name, own(path), "in-cluster", syncPolicy=policy, destination=destination)


def project(name):
    rules = {"sourceRepos": ["*"], "destinations": [{"name": "*", "namespace": "*"}]}
    return app(name) | {"kind": "AppProject", "spec": rules}


def helm(**options):
    return CHART | {"helm": {"releaseName": "web", **options}}


def export(**clusters):
    return [
        LiveCluster(
            "argocd", name, labels=labels | REGISTERED, server=f"https://{name}.example.com"
        )
        for name, labels in clusters.items()
    ]


def applications_in(repo, clusters=()):
    """What each Application of a generated repo says, less its stamp and the paths that it watches.

    In place of its value files stand the values that they give.
    """
    applications = {}
    for application in scan(WorkTree(repo), Inventory(tuple(clusters))).applications:
        metadata, spec = (dict(application.manifest[key]) for key in ("metadata", "spec"))
        annotations = metadata.pop("annotations", {}).items()
        metadata["annotations"] = {key: text for key, text in annotations if key != GENERATE_PATHS}
        sources = []
        for source in application.sources:
            assert not source.faults
            written = as_go(source.node, nulls=False)
            for key in ("valueFiles", "values"):
                written.get("helm", {}).pop(key, None)
            if "/stamps/" not in source.path:
                sources.append((written, source.values))
        applications[application.name] = metadata, spec | {"sources": sources}
    return applications
