"""`templates`, `GROUP+GROUP`, and what included files can hold."""

import pytest

from support.specs import errors, resolved

CLUSTERS = """
groups: {production: , eu: , big: }
clusters:
  dev:
  us: {groups: [production]}
  de: {groups: [eu, production, big]}
"""


def values(body, files=None, service="app"):
    found = resolved(CLUSTERS + body, files)
    return {name: each[service]["values"] for name, each in found.items() if service in each}


def test_a_templates_override_outranks_the_services_own_values():
    found = values("""
templates:
  web:
    values: {replicas: 1, host: << service.name >>}
    overrides: {production: {values: {replicas: 3, zone: a}}}
services:
  app: {extends: web, values: {replicas: 2}, overrides: {production: {values: {zone: b}}}}
""")
    assert found["dev"] == {"replicas": 2, "host": "app"}
    assert found["us"] == {"replicas": 3, "host": "app", "zone": "b"}


def test_a_services_values_file_outranks_its_templates_values():
    body = "templates: {t: {values: {a: 1}}}\nservices: {app: {extends: t, valuesFiles: v.yaml}}"
    assert values(body, {"v.yaml": "a: 2"})["dev"] == {"a": 2}


def test_a_template_that_is_reached_twice_counts_once_at_its_lowest_place():
    found = values("""
templates:
  base: {values: {a: base, list: !append [base]}}
  left: {extends: base, values: {a: left}}
  right: {extends: base}
services: {app: {extends: [left, right, base]}}
""")
    assert found["dev"] == {"a": "left", "list": ["base"]}


@pytest.mark.parametrize(
    ("own", "clusters"),
    [
        ("", ["us"]),
        ("only: [dev, de]", ["dev"]),
        ("except: []", ["us", "de"]),
        ("only: null", ["dev", "us"]),
    ],
)
def test_only_and_except_each_replace_the_templates(own, clusters):
    body = "templates: {t: {only: [production], except: [eu]}}\n"
    body += f"services: {{app: {{extends: t, {own}}}}}"
    assert list(values(body)) == clusters


def test_groups_joined_by_a_plus_rank_between_groups_and_the_cluster():
    found = values("""
services:
  app:
    overrides:
      de: {values: {order: !append [cluster]}}
      big+eu+production: {values: {order: !append [three]}}
      production+eu: {values: {order: !append [first]}}
      big+eu: {values: {order: !append [second]}}
      big: {values: {order: !append [group]}}
""")
    assert found == {
        "dev": {},
        "us": {},
        "de": {"order": ["group", "first", "second", "three", "cluster"]},
    }


def test_groups_joined_by_a_plus_choose_clusters():
    assert list(values("services: {app: {only: [eu+production]}}")) == ["de"]
    assert list(values("services: {app: {except: [eu + production]}}")) == ["dev", "us"]


def test_a_teams_folder_can_move_with_its_templates_shared_values_and_files():
    team = """
        shared: {db: {name: orders}}
        templates: {t: {valuesFiles: << file.dir >>/v.yaml}}
    """
    body = "include: ['**/team.yaml']\nshared: {db: {port: 1}}\nservices: {app: {extends: t}}"
    for folder in ("a", "b/c[1]"):
        files = {
            f"{folder}/team.yaml": team,
            f"{folder}/v.yaml": "{db: << shared.db >>, at: << file.dir >>}",
        }
        assert values(body, files)["dev"] == {"db": {"port": 1, "name": "orders"}, "at": folder}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (
            "templates: {web: }\nservices: {app: {extends: wep}}",
            "8:27: error: wep is not a template",
        ),
        (
            "templates: {a: {extends: b}, b: {extends: a}}",
            "7:43: error: templates form a cycle: a -> b -> a",
        ),
        ("templates: {a: {valuez: {}}}", "7:17: error: unknown key valuez"),
        ("templates: {a: {only: [nowhere]}}", "nowhere is not a group or a cluster"),
        ("services: {app: {extends: << shared.t >>}}", "extends cannot be a reference"),
        ("services: {app: {overrides: {eu+dev: {}}}}", "dev is not a group\n"),
        ("services: {app: {overrides: {eu+big: {}, big+eu: {}}}}", "big+eu is the same as eu+big"),
        ("services: {app: {values: {a: << file.name >>}}}", "file.name is not defined"),
        (
            "include: [t.yaml]\nshared: {a: {b: 1}}",
            "t.yaml:1:17: error: this shared value is defined twice",
        ),
    ],
)
def test_a_mistake_is_located(body, said):
    assert said in errors(CLUSTERS + "\n" + body, {"t.yaml": "shared: {a: {b: 1}}"})


def test_a_chain_of_templates_has_a_limit():
    chain = "".join(f"  t{n}: {{extends: t{n + 1}}}\n" for n in range(2000))
    assert "past the limit of 40 steps" in errors(f"templates:\n{chain}  t2000:")
