import pytest

from support import copy_case, edit, run
from support.editing import Repo

PROMOTE = "promote", "--from", "staging", "--to", "production"


def two_sides(root, staging, production, more=""):
    text = f"""
    services:
      api:
        overrides:
          staging: {staging}
          production: {production}
          {more}
    """
    return Repo(root, text)


def test_a_promotion_changes_one_line_and_prints_it(tmp_path):
    repo = Repo(copy_case("two-envs", tmp_path))
    result = repo.edit(*PROMOTE)
    assert repo.diff == {
        "teams/core.yaml": [
            '-           image: {tag: "9.10"}',
            '+           image: {tag: "9.12.0"}',
        ]
    }
    assert result.stdout == 'api on production: values.image.tag: "9.10" -> "9.12.0"\n'
    assert not repo.edit(*PROMOTE).stdout
    assert repo.diff == {}
    repo.edit(*PROMOTE, "api", "--key", "values.commit")
    assert repo.gets("api")["production"]["commit"] == "3167e41"


@pytest.mark.parametrize(
    ("staging", "production", "wanted"),
    [
        ("image: {tag: b}, replicas: 1", "replicas: 9", {"image": {"tag": "b"}, "replicas": 9}),
        (
            "a: {repository: s/a, tag: b}, log: {tag: staging}",
            "a: {repository: p/a, tag: a}, log: {tag: prod}",
            {"a": {"repository": "p/a", "tag": "b"}, "log": {"tag": "prod"}},
        ),
        ("image: {tag: b}", "image: {tag: a, digest: old}", {"image": {"tag": "b"}}),
        ("image: {digest: new}", "image: {tag: a}", {"image": {"digest": "new"}}),
        ("imageTag: b", "imageTag: a", {"imageTag": "b"}),
        ("debug: {image: {repository: d, tag: b}}", "a: 1", {"a": 1}),
        ("image: 's.io:5000/api:2'", "image: 'p.io/api:1'", {"image": "p.io/api:2"}),
        (
            "pods: [{name: debug, image: 'd:9'}, {name: a, image: 'a:2', n1: 1}]",
            "pods: [{name: a, image: 'a:1', n1: 2}]",
            {"pods": [{"name": "a", "image": "a:2", "n1": 2}]},
        ),
    ],
)
def test_image_versions_move_and_the_environment_stays(tmp_path, staging, production, wanted):
    repo = two_sides(tmp_path, f"{{values: {{{staging}}}}}", f"{{values: {{{production}}}}}")
    before = repo.gets("api")["staging"]
    repo.edit(*PROMOTE)
    assert repo.gets("api") == {"staging": before, "prod-eu": wanted, "prod-us": wanted}


def test_a_charts_version_moves_but_not_its_mirror(tmp_path):
    repo = two_sides(tmp_path, "{chart: {version: 1.10, repo: 'https://s.example.com'}}", "")
    repo.edit(*PROMOTE)
    wanted = {"repo": "https://charts.example.com", "name": "app", "version": "1.10"}
    assert repo.gets("api", "chart")["prod-us"] == wanted


def test_a_git_ref_moves(tmp_path):
    chart = "{chart: {git: 'https://git.example.com/c.git', ref: %s}}"
    repo = two_sides(tmp_path, chart % "v2", chart % "v1")
    repo.edit(*PROMOTE)
    assert repo.gets("api", "chart")["prod-eu"]["ref"] == "v2"


@pytest.mark.parametrize(
    ("staging", "production", "said"),
    [
        ("{chart: {name: other, version: 7.0.0}}", "", "chart stays"),
        ("{values: {image: {tag: << cluster.name >>}}}", "", "made from the name"),
        ("", "{values: {image: {tag: a}}}", "staging does not set it"),
        ("{values: {image: 'valkey:8'}}", "{values: {image: 'redis:7'}}", "another image"),
    ],
)
def test_what_cannot_move_is_named(tmp_path, staging, production, said):
    repo = two_sides(tmp_path, staging, production)
    assert said in repo.refuses(*PROMOTE)
    assert said in repo.edit(*PROMOTE, "--allow-partial").stderr
    assert repo.diff == {}


