"""What the engines make of a new repo: as it starts, with every block, and once it has grown."""

import base64
import json
import shutil

import pytest
import yaml

from support import edit, run, write
from support.deployed import assert_deploys, on_argocd, on_fleet, package_echo, shown
from support.starters import BLOCKS, code_blocks, commit, init, shell

CLUSTERS = ["staging", "production", "edge"]
GROWN = {cluster: {"hello", "api"} for cluster in CLUSTERS}
CRD = "{apiVersion: v1, kind: ConfigMap, metadata: {name: crd}, data: {text: '{{ as is }}'}}"
LOGIN = {"GIT_USER": "git", "GIT_TOKEN": "a b$'", "CHARTS_USER": "helm", "CHARTS_TOKEN": "c"}
PRIVATE_CHARTS = "https://charts.example.com/private, oci://registry.example.com/charts"


def grow(repo):
    run("add", "cluster", "edge", "-f", repo)
    run("add", "service", "api", "values.config.MODE=fast", "-f", repo)
    return repo


def services(repo):
    return yaml.safe_load((repo / "gitopsmith.yaml").read_text())["services"]


def names(deployed):
    return {cluster: {key[1] for key in found} for cluster, found in deployed.items() if found}


def named_objects(deployed):
    return {
        (cluster, *key): (each.name, each.objects)
        for cluster, found in deployed.items()
        for key, each in found.items()
    }


def assert_hello_runs(deployed, project):
    for cluster, replicas in (("staging", 1), ("production", 2)):
        objects = {each["kind"]: each for each in deployed[cluster][project, "hello"].objects}
        assert objects["Deployment"]["spec"]["replicas"] == replicas
        assert objects["ConfigMap"]["data"] == {"PUBLIC_HOST": f"hello.{cluster}.example.com"}


def gateway_api(folder, chart):
    shell(f"git tag {chart['ref']}", commit(write(folder, {f"{chart['path']}/crd.yaml": CRD})))
    return folder


def test_fleet_deploys_a_new_repo_and_the_same_services_after_growing_and_ejecting(tmp_path):
    repo = init(tmp_path / "shop")
    assert_hello_runs(on_fleet(repo, CLUSTERS), "shop")
    grown = on_fleet(grow(repo), CLUSTERS)
    assert names(grown) == GROWN
    assert_deploys(grown, shown(repo))
    run("eject", "-f", repo)
    assert named_objects(on_fleet(repo, CLUSTERS)) == named_objects(grown)


def test_fleet_deploys_every_block_in_order(tmp_path):
    repo = init(tmp_path / "shop", blocks=BLOCKS, clusters="dev")
    deployed = on_fleet(repo, ["dev"])
    assert_deploys(deployed, shown(repo))
    waits = {each.name: json.dumps(each.raw["dependsOn"]) for each in deployed["dev"].values()}
    for later, earlier in [
        ("cert-manager-manifests", "cert-manager"),
        ("external-secrets-manifests", "external-secrets"),
        ("traefik-before", "cert-manager-manifests"),
        ("traefik", "traefik-before"),
        ("traefik", "gateway-api"),
        ("hello", "traefik"),
    ]:
        assert f'"shop-{earlier}"' in waits[f"shop-{later}"]


@pytest.mark.parametrize(
    ("engine", "skip"), [("fleet", "false"), ("argocd", "false"), ("argocd", "true")]
)
def test_render_takes_the_gateway_apis_folder_as_plain_yaml(tmp_path, engine, skip):
    repo = init(tmp_path / "shop", blocks="traefik", engine=engine)
    edit(repo / "gitopsmith.yaml", "    protect: true", f"    skipCrds: {skip}\n    protect: true")
    chart = services(repo)["gateway-api"]["chart"]
    mirror = gateway_api(tmp_path / "mirror", chart)
    config = write(tmp_path, {"config": f'[url "{mirror}"]\ninsteadOf = {chart["git"]}\n'})
    command = "gitopsmith render gateway-api --cluster staging"
    said = shell(command, repo, GIT_CONFIG_GLOBAL=config / "config", XDG_CACHE_HOME=tmp_path)
    assert list(yaml.safe_load_all(said)) == [yaml.safe_load(CRD)]


