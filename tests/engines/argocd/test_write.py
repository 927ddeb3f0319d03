"""The generated repo, judged by what real Argo CD makes of it."""

import shutil
from functools import reduce

import pytest
import yaml

from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory
from gitopsmith.system.source import WorkTree
from support import CASE_NAMES, ROOT, copy_case, edit, run, tree, write
from support.cases import SHOPS, TARGETS, wanted, wanted_in_shops
from support.deployed import ECHO, assert_deploys, echo_mirrors, on_argocd, on_fleet
from support.random_specs import CLUSTERS, random_spec
from support.tools import ARGOCD_VERSIONS

FINALIZER = "resources-finalizer.argocd.argoproj.io"
WAVE = "argocd.argoproj.io/sync-wave"
SETS = [f"applicationsets {version}" for version in ARGOCD_VERSIONS]
PLAIN = [f"applications {version}" for version in ARGOCD_VERSIONS]


def generated(name, layout, tmp_path):
    repo = copy_case(name, tmp_path)
    edit(repo / "gitopsmith.yaml", "project:\n", f"project:\n  argocd: {{layout: {layout}}}\n")
    if name == "iot":  # so that the values show in the objects
        shutil.rmtree(repo / "charts/app")
        shutil.copytree(ECHO, repo / "charts/app")
    run("generate", "-f", repo, "--engine", "argocd")
    return repo


def project_of(repo):
    return yaml.safe_load((repo / "gitopsmith.yaml").read_text())["project"]


def read_values(release, repo):
    """For an OCI chart, which the lab does not render: the files that it would be given."""

    def merge(low, high):
        both = isinstance(low, dict) and isinstance(high, dict)
        return low | {key: merge(low.get(key), high[key]) for key in high} if both else high

    files = release.raw["spec"]["sources"][0]["helm"]["valueFiles"]
    texts = ((repo / name.removeprefix("$values/")).read_text() for name in files)
    release.values = reduce(merge, map(yaml.safe_load, texts))


@pytest.fixture(scope="module", params=SETS + PLAIN)
def lab(request, tmp_path_factory):
    """All cases in one run of Argo CD."""
    (layout, version), tmp_path = request.param.split(), tmp_path_factory.mktemp("lab")
    names = [*CASE_NAMES, "sources", *["selectors"] * (layout == "applicationsets")]
    repos = {name: generated(name, layout, tmp_path) for name in names}
    expected = {name: wanted(name, repos[name]) for name in CASE_NAMES}
    for seed in range(3) if layout == "applicationsets" else ():
        repos[seed] = tmp_path / str(seed)
        expected[seed] = random_spec(seed, repos[seed], services=2, engine="argocd")
        run("generate", "-f", repos[seed])
    clusters = {TARGETS.get(entry, entry) for case in expected.values() for entry in case}
    clusters |= {
        f"{name}:{','.join(map('='.join, labels.items()))}" for name, (labels, _) in SHOPS.items()
    }
    upstream = f"https://git.example.com/acme/upstream.git={repos['sources']}/upstream"
    args = [*echo_mirrors(expected["iot"], tmp_path), "--mirror", upstream, "--ref", "v1.0.0"]
    urls = {project_of(repo)["repo"]: repo for repo in repos.values()}
    projects = on_argocd(urls, sorted(clusters), *args, version=version)
    deployed = {name: projects[project_of(repo)["name"]] for name, repo in repos.items()}
    return layout, repos, expected, deployed


@pytest.mark.parametrize("name", CASE_NAMES)
def test_each_case_renders_exactly_what_is_expected(name, lab):
    _, repos, expected, deployed = lab
    for releases in deployed[name].values() if name == "iot" else ():
        read_values(releases["sensors", "redis"], repos[name])
    assert_deploys(deployed[name], expected[name], TARGETS)


def automation(spec):
    """Older versions leave out what is false."""
    automated = spec["syncPolicy"].get("automated")
    return None if automated is None else {"prune": False, "selfHeal": False} | automated