def test_an_image_keeps_its_references(tmp_path):
    side = "{values: {image: '<< cluster.name >>.io/api:%s'}}"
    repo = two_sides(tmp_path, side % 2, side % 1)
    repo.edit(*PROMOTE)
    assert repo.gets("api")["prod-eu"] == {"image": "prod-eu.io/api:2"}
    assert repo.diff["gitopsmith.yaml"][1:] == [f"+       production: {side % 2}"]


def test_a_cluster_with_its_own_tag_is_promoted_too(tmp_path):
    side = "{values: {image: {tag: %s}}}"
    repo = two_sides(tmp_path, side % "c", side % "b", "prod-eu: " + side % "a")
    said = repo.refuses("promote", "--from", "production", "--to", "staging")
    assert "prod-eu and prod-us differ in values.image.tag" in said
    repo.edit(*PROMOTE)
    assert [each["image"]["tag"] for each in repo.gets("api").values()] == ["c"] * 3


def test_a_group_may_differ_in_all_but_its_versions(tmp_path):
    ours = "{values: {image: '<< cluster.name >>.io/api:2', host: << cluster.name >>}}"
    repo = two_sides(tmp_path, "{values: {image: 'api:1'}}", ours)
    back = "promote", "--from", "production", "--to", "staging"
    assert "differ in values.host" in repo.refuses(*back, "--key", "values.host")
    repo.edit(*back)
    assert repo.gets("api")["staging"] == {"image": "api:2"}


def test_a_key_is_copied_whole(tmp_path):
    repo = two_sides(
        tmp_path, "{values: {f: {a: '1', c: [1]}, g: 1}}", "{values: {f: {a: 1, b: 2}, g: 2}}"
    )
    repo.edit(*PROMOTE, "--key", "values.f")
    assert repo.gets("api")["prod-us"] == {"f": {"a": "1", "c": [1]}, "g": 2}


def test_an_alias_does_not_promote_another_service_past_its_staging(tmp_path):
    text = """
    services:
      api: {overrides: {staging: {values: {imageTag: b}}, production: {values: {imageTag: &t a}}}}
      web:
        values: {imageTag: *t}
        overrides: {staging: {values: {imageTag: a}, chart: {version: 2.0.0}}}
    """
    assert "in service web" in Repo(tmp_path, text).refuses(*PROMOTE)


def test_an_alias_does_not_promote_a_second_image_past_its_staging(tmp_path):
    staging = "{values: {imageTag: b, jobImageTag: a}}"
    repo = two_sides(tmp_path, staging, "{values: {imageTag: &t a, jobImageTag: *t}}")
    assert "values.jobImageTag of api would follow" in repo.refuses(*PROMOTE)


def test_aliases_and_references_that_follow_a_version_stay_as_they_are(tmp_path):
    text = """
    services:
      job: {values: {image: << services.api.values.image >>}}
      api:
        overrides:
          staging: {values: {image: &new {tag: b}, worker: {image: *new}}}
          production: {values: {image: &old {tag: a}, worker: {image: *old}}}
      web: {values: {imageTag: << services.api.values.image.tag >>}}
    """
    repo = Repo(tmp_path, text)
    before = repo.spec.read_text()
    assert len(repo.edit(*PROMOTE).stdout.splitlines()) == 4
    assert repo.spec.read_text() == before.replace("tag: a", "tag: b")


def test_a_version_that_stops_following_a_shared_value_gets_a_warning(tmp_path):
    side = "{values: {imageTag: << shared.tag >>}}\n    shared: {tag: a}"
    repo = two_sides(tmp_path, "{values: {imageTag: b}}", side)
    assert "values.imageTag no longer follows this" in repo.edit(*PROMOTE).stderr
    assert repo.gets("api")["prod-us"] == {"imageTag": "b"}


