from support.release_stories import every_state, release_and_rollback, renames
from support.releasing import live


def test_a_release_goes_through_its_stages_and_back_and_renames_touch_nothing(tmp_path):
    with live(tmp_path, "fleet") as shop:
        release_and_rollback(shop)
        renames(shop)


def test_every_state_is_seen(tmp_path):
    with live(tmp_path, "fleet") as shop:
        every_state(shop)
