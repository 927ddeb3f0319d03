"""A rename changes no generated file, so no engine can tell."""

import json

import pytest

from support import copy_case, edit, run, tree
from support.editing import STAGES, Repo

SPEC = """
include: [more.yaml]
shared: {needs: [api]}
templates:
  small: {overrides: {prod-eu: {values: {size: 1}}}}
services:
  api:  # the shop itself
    extends: small
    manifests: a.yaml
    secrets: {store: vault, keys: {a: b}}
    values: {port: 80}
    overrides:
      "prod-eu": {values: {port: 81}}
  api-docs: {only: [prod-eu, staging], dependsOn: << shared.needs >>}
  shop:
    forEach: [a, b]
    dependsOn: [{name: api}]
"""
FILES = {
    "more.yaml": """
        clusters: {edge: {selector: {}}}
        services:
          web:
            dependsOn: [api, shop-a]
            values:
              url: http://<< services.api.release >>:<< services["api"].values.port >>
              shop: << services.shop-b.release >>
              docs: << services.api-docs.release | default("api") >>
              text: \\<< services.api.name >>
    """,
    "a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: << services.api.release >>}}",
}
RENAMES = ["service api backend", "service shop store", "cluster prod-eu paris", "cluster edge far"]


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_every_mention_follows_and_the_generated_files_stay(tmp_path, engine):
    repo = Repo(tmp_path, STAGES + SPEC, FILES)
    edit(repo.spec, "name: shop,", f"name: shop, engine: {engine},")
    run("generate", "-f", repo.spec, "--allow-removal")
    repo.commit()
    before = tree(tmp_path / "deploy")
    for each in RENAMES:
        repo.edit("rename", *each.split())
        assert tree(tmp_path / "deploy") == before
    text = repo.spec.read_text()
    for line in "  backend:  # the shop itself", "release: api", "target: prod-eu", '"paris": {':
        assert line in text
    assert repo.gets("web")["paris"]["url"] == "http://api:81"
    changes = json.loads(run("diff", "-f", repo.spec, "--format", "json").stdout)
    assert {each["change"] for each in changes} == {"changed"}
    assert not any("uninstalls" in each for each in changes)
    assert "both installed as api" in repo.refuses("add", "service", "api", "chart.name=a")
    repo.edit("rename", "service", "backend", "api")
    assert "installedAs: api" not in repo.spec.read_text()
    assert tree(tmp_path / "deploy") == before


@pytest.mark.parametrize("case", ["iot", "literals"])
def test_in_the_cases_each_rename_changes_nothing_or_is_refused(tmp_path, case):
    repo = Repo(copy_case(case, tmp_path))
    before, done = tree(repo.root / "deploy"), 0
    shown = json.loads(run("show", "-f", repo.spec, "--format", "json").stdout)
    names = {"cluster": list(shown), "service": {x for here in shown.values() for x in here}}
    for kind in names:
        for name in sorted(names[kind]):
            done += not run("rename", kind, name, f"{name}-2", "-f", repo.spec, code=None).exit_code
            assert tree(repo.root / "deploy") == before
    assert done


@pytest.mark.parametrize("rename", ["service api backend", "cluster prod-eu paris"])
def test_a_namespace_that_is_made_from_the_name_is_pinned(tmp_path, rename):
    repo = Repo(
        tmp_path, "services:\n  api:\n    namespace: << service.name >>-<< cluster.name >>\n"
    )
    before = tree(tmp_path / "deploy")
    repo.edit("rename", *rename.split())
    assert tree(tmp_path / "deploy") == before


def test_a_value_that_is_made_from_the_name_is_listed(tmp_path):
    repo = Repo(tmp_path, "services: {api: {values: {host: << cluster.name >>.example.com}}}")
    said = repo.refuses("rename", "cluster", "staging", "test")
    assert 'values.host: "staging.example.com" -> "test.example.com"' in said


@pytest.mark.parametrize(
    ("rename", "said"),
    [
        ("service api web", "defined already"),
        ("cluster staging eu", "defined already"),
        ("service api A", "cannot be a name"),
    ],
)
def test_a_name_that_is_taken_or_bad_is_refused(tmp_path, rename, said):
    assert said in Repo(tmp_path, "services: {api: , web: }").refuses("rename", *rename.split())


def test_problems_and_later_edits_go_by_the_new_name(tmp_path):
    repo = Repo(tmp_path, "services: {api: }")
    repo.edit("rename", "service", "api", "app")
    assert "in service app" in repo.refuses("set", "app", "sync.prune=false")
    repo.commit()
    repo.edit("set", "app", "namespace=other", "--allow-removal")
    assert "CHANGED WITH A REMOVAL: app" in run("diff", "-f", repo.spec).stdout


