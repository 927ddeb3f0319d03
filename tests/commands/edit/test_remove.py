import pytest

from support import run
from support.editing import STAGES, Repo

SPEC = """
templates:
  small: {overrides: {prod-eu: {values: {size: 1}}}}
services:
  # The shop itself.
  api:
    extends: small
    except:
      - staging
      - prod-eu
    overrides:
      prod-eu: {values: {a: 1}}

  local: {only: [prod-eu]}
  web: {only: [prod-eu, staging]}
rules:
  named: {only: [prod-eu], assert: "true"}
"""


def test_a_service_goes_only_with_consent(tmp_path):
    repo = Repo(tmp_path, SPEC)
    assert "web (release web in shop), on staging and prod-eu" in repo.refuses(
        "remove", "service", "web"
    )
    assert "uninstalls web" in repo.edit("remove", "service", "web", "--allow-removal").stderr
    assert repo.diff == {"gitopsmith.yaml": ["-   web: {only: [prod-eu, staging]}"]}


@pytest.mark.parametrize(
    ("user", "said"),
    [
        ("{only: [staging], dependsOn: [web]}", "user depends on web"),
        ("{dependsOn: [{name: web, optional: true}]}", "user depends on web"),
        ("{values: {a: '<< services.web.name | default(1) >>'}}", "this refers to web"),
    ],
)
def test_a_service_that_another_needs_stays(tmp_path, user, said):
    repo = Repo(tmp_path, SPEC.replace("services:\n", f"services:\n  user: {user}\n"))
    assert said in repo.refuses("remove", "service", "web", "--allow-removal")


def test_a_cluster_goes_with_every_mention_and_nothing_spreads(tmp_path):
    repo = Repo(tmp_path, STAGES + SPEC)
    assert "local (release local in shop), on prod-eu" in repo.refuses(
        "remove", "cluster", "prod-eu"
    )
    said = repo.edit("remove", "cluster", "prod-eu", "--allow-removal").stderr
    assert "local is now deployed nowhere" in said
    text = repo.spec.read_text()
    assert "prod-eu" not in text
    for kept in (
        "stages: [staging, production]",
        "local: {only: []}",
        "only: [staging]",
        "# The shop",
    ):
        assert kept in text
    assert "    except:\n      - staging\n\n" in text
    assert (list(repo.gets("api")), list(repo.gets("web"))) == (["prod-us"], ["staging"])


def test_a_cluster_that_another_entry_waits_for_stays(tmp_path):
    text = """
    include: [more.yaml]
    services:
      db: {only: [staging]}
      api: {only: [qa], namespace: qa, dependsOn: [{name: db, entry: staging}]}
    """
    repo = Repo(tmp_path, text, {"more.yaml": "clusters: {qa: {target: staging}}"})
    assert "waits for db of staging" in repo.refuses(
        "remove", "cluster", "staging", "--allow-removal"
    )
    assert "it is a group" in repo.refuses("remove", "cluster", "eu")


def test_a_protected_service_is_not_said_to_be_uninstalled(tmp_path):
    spec = """
version: 1
project: {name: shop, repo: "https://git.example.com/shop.git"}
clusters: {dev: }
services:
  web: {protect: true, chart: {repo: "https://charts.example.com", name: web, version: 1.0.0}}
"""
    (tmp_path / "gitopsmith.yaml").write_text(spec)
    run("generate", "-f", tmp_path)
    said = run("remove", "service", "web", "-f", tmp_path, code=1).stderr
    assert "on dev: it is no longer deployed there; it is protected" in said
