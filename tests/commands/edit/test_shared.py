import pytest

from support import edit
from support.editing import Repo

SPEC = """
shared:
  mqtt: {port: 1883, host: a}  # the broker
  hosts: [a, b]
services:
  api: {values: {url: "tcp://<< shared.mqtt.host >>:<< shared.mqtt.port >>"}}
  web: {only: [staging], values: {mqtt: << shared.mqtt >>, hosts: << shared.hosts >>}}
"""


def test_a_shared_value_changes_in_its_line_and_every_consumer_is_printed(tmp_path):
    repo = Repo(tmp_path, SPEC)
    assert repo.edit("set", "shared.mqtt.port=8883").stdout.splitlines() == [
        'api on staging, prod-eu and prod-us: values.url: "tcp://a:1883" -> "tcp://a:8883"',
        "web on staging: values.mqtt.port: 1883 -> 8883",
    ]
    assert repo.diff["gitopsmith.yaml"][1] == "+   mqtt: {port: 8883, host: a}  # the broker"


@pytest.mark.parametrize("on", ["production", "prod-us"])
def test_unset_undoes_set(tmp_path, on):
    repo = Repo(tmp_path, SPEC)
    before = repo.gets("api")
    repo.edit("set", "shared.mqtt.port=1", "shared.mqtt.host=007", "--on", on)
    assert repo.gets("api")["prod-us"] == {"url": "tcp://007:1"}
    assert (
        f"{on} overrides shared.mqtt.port"
        in repo.edit("set", "shared.mqtt.port=2", "--dry-run").stderr
    )
    repo.edit("unset", "shared.mqtt.port", "shared.mqtt.host", "--on", on)
    assert repo.gets("api") == before
    assert repo.spec.read_text().count("shared:") == 1


def test_it_goes_to_the_file_that_has_its_neighbours(tmp_path):
    files = {"db.yaml": "shared:\n  db: {port: 1}\n"}
    repo = Repo(tmp_path, SPEC + "include: [db.yaml]\n", files)
    repo.edit("set", "shared.db.user=a", "--allow-unused")
    assert list(repo.diff) == ["db.yaml"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("set shared.mqtt.port=2 --on eu", "prod-eu overrides shared.mqtt.port"),
        ("set shared.hosts[0]=c --on eu", "lists do not merge"),
        ("set shared.mqtt=1 --on eu", "shared.mqtt is a map"),
        ("set shared.a=1 --on eu+production", "has no shared values"),
        ("set values.a=1", "give the service's name first"),
        ("unset shared.mqtt.host", "shared.mqtt.host is not defined"),
        ("unset shared.mqtt.port --on eu", "without --on or with --on prod-eu"),
    ],
)
def test_what_would_not_arrive_is_refused(tmp_path, command, said):
    repo = Repo(tmp_path, SPEC)
    repo.edit("set", "shared.mqtt.port=1", "--on", "prod-eu")
    assert said in repo.refuses(*command.split())


@pytest.mark.parametrize(
    "higher", ["{mqtt: << shared.other >>}", "{mqtt: !include m.yaml}", "!include s.yaml"]
)
def test_a_key_that_a_higher_layer_gets_from_elsewhere_hides_the_value(tmp_path, higher):
    repo = Repo(tmp_path, SPEC, {"m.yaml": "port: 2\n", "s.yaml": "mqtt: {port: 2}\n"})
    edit(repo.spec, "shared:\n", "shared:\n  other: {port: 2}  # gitopsmith: allow-unused\n")
    edit(repo.spec, "[production]}", f"[production], shared: {higher}}}")
    said = repo.refuses("set", "shared.mqtt.port=3", "--on", "production")
    assert "prod-us overrides shared.mqtt.port" in said
    repo.edit("set", "shared.mqtt.host=b", "--on", "production")
    assert repo.gets("api")["prod-us"] == {"url": "tcp://b:2"}


def test_an_alias_does_not_carry_a_value_to_other_clusters(tmp_path):
    repo = Repo(tmp_path, SPEC)
    edit(repo.spec, "  production:\n", "  production: {shared: &s {mqtt: {port: 2}}}\n")
    edit(repo.spec, "  staging:\n", "  staging: {shared: *s}\n")
    assert "also change staging" in repo.refuses("set", "shared.mqtt.port=3", "--on", "production")


@pytest.mark.parametrize("key", ["values.new", "values.url"])
def test_a_reference_is_a_reference_unless_it_is_literal(tmp_path, key):
    repo, name = Repo(tmp_path, SPEC), key.removeprefix("values.")
    repo.edit("set", "api", f"{key}=<< shared.mqtt.port >>", "--literal")
    assert repo.gets("api")["staging"][name] == "<< shared.mqtt.port >>"
    for text, wanted in [
        ("=<< shared.mqtt.port >>", 1883),
        ('=<< shared.no | default("a: b, c") >>', "a: b, c"),
        ("=<< cluster.name >>: << shared.mqtt.port >>", "staging: 1883"),
        (":=[<< shared.mqtt.port >>, a]", [1883, "a"]),
        ("=<< shared.mqtt.port >>", 1883),
        (':="<< shared.mqtt.port >>"', "1883"),
        ("=\\<< shared.mqtt.port >>", "<< shared.mqtt.port >>"),
    ]:
        repo.edit("set", "api", key + text)
        assert repo.gets("api")["staging"][name] == wanted


def test_a_map_is_hidden_by_a_higher_layer_that_includes_one_of_its_keys(tmp_path):
    repo = Repo(tmp_path, SPEC, {"pin.yaml": "host: pinned"})
    edit(repo.spec, "  eu:", "  eu: {shared: {mqtt: !include pin.yaml}}")
    assert "eu overrides shared.mqtt" in repo.edit("set", "shared.mqtt:={host: b, port: 1}").stderr


def test_a_higher_reference_that_only_some_services_can_follow_hides_no_other_key(tmp_path):
    instances = "  job: {forEach: {a: {extra: {tls: true}}}, values: {mqtt: << shared.jobs >>}}\n"
    repo = Repo(tmp_path, SPEC.replace("  hosts:", "  jobs: {port: 1}\n  hosts:") + instances)
    edit(repo.spec, "  eu:", "  eu: {shared: {jobs: << each.value.extra >>}}")
    repo.edit("set", "shared.jobs.port=2")
    assert repo.gets("job-a")["prod-eu"] == {"mqtt": {"port": 2, "tls": True}}
