import pytest

from support import copy_case
from support.editing import Repo

SHARED = """
shared: {domain: example.com, account: "1", ports: [1]}
services:
  api:
    values: {shared: << shared.domain >>/<< shared.account | to_json >>}
    overrides: {eu: {values: {eu: true}}}
"""


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path, SHARED)


def test_a_cluster_gets_its_groups_and_shared_values(repo):
    shared = "--shared", "domain=\\<< a.b >>", "--shared", "account=42"
    result = repo.edit("add", "cluster", "new", "--group", "eu", "--target", "c-1", *shared)
    assert repo.diff["gitopsmith.yaml"] == [
        "+   new:",
        "+     groups: [eu]",
        "+     target: c-1",
        "+     shared:",
        "+       domain: '\\<< a.b >>'",
        '+       account: "42"',
    ]
    assert repo.gets("api")["new"] == {"shared": '<< a.b >>/"42"', "eu": True}
    assert result.stdout == "new gets api\n"


def test_a_shared_key_that_is_new_and_unused_is_refused(tmp_path):
    values = "{a: << shared.domain >>, b: << shared.zone | default(1) >>, c: << shared.map >>}"
    known = "shared: {domain: a, spare: a, map: {a: 1}}"
    repo = Repo(tmp_path, f"{known}\nservices: {{api: {{values: {values}}}}}")
    for key in "domian", "shared.domain":
        assert f"shared.{key}" in repo.refuses("add", "cluster", "new", f"--shared={key}=x")
    keys = "domain", "spare", "zone", "map.b"
    repo.edit("add", "cluster", "new", *(f"--shared={key}=x" for key in keys))
    repo.edit("add", "cluster", "next", "--shared=later=x", "--allow-unused")


def test_add_takes_references_and_literal_text(tmp_path):
    repo = Repo(tmp_path, "shared: {a: 2.0.0}\nservices: {api: {values: {a: << shared.a >>}}}")
    repo.edit("add", "cluster", "new", "--shared", "a=<< x.y >> {{ shared.a }}", "--literal")
    assert repo.gets("api")["new"] == {"a": "<< x.y >> {{ shared.a }}"}
    chart = "--chart", "https://charts.example.com/web", "--version", "<< shared.a >>"
    repo.edit("add", "service", "web", *chart, "--only", "staging")
    assert repo.gets("web", "chart")["staging"]["version"] == "2.0.0"


def test_a_name_that_yaml_would_retype_is_quoted(repo):
    repo.edit("add", "cluster", "no")
    assert repo.diff["gitopsmith.yaml"] == ['+   "no":']


def test_an_entry_joins_the_one_file_that_holds_its_kind(tmp_path):
    repo = Repo(tmp_path, "include: [services.yaml]", {"services.yaml": "services:\n  api:\n"})
    repo.edit("add", "service", "web", "--chart", "oci://r.example.com/c/web", "--version", "1")
    assert list(repo.diff) == ["services.yaml"]


@pytest.mark.parametrize(
    ("reference", "chart"),
    [
        ("https://h.example.com/a/b", {"repo": "https://h.example.com/a", "name": "b"}),
        ("oci://h.example.com:5000/b", {"repo": "oci://h.example.com:5000", "name": "b"}),
        ("https://h.example.com/r.git//c/d", {"git": "https://h.example.com/r.git", "path": "c/d"}),
        ("git@h.example.com:r.git", {"git": "git@h.example.com:r.git", "path": "."}),
    ],
)
def test_a_service_comes_from_a_chart_reference(repo, reference, chart):
    args = "--chart", reference, "--version", "1.10", "--only", "eu", "values.a=1", "namespace=w"
    repo.edit("add", "service", "web", *args)
    pin = {"ref" if "git" in chart else "version": "1.10"}
    assert repo.gets("web", "chart") == {"prod-eu": chart | pin}
    assert repo.gets("web") == {"prod-eu": {"a": 1}}


def test_a_service_without_a_chart_gets_the_starter(tmp_path):
    repo = Repo(copy_case("two-envs", tmp_path))
    repo.edit("add", "service", "shop", "values.image.repository=acme/shop", "values.image.tag=2")
    assert "+ name: app" in repo.diff["charts/app/Chart.yaml"]
    assert repo.gets("shop", "chart")["staging"] == {"path": "charts/app"}
    assert repo.gets("shop")["staging"]["image"] == {"repository": "acme/shop", "tag": "2"}
    repo.edit("add", "service", "echo", "--chart", "./charts/echo/")
    assert list(repo.diff) == ["gitopsmith.yaml"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["cluster", "eu"], "eu is defined already"),
        (["cluster", "Big"], "lowercase"),
        (["cluster", "new", "--group", "prodution"], "did you mean production?"),
        (["cluster", "new", "--target", "staging"], "staging"),
        (["cluster", "new", "--shared", "ports[0]=2"], "inside a list"),
        (["service", "api"], "api is defined already"),
        (["service", "../x"], "lowercase"),
        (["service", "web", "--only", "nowhere"], "not a group or a cluster"),
        (["service", "web", "release=api"], "release"),
        (["service", "web", "--chart", "https://h.example.com/a"], "needs --version"),
        (["service", "web", "--chart", "https://h.example.com", "--version", "1"], "not name a"),
        (["service", "web", "--chart", "jetstack/cert-manager", "--version", "1"], "whole address"),
        (["service", "web", "--chart", "charts/none"], "does not exist"),
        (["service", "web", "--chart", "app", "chart.path=b"], "given twice"),
        (["service", "web", "values.route.hostnames=a.example.com"], "is a list"),
        (["service", "web", "values.image.repository=acme/web"], "a repository and a tag"),
    ],
)
def test_a_bad_addition_writes_nothing(repo, args, said):
    assert said in repo.refuses("add", *args)
    assert not (repo.root / "charts").exists()
