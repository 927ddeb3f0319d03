"""The recipes of docs/guides/secrets.md, read from the page and deployed on both engines."""

import subprocess

import pytest
import yaml

from support import edit, run, write
from support.deployed import on_fleet
from support.programs import need
from support.tools import HELM

PAGE = "guides/secrets.md"
CLUSTERS = ["staging", "prod-eu"]
# In this layout each Application stands in a file, so no Argo CD is needed to find its sources.
ARGOCD = "project:\n  engine: argocd\n  argocd: {layout: applications}\n"


def _from_fleet(repo):
    return {
        (cluster, release): each.values if each.objects is None else each.objects
        for cluster, releases in on_fleet(repo, CLUSTERS).items()
        for (_, release), each in releases.items()
    }


def _from_argocd(repo):
    files = repo.glob("deploy/apps/**/*.yaml")
    documents = (each for path in files for each in yaml.safe_load_all(path.read_text()))
    specs = (each["spec"] for each in documents if each["kind"] == "Application")
    sources = ((spec["destination"]["name"], spec["sources"][0]) for spec in specs)
    return {(name, each["helm"]["releaseName"]): _rendered(repo, each) for name, each in sources}


def _rendered(repo, source):
    files = [repo / name.removeprefix("$values/") for name in source["helm"].get("valueFiles", ())]
    if "chart" in source:
        layers = (yaml.safe_load(path.read_text()) for path in files)
        return {key: value for layer in layers for key, value in layer.items()}
    need(helm := HELM[3] / "helm")
    command = [helm, "template", repo / source["path"], *(f"--values={path}" for path in files)]
    return [each for each in yaml.safe_load_all(subprocess.check_output(command)) if each]


@pytest.fixture(params=["fleet", "argocd"])
def engine(request):
    return request.param


@pytest.fixture
def lay_out(blocks, tmp_path, engine):
    """Write a recipe's spec and files."""

    def lay_out(heading):
        [start] = blocks(PAGE, "Give a service its secrets")
        recipe, *others = blocks(PAGE, heading)
        if engine == "argocd":
            start = start.replace("project:\n", ARGOCD)
        files = {text.partition("\n")[0].removeprefix("# "): text for text in others}
        return write(tmp_path, {"gitopsmith.yaml": start + recipe, **files})

    return lay_out


@pytest.fixture
def deploy(engine):
    """{(cluster, release): its objects, or the values of a remote chart}."""

    def deploy(repo):
        assert "warning" not in run("generate", "-f", repo).stderr
        return _from_fleet(repo) if engine == "fleet" else _from_argocd(repo)

    return deploy


def test_external_secrets_reads_each_clusters_own_key(lay_out, deploy):
    deployed = deploy(lay_out("External Secrets"))
    for cluster in CLUSTERS:
        password = {"key": f"{cluster}/db", "property": "password"}
        assert deployed.pop((cluster, "api")) == {"existingSecret": "api-secrets"}
        assert deployed.pop((cluster, "api-secrets")) == [
            {
                "apiVersion": "external-secrets.io/v1",
                "kind": "ExternalSecret",
                "metadata": {"name": "api-secrets"},
                "spec": {
                    "secretStoreRef": {"kind": "ClusterSecretStore", "name": "default"},
                    "target": {"name": "api-secrets"},
                    "refreshInterval": "15m",
                    "data": [
                        {"secretKey": "API_TOKEN", "remoteRef": {"key": "shop/api-token"}},
                        {"secretKey": "DB_PASSWORD", "remoteRef": password},
                    ],
                },
            }
        ]
    assert not deployed


def test_vault_is_the_store_that_the_service_reads(lay_out, deploy):
    deployed = deploy(lay_out("Vault"))
    for cluster in CLUSTERS:
        [store] = deployed[cluster, "external-secrets-manifests"]
        login = {"mountPath": f"kubernetes-{cluster}", "role": "external-secrets"}
        assert store["spec"]["provider"]["vault"] == {
            "server": "https://vault.example.com",
            "path": "secret",
            "version": "v2",
            "auth": {"kubernetes": login},
        }
        [secret] = deployed[cluster, "api-secrets"]
        assert secret["spec"] == {
            "secretStoreRef": {"kind": store["kind"], "name": store["metadata"]["name"]},
            "target": {"name": deployed[cluster, "api"]["existingSecret"]},
            "dataFrom": [{"extract": {"key": "shop/api"}}],
        }
        assert (cluster, "external-secrets") in deployed


def test_each_cluster_gets_the_file_that_was_sealed_for_it(lay_out, deploy):
    repo = lay_out("SealedSecret")
    staging = (repo / "sealed/staging/api-db.yaml").read_text()
    write(repo, {"sealed/prod-eu/api-db.yaml": staging.replace("AgBy", "AgCz")})
    deployed = deploy(repo)
    for cluster in CLUSTERS:
        sealed = yaml.safe_load((repo / f"sealed/{cluster}/api-db.yaml").read_text())
        assert deployed[cluster, "api-before"] == [sealed]
        assert deployed[cluster, "api"] == {"existingSecret": sealed["metadata"]["name"]}


def test_a_sops_secret_arrives_as_it_was_encrypted(lay_out, deploy):
    repo = lay_out("SopsSecret")
    encrypted = yaml.safe_load((repo / "sops/api-db.yaml").read_text())
    deployed = deploy(repo)
    for cluster in CLUSTERS:
        assert deployed[cluster, "api-before"] == [encrypted]
        assert deployed[cluster, "api"] == {"existingSecret": "api-db"}


def test_any_other_sops_file_is_refused_as_the_page_shows(lay_out, blocks):
    repo = lay_out("SopsSecret")
    edit(repo / "sops/api-db.yaml", "kind: SopsSecret", "kind: Secret")
    [message] = blocks(PAGE, "Which SOPS files are refused", "text")
    assert message in run("generate", "-f", repo, code=1).stderr


def test_a_sops_secret_does_not_let_another_document_of_its_file_pass(lay_out):
    file = lay_out("SopsSecret") / "sops/api-db.yaml"
    text = file.read_text()
    file.write_text(f"{text}---\n{text.replace('kind: SopsSecret', 'kind: Secret')}")
    assert "encrypted with SOPS" in run("generate", "-f", file.parents[1], code=1).stderr
