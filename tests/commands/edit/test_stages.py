import pytest

from gitopsmith.base.semver import is_below
from support import run, tree
from support.editing import STAGES, Repo
from support.specs import errors, warnings

API = """\
services:
  api:
    values: {image: {tag: 1.0.0}}
"""


def release(repo, tag, on="staging"):
    repo.edit("set", "api", f"values.image.tag={tag}", "--on", on)


def overrides(repo):
    text = repo.spec.read_text().partition("overrides:\n")[2]
    return [line.strip(" :") for line in text.splitlines() if len(line) - len(line.lstrip()) == 6]


def test_a_release_goes_stage_by_stage_and_the_canary_folds(tmp_path):
    repo = Repo(tmp_path, STAGES + API)
    for old, new in ("1.0.0", "1.1.0"), ("1.1.0", "1.2.0"):
        release(repo, new)
        repo.edit("promote", "--from", "staging")
        assert repo.tags() == [new, new, old]
        said = repo.edit("promote", "--to", "production").stdout
        assert said == f'api on prod-us: values.image.tag: "{old}" -> "{new}"\n'
        assert repo.tags() == [new] * 3
        assert overrides(repo) == ["staging", "production"]
        assert "values: {image: {tag: 1.0.0}}" in repo.spec.read_text()
    assert "needs no change" in repo.edit("promote", "--to", "production").stderr


def test_without_stages_a_group_means_its_other_clusters(tmp_path):
    repo = Repo(tmp_path, API)
    repo.edit("set", "api", "values.image.tag=2.0", "values.own=1", "--on", "prod-eu")
    repo.edit("promote", "--from", "prod-eu", "--to", "production")
    assert repo.tags() == ["1.0.0", "2.0", "2.0"]
    assert repo.spec.read_text().count("2.0") == 1
    assert repo.gets("api")["prod-eu"]["own"] == 1


def test_the_first_stage_keeps_its_line(tmp_path):
    repo = Repo(tmp_path, "stages: [prod-eu, production]\n" + API)
    release(repo, "2.0.0", "prod-eu")
    repo.edit("promote", "--to", "production")
    assert overrides(repo) == ["prod-eu", "production"]


@pytest.mark.parametrize(
    "lines",
    [
        ["eu: {values: {image: {tag: 1.5.0}}}", "prod-eu: {values: {image: {tag: 2.0.0}}}"],
        ["prod-eu: {values: {image: {tag: &t 2.0.0}}}", "staging: {values: {image: {tag: *t}}}"],
    ],
    ids=["a layer lies between", "it has an anchor"],
)
def test_a_line_that_is_still_needed_does_not_fold(tmp_path, lines):
    repo = Repo(tmp_path, API + "    overrides:\n" + "".join(f"      {x}\n" for x in lines))
    repo.edit("promote", "--from", "prod-eu", "--to", "production")
    assert repo.tags()[1:] == ["2.0.0", "2.0.0"]
    assert lines[0] in repo.spec.read_text()


def test_an_earlier_stage_of_the_same_group_stays_as_it_is(tmp_path):
    more = "include: [more.yaml]\nstages: [prod-eu, prod-us, production]\n"
    repo = Repo(tmp_path, more + API, {"more.yaml": "clusters: {prod-ap: {groups: [production]}}"})
    release(repo, "2.0.0", "prod-us")
    repo.edit("promote", "--to", "production")
    assert repo.tags() == ["1.0.0", "1.0.0", "2.0.0", "2.0.0"]


def test_a_canary_that_is_passed_over_comes_along(tmp_path):
    repo = Repo(tmp_path, STAGES + API)
    release(repo, "2.0.0")
    repo.edit("promote", "--from", "staging", "--to", "production")
    assert repo.tags() == ["2.0.0"] * 3


def test_a_service_that_the_canary_lacks_is_named_with_its_command(tmp_path):
    repo = Repo(tmp_path, STAGES + API + "    except: [eu]\n  web:\n")
    release(repo, "2.0.0")
    said = repo.refuses("promote", "--to", "production")
    repo.edit(*said.split("`")[1].split()[1:])
    assert repo.tags() == ["2.0.0"] * 2


