import pytest

from support.editing import Repo

SPEC = """
x-common: &common {level: info}
services:
  api:
    values:
      <<: *common
      replicas: 1
      hosts:
        - a  # first
        - b
    overrides:
      staging: {valuesFiles: staging.yaml}
      production:
        values:
          replicas: 3  # for the load
          limits:
            cpu: 2
"""
FILES = {"staging.yaml": "debug:\n  port: 1\nreplicas: 2\n"}


def test_a_key_goes_with_the_maps_that_it_leaves_empty(tmp_path):
    repo = Repo(tmp_path, SPEC, FILES)
    said = repo.edit("unset", "api", "values.limits.cpu", "--on", "production").stdout
    assert said == "api on prod-eu and prod-us: values.limits.cpu: 2 -> (not set)\n"
    assert repo.diff == {"gitopsmith.yaml": ["-           limits:", "-             cpu: 2"]}
    assert "3 -> 1" in repo.edit("unset", "api", "values.replicas", "--on", "production").stdout
    assert repo.spec.read_text().endswith("      staging: {valuesFiles: staging.yaml}\n")


def test_a_key_goes_from_the_layers_own_values_file(tmp_path):
    repo = Repo(tmp_path, SPEC, FILES)
    repo.edit("unset", "api", "values.debug.port", "--on", "staging")
    assert repo.diff == {"staging.yaml": ["- debug:", "-   port: 1"]}


def test_an_item_goes_from_its_list(tmp_path):
    repo = Repo(tmp_path, SPEC, FILES)
    repo.edit("unset", "api", "values.hosts[-1]")
    assert repo.diff == {"gitopsmith.yaml": ["-         - b"]}
    repo.edit("unset", "api", "values.hosts[0]")
    assert repo.gets("api")["staging"]["hosts"] == []


def test_a_replace_tag_stays_when_its_map_is_emptied(tmp_path):
    text = "services: {api: {values: {a: {b: 1}}, overrides: {eu: {values: {a: !replace {c: 2}}}}}}"
    repo = Repo(tmp_path, text)
    repo.edit("unset", "api", "values.a.c", "--on", "eu")
    assert repo.gets("api")["prod-eu"] == {"a": {}}


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("values.limits.cpu", "unset it with --on production"),
        ("values.replicas --on prod-eu", "without --on or with --on production"),
        ("values.level", "comes through a merge key"),
        ("hosts", "write values.hosts"),
    ],
)
def test_a_key_that_the_layer_does_not_hold_is_refused(tmp_path, args, said):
    assert said in Repo(tmp_path, SPEC, FILES).refuses("unset", "api", *args.split())


TENANTS = """
shared:
  tenants:
    a: {size: 1}
services:
  site:
    forEach: << shared.tenants >>
    values: {size: << each.value.size | default(0) >>}
  api:
"""


def test_an_instance_and_the_map_of_for_each_outlast_their_last_key(tmp_path):
    repo = Repo(tmp_path, TENANTS)
    assert "values.size: 1 -> 0" in repo.edit("unset", "shared.tenants.a.size").stdout
    repo.edit("unset", "shared.tenants.a", "--allow-removal")
    assert "tenants: {}" in repo.spec.read_text()
    said = repo.edit("set", "shared.tenants.b.size=3").stdout
    assert "site-b on staging, prod-eu and prod-us: values.size: (not set) -> 3" in said
