import subprocess
import sys

import pytest

from gitopsmith.commands.edit.draft import Allowances, apply
from gitopsmith.commands.edit.set import set_values
from support import copy_case, edit, run, write
from support.editing import HEAD, Repo

API = """
services:
  api:
    values:
      image: {repository: acme/api, tag: 1.0.0}
      id: "7"
      replicas: 2
      debug: false
      hosts: [a, << cluster.name >>]
    overrides:
      prod-eu:
        values: {replicas: 5}
"""


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path, API)


def test_a_release_changes_one_line_of_the_file_that_holds_it(tmp_path):
    repo = Repo(copy_case("two-envs", tmp_path))
    result = repo.edit("set", "api", "values.image.tag=9.20", "--on", "production")
    assert repo.diff == {
        "teams/core.yaml": ['-           image: {tag: "9.10"}', '+           image: {tag: "9.20"}']
    }
    assert result.stdout == 'api on production: values.image.tag: "9.10" -> "9.20"\n'


@pytest.mark.parametrize(
    ("argument", "wanted"),
    [
        ("id=8", "8"),
        ("id=null", "null"),
        ("id:=8", 8),
        ("replicas=3", 3),
        ('replicas:="3"', "3"),
        ("replicas=25%", "25%"),
        ("new=1.10", "1.10"),
        ("debug=yes", True),
        ("new=true", True),
        ("new=no", "no"),
        ("new=007", "007"),
        ("new=1234e56", "1234e56"),
        ("new=.inf", ".inf"),
        ("new=", ""),
        ("new=null", None),
        ("imageTag=20240101", "20240101"),
        ("new=a=b: {{ c }} # d", "a=b: {{ c }} # d"),
        ("new=<< shared.x >> \\<< shared.y >>", "<< shared.x >> \\<< shared.y >>"),
        ("new=two\nlines é\n", "two\nlines é\n"),
        ("hosts:=[x, {k: '<< shared.x >>'}]", ["x", {"k": "<< shared.x >>"}]),
    ],
)
def test_a_value_arrives_with_the_type_that_is_meant(repo, argument, wanted):
    repo.edit("set", "api", f"values.{argument}", "--on", "staging", "--literal")
    found = repo.gets("api")["staging"][argument.partition("=")[0].rstrip(":")]
    assert (found, type(found)) == (wanted, type(wanted))


def test_labels_and_annotations_are_text(repo):
    repo.edit("set", "api", 'values.podAnnotations["a.io/scrape"]=true', "values.labels.tier=1")
    values = repo.gets("api")["staging"]
    assert (values["podAnnotations"], values["labels"]) == ({"a.io/scrape": "true"}, {"tier": "1"})


def test_settings_have_their_own_types(repo):
    repo.edit("set", "api", "chart.version=1.10", "sync.auto=no", "sync.timeout=60")
    assert repo.gets("api", "chart")["prod-us"]["version"] == "1.10"
    assert repo.gets("api", "sync")["staging"].items() >= {"auto": False, "timeout": 60}.items()


def test_a_key_may_hold_dots_and_equals_signs(repo):
    repo.edit("set", "api", 'values.notes["a.b/c=d"]=e')
    assert repo.gets("api")["staging"]["notes"] == {"a.b/c=d": "e"}


def test_the_same_value_again_changes_nothing(repo):
    assert not repo.edit("set", "api", "values.id=7").stdout
    assert repo.diff == {}


def test_a_value_that_an_override_hides_on_some_clusters_leaves_those_as_they_are(repo):
    assert (
        "prod-eu overrides values.replicas" in repo.edit("set", "api", "values.replicas=3").stderr
    )
    assert [each["replicas"] for each in repo.gets("api").values()] == [3, 5, 3]


def test_on_a_group_the_value_reaches_every_cluster_or_none(repo):
    args = "set", "api", "values.replicas=3", "--on", "production"
    assert "add --on prod-eu" in repo.refuses(*args)
    repo.edit(*args, "--on", "prod-eu")
    assert [each["replicas"] for each in repo.gets("api").values()] == [2, 3, 3]


def test_a_value_that_would_arrive_nowhere_is_refused(tmp_path):
    repo = Repo(copy_case("two-envs", tmp_path))
    said = repo.refuses("set", "api", "values.image.tag=1", "--allow-partial")
    assert "with --on staging" in said and "--allow-partial" not in said
    said = repo.refuses("set", "guide", "values.a=1", "--on", "production")
    assert "guide is not deployed on production" in said