@pytest.mark.parametrize(
    ("key", "high", "low"),
    [
        ("values.image.tag", "v1.10", "1.9"),
        ("chart.version", "2.0.0", "2.0.0-rc.1"),
        ("values.job.image", "a/b:10.0", "a/b:9.1"),
    ],
)
def test_a_downgrade_needs_a_flag_with_or_without_stages(tmp_path, key, high, low):
    repo = Repo(tmp_path, API)
    repo.edit("set", "api", f"{key}={low}")
    repo.edit("set", "api", f"{key}={high}", "--on", "staging")
    back = "promote", "--from", "production", "--to", "staging"
    assert "this is a downgrade of api" in repo.refuses(*back)
    repo.spec.write_text(repo.spec.read_text() + STAGES)
    assert "--allow-downgrade" in repo.refuses(*back)
    assert low in repo.edit(*back, "--allow-downgrade").stdout


@pytest.mark.parametrize(
    "rising",
    [
        ["1.9", "v1.10", "1.10.1", "2", "2024.01.02"],
        ["1.0.0-2", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-alpha.beta", "1.0.0-beta.2"],
        ["1.0.0-beta.2", "1.0.0-beta.11", "1.0.0-rc.1", "1.0.0+build"],
    ],
)
def test_versions_compare_as_semver_does(rising):
    for at, low in enumerate(rising):
        assert [is_below(low, each) for each in rising] == [x > at for x in range(len(rising))]


@pytest.mark.parametrize(
    "pair",
    [
        ("abc", "abd"),
        ("1234567", "2345678"),
        ("1.2", "1.2.0"),
        ("1", "main"),
        ("1.4-3f9a1c2", "1.4-b07e5d1"),
        ("1.4.0-9-g3f9a1c2", "1.4.0-12-gb07e5d1"),
    ],
)
def test_other_tags_have_no_order(pair):
    assert not is_below(*pair)
    assert not is_below(*reversed(pair))


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--to", "staging"], "is the first stage"),
        (["--from", "production"], "is the last stage"),
        (["--to", "prod-us"], "prod-us is not a stage"),
        ([], "the stages are staging, prod-eu and production"),
    ],
)
def test_a_side_that_the_stages_cannot_give_is_refused(tmp_path, args, said):
    assert said in Repo(tmp_path, STAGES + API).refuses("promote", *args)


def test_stages_are_checked():
    assert "b is not a group or a cluster" in errors("stages: [a, b]")
    assert "listed twice" in errors("stages: [a, a]")
    late = "groups: {g: }\nclusters: {a: {groups: [g]}}\nstages: [g, a]"
    assert "the stage a has no cluster" in warnings(late)


def test_show_goes_by_stage_and_says_who_is_ahead(tmp_path):
    repo = Repo(tmp_path, "stages: [prod-us, staging, production]\n" + API + "  web:\n")
    release(repo, "1.1.0", "prod-us")
    head, *lines = run("show", "-f", repo.spec).stdout.splitlines()
    assert head.split() == ["SERVICE", "prod-us", "staging", "production"]
    assert "api: prod-us is ahead; staging and production are behind" in lines
    release(repo, "0.9.0", "prod-us")
    assert (
        "api: staging and production are ahead; prod-us is behind"
        in run("show", "-f", repo.spec).stdout
    )
    release(repo, "f00d", "prod-us")
    assert "api: prod-us is ahead" in run("show", "-f", repo.spec).stdout


@pytest.mark.parametrize(
    "command",
    [
        "add cluster edge",
        "add service web",
        "set api values.a=1",
        "set shared.a=2",
        "unset api values.image",
        "remove service api --allow-removal",
        "remove cluster prod-eu --allow-removal",
        "rename service api app",
        "rename cluster staging test",
        "promote --from staging",
        "rollback api --on staging",
    ],
)
def test_a_dry_run_says_what_the_real_one_does_and_writes_nothing(tmp_path, command):
    repo = Repo(tmp_path, STAGES + API + "  b: {values: {a: << shared.a >>}}\nshared: {a: 1}\n")
    repo.commit()
    release(repo, "2.0.0")
    before = tree(tmp_path)
    dry = run(*command.split(), "-f", repo.spec, "--dry-run")
    assert tree(tmp_path) == before
    assert "would write gitopsmith.yaml" in dry.stderr
    assert dry.stdout
    assert dry.stdout == repo.edit(*command.split()).stdout