def test_a_digest_that_other_clusters_need_is_refused_with_the_way_out(tmp_path):
    repo = two_sides(tmp_path, "{values: {image: {tag: b}}}", "{values: {image: {digest: d}}}")
    canary = "promote", "--from", "staging", "--to", "prod-eu"
    way_out = repo.refuses(*canary).split("`")[1].split()
    repo.edit(*way_out[1:])
    repo.edit(*canary)
    images = [each["image"] for each in repo.gets("api").values()]
    assert images == [{"tag": "b"}, {"tag": "b", "digest": None}, {"digest": "d"}]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--from", "eu", "--to", "prod-eu"], "prod-eu is on both sides"),
        (["--to", "production"], "give both, or list `stages`"),
        (["--from", "stagin", "--to", "eu"], "did you mean staging?"),
        (["--from", "", "--to", "eu"], "is empty"),
        (["api", "--from", "staging", "--to", "eu"], "api is not on both"),
        (["--from", "staging", "--to", "prod-us", "--key", "values.no"], "not set on staging"),
    ],
)
def test_a_bad_promotion_writes_nothing(tmp_path, args, said):
    assert said in Repo(tmp_path, "services: {api: {except: [eu]}}").refuses("promote", *args)


def test_a_tag_never_goes_to_another_image(tmp_path):
    side = "{values: {main: {repository: %s, tag: %s}, more: [%s]}}"
    envoy, shell = "{image: {repository: envoy, tag: %s}}", "{image: {repository: sh, tag: x}}"
    staging, production = ("caddy", "b", f"{shell}, {envoy % 'e2'}"), ("nginx", "a", envoy % "e1")
    repo = two_sides(tmp_path, side % staging, side % production)
    said = repo.refuses(*PROMOTE)
    assert "values.main stays: staging runs another image" in said and "only some" in said
    repo.edit(*PROMOTE, "--allow-partial")
    assert repo.gets("api")["prod-us"] == {
        "main": {"repository": "nginx", "tag": "a"},
        "more": [{"image": {"repository": "envoy", "tag": "e2"}}],
    }


def test_whatever_still_differs_is_named(tmp_path):
    parameter = "{argocd: {source: {helm: {parameters: [{name: image.tag, value: a}]}}}}"
    repo = two_sides(tmp_path, "{values: {image: {tag: b, version: c}}}", parameter)
    edit(repo.spec, "name: shop,", "name: shop, engine: argocd,")
    run("generate", "-f", repo.spec, "--allow-removal")
    said = repo.edit(*PROMOTE, "--allow-partial", "--dry-run")
    assert "values.image.tag stays: staging has b" in said.stderr
    assert 'values.image.version: (not set) -> "c"' in said.stdout


def test_a_charts_own_files_stay_and_its_default_tag_counts(tmp_path):
    text = """
    services:
      api:
        chart: {path: app}
        overrides:
          staging: {values: {image: {tag: "2.0"}, job: {image: {tag: b}}}}
          production: {valuesFiles: app/prod.yaml}
    """
    files = {"app/Chart.yaml": "name: app", "app/values.yaml": "image: {tag: '3.0'}"}
    repo = Repo(tmp_path, text, files | {"app/prod.yaml": "job: {image: {tag: a}}"})
    assert "values.image.tag goes from 3.0 to 2.0" in repo.refuses(*PROMOTE)
    repo.edit(*PROMOTE, "--allow-downgrade")
    assert list(repo.diff) == ["gitopsmith.yaml"]


def test_sources_that_differ_below_a_parameter_are_refused(tmp_path):
    services = """
    services:
      api:
        values: {image: {repository: r/api, tag: "1.0.0"}}
        argocd: {source: {helm: {parameters: [{name: image.tag, value: "5.0.0"}]}}}
        overrides:
          prod-eu: {values: {image: {tag: "2.0.0"}}}
          prod-us: {values: {image: {tag: "3.0.0"}}}
    """
    repo = Repo(tmp_path, services)
    said = repo.refuses("promote", "api", "--from=production", "--to=staging", "--engine=argocd")
    assert "prod-eu and prod-us differ" in said