def test_values_for_the_folder_of_plain_yaml_are_refused(tmp_path):
    spec = init(tmp_path, blocks="traefik", engine="argocd") / "gitopsmith.yaml"
    edit(spec, "    protect: true", "    values: {a: 1}\n    protect: true")
    assert "takes no values" in run("generate", "-f", spec, code=1).stderr


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One run of Argo CD for all the repos, whose API server then takes the READMEs' commands."""
    top = tmp_path_factory.mktemp("lab")
    new = init(top / "new", engine="argocd")
    blocks = init(top / "blocks", engine="argocd", blocks=BLOCKS, clusters="staging")
    grown = grow(init(top / "grown", engine="argocd"))
    ejected = grow(init(top / "ejected", engine="argocd"))
    run("eject", "-f", ejected)
    shutil.rmtree(ejected / "charts")

    crds = services(blocks)["gateway-api"]["chart"]
    mirrors = ["--mirror", f"{crds['git']}={gateway_api(top / 'crds', crds)}", "--ref", crds["ref"]]
    for name in BLOCKS.split(","):
        chart = services(blocks)[name]["chart"]
        mirrors += ["--mirror", f"{chart['repo']}={top / name}"]
        package_echo(top / name, chart["name"], chart["version"])

    script = [f"kubectl create namespace fleet-{each}" for each in ("default", "local")]
    script += [f"export {key}={json.dumps(text)}" for key, text in LOGIN.items()]
    script += [f"export GIT_KEY_FILE={top}/key KNOWN_HOSTS_FILE={top}/hosts"]
    for engine in ("fleet", "argocd"):
        for way, url in (("https", "https://git.invalid/a.git"), ("ssh", "git@git.invalid:a.git")):
            answers = {"repo": url, "private_charts": PRIVATE_CHARTS, "clusters": "dev, local"}
            readme = init(top / f"{engine}-{way}", engine=engine, **answers) / "README.md"
            script += [each for each in code_blocks(readme.read_text(), "sh") if " secret " in each]
    script += [f"kubectl get secrets -A -o json > {top}/secrets.json"]
    write(top, {"key": "key", "hosts": "hosts", "secrets.sh": "\n".join(script)})

    repos = {f"https://git.example.com/acme/{r.name}.git": r for r in (new, blocks, grown, ejected)}
    return top, on_argocd(repos, CLUSTERS, *mirrors, "--exec", f"bash -e {top}/secrets.sh")


def secrets(top):
    """{(namespace, name): its data, with its type and labels}"""
    found = {}
    for each in json.loads((top / "secrets.json").read_text())["items"]:
        metadata, data = each["metadata"], each.get("data", {})
        plain = {key: base64.b64decode(text).decode() for key, text in data.items()}
        more = {"kind": each["type"], **metadata.get("labels", {})}
        found[metadata["namespace"], metadata["name"]] = plain | more
    return found


def test_argocd_deploys_a_new_repo(lab):
    assert_hello_runs(lab[1]["new"], "new")


def test_argocd_deploys_every_block(lab):
    top, projects = lab
    deployed, wanted = projects["blocks"]["staging"], shown(top / "blocks")["staging"]
    assert deployed.pop(("traefik", "blocks-gateway-api-staging")).objects[0]["data"]
    kinds = {each["kind"] for each in deployed.pop(("blocks", "hello")).objects}
    assert "HTTPRoute" in kinds
    del wanted["gateway-api"], wanted["hello"]
    assert_deploys({"staging": deployed}, {"staging": wanted})


@pytest.mark.parametrize("project", ["grown", "ejected"])
def test_argocd_deploys_the_repo_after_growing_and_after_ejecting(lab, project):
    deployed = lab[1][project]
    assert names(deployed) == GROWN
    assert_hello_runs(deployed, project)
    api = deployed["edge"][project, "api"]
    assert api.name == f"{project}-api-edge"
    assert {"MODE": "fast"} in [each.get("data") for each in api.objects]


@pytest.mark.parametrize(
    ("way", "login"),
    [
        ("https", {"username": "git", "password": "a b$'", "kind": "kubernetes.io/basic-auth"}),
        (
            "ssh",
            {"ssh-privatekey": "key", "known_hosts": "hosts", "kind": "kubernetes.io/ssh-auth"},
        ),
    ],
)
def test_the_readme_creates_the_secrets_that_each_gitrepo_names(lab, way, login):
    found, paths = secrets(lab[0]), list(lab[0].glob(f"fleet-{way}/deploy/bootstrap/*"))
    assert len(paths) == 2
    for git_repo in (yaml.safe_load(path.read_text()) for path in paths):
        namespace, spec = git_repo["metadata"]["namespace"], git_repo["spec"]
        assert found[namespace, spec["clientSecretName"]] == login
        charts = found[namespace, spec["helmSecretName"]]
        assert charts == {"username": "helm", "password": "c", "kind": "Opaque"}


def test_the_readme_creates_repository_secrets_for_argocd(lab):
    found = secrets(lab[0])
    helm = {"type": "helm", "username": "helm", "password": "c"}
    for name, fields in {
        "https-git": {"type": "git", "url": "https://git.invalid/a.git", "password": "a b$'"},
        "ssh-git": {"type": "git", "url": "git@git.invalid:a.git", "sshPrivateKey": "key"},
        "ssh-charts": helm | {"url": "https://charts.example.com/private"},
        "ssh-charts-2": helm | {"url": "registry.example.com/charts", "enableOCI": "true"},
    }.items():
        wanted = fields | {"argocd.argoproj.io/secret-type": "repository"}
        assert wanted.items() <= found["argocd", f"argocd-{name}"].items()