@pytest.mark.parametrize(
    "services",
    [
        "{api: &api {values: {a: 1}}, web: {<<: *api}, job: *api}",
        "\n  api: &api\n    values: {a: 1}\n  web: &web\n    <<: *api\n  job:\n    <<: *web\n",
        "{api: &a {namespace: << service.name >>-<< cluster.name >>}, web: {<<: *a}, job: *a}",
        "{api: &a {namespace: << service.name >>}, web: {<<: *a, release: w}, job: *a}",
    ],
)
def test_those_that_merge_a_renamed_service_keep_their_own_names(tmp_path, services):
    repo = Repo(tmp_path, f"services: {services}")
    before = tree(tmp_path / "deploy")
    for rename in "api backend", "web front", "front web", "backend api":
        repo.edit("rename", "service", *rename.split())
        assert tree(tmp_path / "deploy") == before


def test_those_that_merge_a_renamed_cluster_keep_their_own_targets(tmp_path):
    clusters = {"more.yaml": "clusters:\n  a: &a {groups: [eu]}\n  b: *a\n  c: {<<: *a}\n"}
    repo = Repo(tmp_path, "include: [more.yaml]\nservices: {api: }", clusters)
    before = tree(tmp_path / "deploy")
    repo.edit("rename", "cluster", "a", "z")
    assert tree(tmp_path / "deploy") == before


@pytest.mark.parametrize("content", ["replicas: 5\n", "# nothing yet\n"])
@pytest.mark.parametrize("more", ["", "enabled: false"])
@pytest.mark.parametrize(("kind", "old"), [("cluster", "staging"), ("service", "api")])
def test_a_file_that_is_found_by_the_name_is_never_dropped(tmp_path, kind, old, more, content):
    text = f"""
    services:
      api:
        valuesFiles: [{{path: "v/<< {kind}.name >>.yaml", optional: true}}]
        values: {{replicas: 2}}
        {more}
    """
    repo = Repo(tmp_path, text, {f"v/{old}.yaml": content, "v/taken.yaml": "replicas: 7"})
    before = tree(tmp_path / "deploy")
    assert "first make a copy as v/new.yaml" in repo.refuses("rename", kind, old, "new")
    assert f"v/{old}.yaml would no longer be read" in repo.refuses("rename", kind, old, "taken")
    (tmp_path / "v/new.yaml").write_text(content)
    assert f"nothing reads v/{old}.yaml" in repo.edit("rename", kind, old, "new").stderr
    assert tree(tmp_path / "deploy") == before


def with_rule(root, assertion):
    text = "services: {api: , web: }\nrules:\n  mine:\n    assert: >-  # why\n"
    return Repo(root, text + f"      {assertion}\n      || false\n")


@pytest.mark.parametrize(
    ("rename", "old", "new"),
    [
        ("service api app", 'service.name != "api"', 'service.name != "app"'),
        ("service api app", "'api' == service.name", "'app' == service.name"),
        ("cluster prod-eu x", 'cluster.name in ["a", "prod-eu"]', 'cluster.name in ["a", "x"]'),
        ("service api app", 'service.labels.tier == "api"', None),
        ("service api app", 'values.a == "service.name" && cluster.name != "api"', None),
        ("cluster prod-eu prod-fr", 'cluster.name.startsWith("prod-")', None),
    ],
)
def test_a_rule_goes_on_checking_what_it_checked(tmp_path, rename, old, new):
    repo = with_rule(tmp_path, old)
    repo.edit("rename", *rename.split())
    assert repo.spec.read_text().endswith(f">-  # why\n      {new or old}\n      || false\n")


@pytest.mark.parametrize(
    "assertion",
    [
        '!cluster.name.startsWith("prod-")',
        'cluster.name.matches("-eu$")',
        'cluster["name"] != "prod-eu"',
        'cluster.name != "prod-" + "eu"',
        'cluster.name != "paris"',
        "values.site != cluster.name",
    ],
)
def test_a_rule_that_might_stop_checking_stops_the_rename(tmp_path, assertion):
    repo, rename = with_rule(tmp_path, assertion), ("rename", "cluster", "prod-eu", "paris")
    assert "the rule mine reads cluster.name" in repo.refuses(*rename)
    repo.edit(*rename, "--keep-rules")
    assert assertion in repo.spec.read_text()