def test_each_application_has_its_own_sync_policy(lab):
    *_, deployed = lab
    apps = {each.name: each.raw["spec"] for each in deployed["two-envs"]["main"].values()}
    for name, spec in apps.items():
        staging = name.endswith("-staging")
        automated = {"prune": staging or "-docs-" in name, "selfHeal": staging}
        manual = name == "reviews-scheduler-production"
        assert automation(spec) == (None if manual else automated)
        assert spec["syncPolicy"]["retry"]["backoff"]["duration"] == "5s"
        assert spec["sources"][0]["helm"].get("skipCrds", False) == ("-scheduler-" in name)
    for name in ("iot", "literals", "hub-spoke"):
        for cluster, releases in deployed[name].items():
            for (_, release), each in releases.items():
                automated = {"prune": True, "selfHeal": cluster.startswith("prod-")}
                assert automation(each.raw["spec"]) == automated
                finalizers = [] if release.startswith("influxdb2") else [FINALIZER]
                assert each.raw["metadata"].get("finalizers", []) == finalizers


def test_git_oci_and_kustomize_sources_and_their_settings(lab):
    _, repos, _, deployed = lab
    dev, prod = deployed["sources"]["dev"], deployed["sources"]["prod"]
    assert prod["sources", "from-git"].values == {"greeting": "{{ hello }} prod"}
    read_values(oci := prod["sources", "from-oci"], repos["sources"])
    source = oci.raw["spec"]["sources"][0]
    assert (source["repoURL"], source["chart"]) == ("registry.example.com/charts", "cache")
    assert oci.values == {"size": "007", "replicas": 3}
    for cluster, name in (("dev", "settings"), ("prod", "prod-settings")):
        (found,) = deployed["sources"][cluster]["sources", f"sources-plain-{cluster}"].objects
        assert (found["metadata"]["name"], found["data"]) == (
            name,
            {"template": "{{ .kept }} ${KEPT}"},
        )
    kinds = [{each["kind"] for each in on["mixed", "mixed"].objects} for on in (dev, prod)]
    assert kinds == [{"ConfigMap", "CustomResourceDefinition"}, {"ConfigMap"}]
    spec = prod["mixed", "mixed"].raw["spec"]
    ignored = {"group": "apps", "kind": "Deployment", "name": "mixed"}
    assert spec["ignoreDifferences"] == [ignored | {"jsonPointers": ["/spec/replicas"]}]
    options = ["CreateNamespace=true", "RespectIgnoreDifferences=true", "PruneLast=true"]
    assert spec["syncPolicy"]["syncOptions"] == options
    labels = spec["syncPolicy"]["managedNamespaceMetadata"]["labels"]
    assert labels == {"team": "platform", "version": "1.10"}
    finalizers = [on["mixed", "mixed"].raw["metadata"].get("finalizers") for on in (dev, prod)]
    assert finalizers == [[FINALIZER], None]


@pytest.mark.parametrize("lab", SETS, indirect=True)
def test_selectors_fan_out_and_live_values_stay_text(lab):
    _, repos, _, deployed = lab
    assert_deploys(deployed["selectors"], wanted_in_shops(repos["selectors"], {}))
    assert deployed["selectors"]["shop-2"]["shops", "till"].values["store"] == "007"


@pytest.mark.parametrize("lab", SETS, indirect=True)
@pytest.mark.parametrize("seed", range(3))
def test_random_specs_give_the_same_values_on_both_engines(seed, lab, tmp_path):
    _, repos, expected, deployed = lab
    assert_deploys(deployed[seed], expected[seed])
    run("generate", "-f", repos[seed], "--engine", "fleet", "-o", tmp_path)
    assert_deploys(on_fleet(tmp_path, CLUSTERS), expected[seed])


def test_waves_follow_depends_on(tmp_path):
    repo = generated("iot", "applications", tmp_path)
    waves = {
        app["metadata"]["name"]: int(app["metadata"]["annotations"][WAVE])
        for path in repo.glob("deploy/apps/*.yaml")
        for app in yaml.safe_load_all(path.read_text())
    }
    chain = [
        *("", "-external-secrets-dev", "-external-secrets-dev-manifests"),
        *("-emqx-dev-secrets", "-emqx-dev", "-emqx-dev-manifests"),
        *("-telegraf-dev-secrets", "-telegraf-dev"),
    ]
    assert [waves[f"sensors{name}"] for name in chain] == list(range(-1, 7))