def test_a_lower_list_is_copied_with_its_references(repo):
    repo.edit("set", "api", "values.hosts[0]=b", "--on", "production")
    hosts = [each["hosts"] for each in repo.gets("api").values()]
    assert hosts == [["a", "staging"], ["b", "prod-eu"], ["b", "prod-us"]]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["values.hosts[0]=c"], "values.hosts differs between these clusters"),
        (["values.ports[0]=2"], "values.ports differs between these clusters"),
        (["values.hosts[0]=c", "--on", "staging"], "values.hosts is not a list yet"),
        (["values.hosts.0=c", "--on", "staging"], "values.hosts is not a list yet"),
    ],
)
def test_an_item_is_not_set_on_a_cluster_that_lacks_the_list(tmp_path, args, said):
    text = "services: {api: {overrides: {eu: {values: {ports: [1]}}}}}"
    repo = Repo(tmp_path, text)
    edit(repo.spec, "  eu:\n", "  eu: {defaults: {values: {hosts: [a, b]}}}\n")
    assert said in repo.refuses("set", "api", *args)


def test_an_emptied_map_does_not_get_its_other_keys_back(tmp_path):
    text = "services: {api: {values: {limits: {cpu: 1}}, overrides: {eu: {values: {limits: }}}}}"
    said = Repo(tmp_path, text).refuses("set", "api", "values.limits.memory=1Gi", "--on", "eu")
    assert "would also change values.limits.cpu" in said


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["apu", "values.a=1"], "did you mean api?"),
        (["api", "values.a=1", "--on", "prodution"], "did you mean production?"),
        (["api", "values.a=1", "--on", ""], "--on is empty"),
        (["api", "values.a"], "is not KEY=VALUE"),
        (["api", "image.tag=1"], "write values.image.tag"),
        (["api", "only=staging"], "use `set --on`"),
        (["api", "overrides.staging.values.a=1"], "use `set --on`"),
        (["api", "chart.verison=1"], "did you mean version?"),
        (["api", "values.a=1", "values.a.b=2"], "given twice"),
        (["api", "values.image=x"], "values.image is a map"),
        (["api", "values.replicas=2.0"], "write values.replicas:=2 for that"),
        (["api", "values.image.tag="], "values.image.tag is empty"),
        (["api", "values.image.tag=1.1\r"], "white space"),
        (["api", "values.id.x=1"], "values.id is text"),
        (["api", "values.hosts[2]=c"], "no item 2"),
        (["api", "values.other[0]=c"], "not a list yet"),
        (["api", "values.a:=[1"], "not valid YAML"),
        (["api", "values.a=\udcff"], "not UTF-8"),
        (["api", "namespace=No_Good"], "namespace cannot be"),
        (["api", "namespace=other"], "would uninstall"),
        (["api", "enabled=false", "--on", "eu"], "would uninstall"),
    ],
)
def test_a_bad_edit_names_its_cause_and_writes_nothing(repo, args, said):
    assert said in repo.refuses("set", *args)


def test_a_service_is_switched_off_and_on(repo):
    repo.edit("set", "api", "enabled=false", "--on", "eu", "--allow-removal")
    assert list(repo.gets("api")) == ["staging", "prod-us"]
    result = repo.edit("set", "api", "enabled=true", "--on", "eu")
    assert result.stdout == "api on prod-eu: enabled: false -> true\n"


def test_a_generated_file_that_was_edited_stops_the_edit(repo):
    edit(next(repo.root.glob("deploy/**/fleet.yaml")), "\n", "\n# mine\n")
    assert "edited by hand" in repo.refuses("set", "api", "values.id=8")


ANCHORS = """
services:
  api: &api
    values: &values
      image: {tag: 1.0.0}
      own: 1
  web:
    values: *values
  job:
    <<: *api
    namespace: jobs
"""


@pytest.mark.parametrize("on", [[], ["--on", "staging"]])
def test_an_anchor_that_others_use_is_not_edited(tmp_path, on):
    said = Repo(tmp_path, ANCHORS).refuses("set", "api", "values.image.tag=2", *on)
    assert "would also change what others get" in said
    assert "job" in said


@pytest.mark.parametrize("service", ["web", "job"])
def test_the_user_of_an_alias_gets_a_value_of_its_own(tmp_path, service):
    repo = Repo(tmp_path, ANCHORS)
    repo.edit("set", service, "values.image.tag=2")
    for name in ("api", "web", "job"):
        tag = "2" if name == service else "1.0.0"
        assert repo.gets(name)["staging"] == {"image": {"tag": tag}, "own": 1}


def test_an_anchor_does_not_carry_a_release_to_another_cluster(tmp_path):
    text = "services: {api: {overrides: {staging: &s {values: {a: 1}}, production: *s}}}"
    said = Repo(tmp_path, text).refuses("set", "api", "values.a=2", "--on", "staging")
    assert "on prod-eu and prod-us" in said


