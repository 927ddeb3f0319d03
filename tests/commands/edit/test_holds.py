"""`promote` leaves a deployment with a `hold` as it is."""

from support import edit
from support.editing import Repo

PROMOTE = "promote", "--from", "staging", "--to", "production"
API = """
services:
  api:
    values: {image: {tag: v1}}
    overrides:
      staging: {values: {image: {tag: v2}}}
      production: {values: {image: {tag: v1}}}
"""


def test_a_hold_keeps_promote_away_until_it_is_lifted(tmp_path):
    repo = Repo(tmp_path, API)
    repo.edit("set", "api", "hold=INC-123", "--on", "production")
    refusal = repo.refuses(*PROMOTE)
    assert "api is held: INC-123" in refusal
    assert "gitopsmith unset api hold --on production" in refusal
    repo.edit("unset", "api", "hold", "--on", "production")
    repo.edit(*PROMOTE)
    assert repo.tags() == ["v2"] * 3


def test_others_move_and_a_shared_line_does_not_take_the_held_one_along(tmp_path):
    repo = Repo(tmp_path, API + "      prod-eu: {hold: INC-123}\n")
    assert "api is held: INC-123" in repo.edit(*PROMOTE).stderr
    assert repo.tags() == ["v2", "v1", "v2"]
    assert "nothing has moved" in repo.refuses(*PROMOTE)


def test_in_a_large_group_the_held_one_is_pinned(tmp_path):
    repo = Repo(tmp_path, API + "      prod-eu: {hold: INC-123}\n")
    more = "".join(f"  prod-{index}: {{groups: [production]}}\n" for index in range(3))
    edit(repo.spec, "services:", more + "services:")
    repo.edit(*PROMOTE)
    assert repo.tags() == ["v2", "v1", "v2", "v2", "v2", "v2"]
    assert "prod-0" not in "".join(repo.diff["gitopsmith.yaml"])


def test_a_held_deployment_keeps_a_digest_that_the_others_lose(tmp_path):
    text = API.replace(
        "production: {values: {image: {tag: v1", "production: {values: {image: {digest: old"
    )
    repo = Repo(tmp_path, text + "      prod-eu: {hold: INC-123}\n")
    repo.edit(*PROMOTE)
    images = [values["image"] for values in repo.gets("api").values()]
    assert images == [{"tag": "v2"}, {"tag": "v1", "digest": "old"}, {"tag": "v2"}]


def test_a_hold_on_what_is_up_to_date_is_no_failure(tmp_path):
    repo = Repo(tmp_path, API.replace("v2", "v1") + "    hold: frozen\n")
    assert "held" not in repo.edit(*PROMOTE).stderr


def test_a_held_service_is_not_moved_through_a_reference(tmp_path):
    worker = (
        "  worker: {hold: INC-9, values: {image: {tag: << services.api.values.image.tag >>}}}\n"
    )
    repo = Repo(tmp_path, API + worker)
    assert "worker is held: INC-9, but its values.image.tag follows" in repo.refuses(*PROMOTE)


def test_set_and_rollback_work_on_a_held_deployment(tmp_path):
    repo = Repo(tmp_path, API + "    hold: INC-123\n")
    repo.commit()
    repo.edit("set", "api", "values.image.tag=v3", "--on", "production")
    repo.commit()
    repo.edit("rollback", "api", "--on", "production")
    assert repo.tags() == ["v2", "v1", "v1"]
