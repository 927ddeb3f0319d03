"""`set` and `promote` deploy a scalar as it was meant, or stop."""

import pytest

from support.editing import Repo

PROMOTE = "promote", "--from", "staging", "--to", "production"
SPEC = """
shared: {tag: 1.9}
services:
  api:
    values:
      image: {tag: 1.9}  # the release
      job: {image: {tag: << shared.tag >>}}
      script: |
        echo one
        echo two
  raw: {chart: null, manifests: c.yaml}
"""
FILES = {"c.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path, SPEC, FILES)


@pytest.mark.parametrize("tag", ["1.10", "20240517", "4521e10", "007", "2"])
@pytest.mark.parametrize("form", [".tag=%s", ".tag:=%s", ":={tag: %s}"])
def test_set_writes_a_tag_as_it_was_typed(repo, form, tag):
    repo.edit("set", "api", "values.image" + form % tag)
    repo.edit("set", f"shared.tag={tag}")
    values = repo.gets("api")["staging"]
    assert values["image"] == values["job"]["image"] == {"tag": tag}


@pytest.mark.parametrize("tag", ["1.10", "20240517", "4521e10"])
def test_promote_and_rollback_move_a_bare_tag_as_it_was_typed(tmp_path, tag):
    staging = f"{{staging: {{values: {{image: {{tag: {tag}}}}}}}}}"
    repo = Repo(
        tmp_path, f"services: {{api: {{values: {{image: {{tag: 1.0}}}}, overrides: {staging}}}}}"
    )
    repo.commit()
    repo.edit(*PROMOTE)
    assert repo.tags() == [tag] * 3
    repo.edit("rollback", "api", "--on", "production")
    assert repo.tags() == [tag, "1.0", "1.0"]


def test_a_tag_that_is_meant_as_a_number_stays_one(tmp_path):
    repo = Repo(tmp_path, "services: {api: {values: {imageTag: 7}}}  # gitopsmith: allow-number")
    repo.edit("set", "api", "values.imageTag=8")
    assert repo.gets("api")["staging"] == {"imageTag": 8}


@pytest.mark.parametrize(
    ("argument", "wanted"),
    [
        ("enabled=no", False),
        ("country=NO", "NO"),
        ("defaultMode=0644", 0o644),
        ("zip=01234", "01234"),
        ("commit=12345678", "12345678"),
        ("ratio:=0.50", 0.5),
    ],
)
def test_a_new_key_gets_the_one_plain_meaning_of_its_value(repo, argument, wanted):
    repo.edit("set", "api", f"values.new.{argument}")
    (value,) = repo.gets("api")["staging"]["new"].values()
    assert (value, type(value)) == (wanted, type(wanted))


@pytest.mark.parametrize("value", ["{zip: 01234}", "[{country: NO}]", "4521e10"])
def test_yaml_that_would_lose_what_was_typed_is_refused(repo, value):
    assert "YAML reads" in repo.refuses("set", "api", f"values.new:={value}")


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        (["api", "values.text={{ shared.tag }}"], "--literal"),
        (["api", "values.script=echo\n{{ shared.tag }}\n"], "--literal"),
        (["api", "values.image.password=k7Demo42xQ"], "--allow secret"),
        (["api", "values.build:=20240517"], "--allow number"),
        (["raw", "values.a=1"], "--allow-unused"),
        (["shared.tagg=1", "--on", "staging"], "--allow-unused"),
    ],
)
def test_an_option_writes_the_comment_that_says_a_value_is_meant(repo, arguments, option):
    assert f"{option} writes that comment" in repo.refuses("set", *arguments)
    repo.edit("set", *arguments, *option.split())
    assert repo.spec.read_text().count("# gitopsmith: allow-") == 1