def test_changing_an_override_changes_one_line(tmp_path):
    repo = generated("two-envs", "applicationsets", tmp_path)
    before = tree(repo / "deploy")
    edit(repo / "teams/core.yaml", "9.12.0", "9.13.0")
    run("generate", "-f", repo)
    after = tree(repo / "deploy")
    changed = {path for path in after if after[path] != before[path]} - {".gitopsmith.lock"}
    assert changed == {path := "values/api/cluster-staging.yaml"}
    assert after[path] == before[path].replace(b"9.12.0", b"9.13.0")


SMALL = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git", engine: argocd%s}
defaults: {chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}
clusters: {a: , b-a: }
services:
"""


def small(tmp_path, services, project=""):
    return write(tmp_path, {"gitopsmith.yaml": SMALL % project + services})


@pytest.mark.parametrize(
    ("services", "message"),
    [
        (f"  {'a' * 60}: {{release: a}}", "over the limit of 63"),
        ("  x:\n  x-b:", "p-x-b-a is taken by x on b-a"),
        ('  x: {chart: {git: "https://git.example.com/p", path: c, ref: v1}}', "two revisions"),
        ("  x: {argocd: {destination: {namespace: n}}}", "argocd.destination is generated"),
    ],
)
def test_what_argo_cd_would_refuse_later_is_refused_now(services, message, tmp_path):
    assert message in run("generate", "-f", small(tmp_path, services), code=1).stderr
    assert not (tmp_path / "deploy").exists()


def test_destinations_stay_open_unless_the_user_narrows_them(tmp_path):
    def project(extra):
        run("generate", "-f", small(tmp_path, "  x:", extra))
        return yaml.safe_load((tmp_path / "deploy/apps/_project.yaml").read_text())["spec"]

    assert project("")["destinations"] == [{"name": "*", "server": "*", "namespace": "*"}]
    rules = "{destinations: [{name: '*a', namespace: p}], sourceRepos: [more]}"
    narrow = project(f", argocd: {{appProject: {rules}}}")
    assert narrow["destinations"] == [{"name": "*a", "namespace": "p"}]
    assert narrow["sourceRepos"][1:] == ["more", "https://charts.example.com"]


def rows(repo):
    generators = yaml.safe_load((repo / "deploy/apps/x.yaml").read_text())["spec"]["generators"]
    return {row["cluster"]: row for each in generators for row in each["list"]["elements"]}


def test_a_null_project_is_the_generated_one_again(tmp_path):
    services = "  x: {argocd: {project: other}, overrides: {a: {argocd: {project: null}}}}"
    run("generate", "-f", small(tmp_path, services))
    assert [row["project"] for row in rows(tmp_path).values()] == ["p", "other"]


def test_one_cluster_may_read_a_git_folder_as_plain_yaml(tmp_path):
    services = """
  x:
    chart: {git: "https://git.example.com/other.git", ref: v1}
    overrides: {a: {argocd: {source: {helm: null}}}}
    """
    run("generate", "-f", small(tmp_path, services))
    apps = {app.name: app.sources for app in scan(WorkTree(tmp_path), Inventory(())).applications}
    assert [bool(source.node.get("helm")) for source in apps["p-x-a"]] == [False]
    assert [bool(source.node.get("helm")) for source in apps["p-x-b-a"]] == [True, False]


def test_an_oci_registry_may_end_in_a_slash(tmp_path):
    run("generate", "-f", small(tmp_path, '  x: {chart: {repo: "oci://r.example.com/charts/"}}'))
    assert "repoURL: r.example.com/charts\n" in (tmp_path / "deploy/apps/x.yaml").read_text()


def test_neither_engine_imports_the_other():
    for engine, other in (("fleet", "argocd"), ("argocd", "fleet")):
        paths = list((ROOT / "generator/gitopsmith/engines" / engine).rglob("*.py"))
        assert paths
        assert not [path for path in paths if f"engines.{other}" in path.read_text()]
