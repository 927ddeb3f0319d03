"""Edits of values that follow a chart's version, and of keys that are taken out."""

from support.editing import Repo

PROMOTE = "promote", "--from", "staging", "--to", "production"
API = """
services:
  api:
    values: {logs: {level: INFO}, port: 80, image: {tag: v1}}
    byChartVersion:
      ">=2":
        values: {logs: !unset, log: {level: INFO}, port: 8080}
    overrides:
      staging: {chart: {version: 2.0.0}}
"""


def test_values_follow_a_version_that_set_or_promote_moves(tmp_path):
    repo = Repo(tmp_path, API)
    result = repo.edit(*PROMOTE)
    assert 'api on prod-eu and prod-us: values.log.level: (not set) -> "INFO"' in result.stdout
    assert "api was not checked" in result.stderr
    assert repo.gets("api")["prod-us"] == repo.gets("api")["staging"]
    repo.edit("set", "api", "chart.version=1.0.0", "--on", "prod-us")
    assert repo.gets("api")["prod-us"]["logs"] == {"level": "INFO"}


def test_an_image_that_the_range_moves_to_another_key_needs_no_line(tmp_path):
    text = API.replace("port: 8080", "image: !unset, main: {image: {tag: v5}}")
    repo = Repo(tmp_path, text)
    repo.commit()
    repo.edit(*PROMOTE)
    assert "v5" not in "".join(repo.diff["gitopsmith.yaml"])
    repo.commit()
    repo.edit("rollback", "api", "--on", "production")
    assert repo.gets("api")["prod-us"] == {
        "logs": {"level": "INFO"},
        "port": 80,
        "image": {"tag": "v1"},
    }


def test_set_and_unset_reach_the_range_that_sets_the_key_too(tmp_path):
    repo = Repo(tmp_path, API)
    repo.edit("set", "api", "values.port=90")
    assert [values["port"] for values in repo.gets("api").values()] == [90, 90, 90]
    repo.edit("unset", "api", "values.port")
    assert "port" not in repo.spec.read_text()


def test_a_key_that_only_a_range_has_stays_within_it(tmp_path):
    repo = Repo(tmp_path, API)
    assert "so not for prod-eu and prod-us" in repo.edit("set", "api", "values.log.level=X").stderr
    logs = [values.get("log") for values in repo.gets("api").values()]
    assert logs == [{"level": "X"}, None, None]


def test_set_says_where_a_range_takes_the_key_out(tmp_path):
    repo = Repo(tmp_path, API)
    said = repo.edit("set", "api", "values.logs.level=X").stderr
    assert "the range >=2 overrides values.logs.level" in said
    assert "logs" not in repo.gets("api")["staging"]


def test_a_range_can_be_named_in_the_key(tmp_path):
    repo = Repo(tmp_path, API)
    old, new = 'byChartVersion[">=1"].values.image', 'byChartVersion[">=3"].values.a'
    repo.edit("set", "api", f"{old}:=!unset", f"{new}=1")
    assert not any({"image", "a"} & values.keys() for values in repo.gets("api").values())
    repo.edit("unset", "api", old, new)
    assert repo.tags() == ["v1"] * 3


def test_a_key_that_the_source_has_dropped_leads_to_by_chart_version(tmp_path):
    assert "byChartVersion" in Repo(tmp_path, API).refuses(*PROMOTE, "--key", "values.logs")


def test_set_writes_unset(tmp_path):
    repo = Repo(tmp_path, API)
    said = repo.edit("set", "api", "values.port:=!unset", "--on", "production").stdout
    assert said == "api on prod-eu and prod-us: values.port: 80 -> (not set)\n"
    repo.edit("set", "api", "values.image:={tag: !unset, a: 1}", "--on", "staging")
    assert repo.gets("api")["staging"]["image"] == {"a": 1}
    repo.edit("set", "api", "values.port=!unset", "--on", "production")
    assert repo.gets("api")["prod-eu"]["port"] == "!unset"
    assert "nothing can follow" in repo.refuses("set", "api", "values.port:=!unset 3")