def test_references_and_a_services_own_aliases_follow_and_are_printed(tmp_path):
    text = """
    services:
      api: {values: {a: &a x, b: *a}}
      web: {values: {c: "is << services.api.values.a >>"}}
    """
    lines = Repo(tmp_path, text).edit("set", "api", "values.a=z").stdout.splitlines()
    assert [line.split(": ", 1)[1] for line in lines] == [
        'values.a: "x" -> "z"',
        'values.b: "x" -> "z"',
        'values.c: "is x" -> "is z"',
    ]


FILES = """
services:
  api: {valuesFiles: [common.yaml, {path: "api/<< cluster.name >>.yaml", optional: true}]}
  web: {valuesFiles: [common.yaml]}
"""


def test_a_values_file_is_edited_only_if_it_serves_nobody_else(tmp_path):
    repo = Repo(tmp_path, FILES, {"common.yaml": "a: 1\n", "api/staging.yaml": "b: 1  # why\n"})
    repo.edit("set", "api", "values.b=2", "--on", "staging")
    assert repo.diff == {"api/staging.yaml": ["- b: 1  # why", "+ b: 2  # why"]}
    repo.edit("set", "api", "values.a=2")
    assert list(repo.diff) == ["gitopsmith.yaml"]
    assert (repo.gets("api")["staging"], repo.gets("web")["staging"]) == (
        {"a": 2, "b": 2},
        {"a": 1},
    )


def test_a_values_file_that_is_linked_to_is_left_alone(tmp_path):
    write(tmp_path, {"api/staging.yaml": "b: 1\n"})
    (tmp_path / "api/prod-eu.yaml").symlink_to("staging.yaml")
    repo = Repo(tmp_path, FILES, {"common.yaml": "a: 1\n"})
    repo.edit("set", "api", "values.b=2", "--on", "eu")
    assert list(repo.diff) == ["gitopsmith.yaml"]
    assert [each.get("b") for each in repo.gets("api").values()] == [1, 2, None]


def test_a_file_that_is_linked_to_changes_for_all_if_all_are_meant(tmp_path):
    text = "services: {api: {only: [production], valuesFiles: [<< cluster.name >>.yaml]}}"
    (tmp_path / "prod-us.yaml").symlink_to("prod-eu.yaml")
    repo = Repo(tmp_path, text, {"prod-eu.yaml": "b: 1\n"})
    repo.edit("set", "api", "values.b=2")
    assert (tmp_path / "prod-us.yaml").read_text() == "b: 2\n"


@pytest.mark.parametrize(
    "web", ["{valuesFiles: [app/values.yaml], values: {a: 5}}", "{chart: {path: app}}"]
)
def test_a_file_of_which_others_use_any_part_is_left_alone(tmp_path, web):
    chart = {"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"}
    text = f"services: {{api: {{valuesFiles: [app/values.yaml]}}, web: {web}}}"
    repo = Repo(tmp_path, text, chart | {"app/values.yaml": "a: 1\nb: 1\n"})
    repo.edit("set", "api", "values.a=2")
    assert list(repo.diff) == ["gitopsmith.yaml"]


def test_a_file_keeps_its_bytes_its_mode_and_its_symlink(tmp_path):
    saved = ("\ufeff" + HEAD + API.rstrip()).replace("\n", "\r\n").encode()
    real = tmp_path / "real.yaml"
    real.write_bytes(saved)
    real.chmod(0o640)
    (tmp_path / "gitopsmith.yaml").symlink_to("real.yaml")
    Repo(tmp_path).edit("set", "api", "values.id=8")
    assert real.read_bytes() == saved.replace(b'"7"', b'"8"')
    assert real.stat().st_mode & 0o777 == 0o640


def test_edits_at_the_same_time_all_arrive(repo):
    command = [sys.executable, "-m", "gitopsmith", "set", "-f", repo.spec, "api"]
    started = [subprocess.Popen([*command, f"values.k{n}={n}"]) for n in range(4)]
    assert [each.wait() for each in started] == [0] * 4
    repo.edit("set", "api", "values.id=7")
    assert repo.gets("api")["staging"].items() >= {f"k{n}": n for n in range(4)}.items()


def test_an_edit_starts_again_if_the_spec_is_saved_under_it(repo):
    def overtaken(draft):
        repo.spec.write_text(repo.spec.read_text().replace("debug: false", "debug: true"))
        set_values(draft, "api", ["values.id=8"], [], Allowances())

    apply(overtaken, repo.spec, repo.root)
    assert repo.gets("api")["staging"].items() >= {"debug": True, "id": "8"}.items()
    run("generate", "--check", "-f", repo.spec)


def test_a_secret_is_refused_and_not_printed(repo):
    result = run("set", "api", "values.db.password=s3cr3t-Zq81", "-f", repo.root, code=1)
    assert "looks like a password" in result.stderr
    assert "s3cr3t" not in result.output
