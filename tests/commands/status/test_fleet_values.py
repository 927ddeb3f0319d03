"""`status` on Fleet judges a cluster by its final values, in whichever file they stand."""

import pytest

from support import edit, run
from support.releasing import Replayed

OVERRIDE = "      production: {values: {image: {tag: 1.0.0}}}\n      shops:"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    shop = Replayed(tmp_path, "fleet", monkeypatch)
    shop.answer("ready")
    return shop


def states(shop):
    shop.edit("generate")
    return run("status", "-f", shop.repo, code=None).stdout.splitlines()[1].split()[1:]


def test_a_base_value_that_a_group_overrides_leaves_that_group_ready(shop):
    edit(shop.repo / "gitopsmith.yaml", "tag: 1.0.0", "tag: 2.0.0")
    edit(shop.repo / "gitopsmith.yaml", "      shops:", OVERRIDE)
    assert states(shop) == ["behind", "ready", "ready", "behind"]


def test_a_value_in_a_groups_file_is_behind_on_that_group(shop):
    edit(shop.repo / "gitopsmith.yaml", "      shops:", OVERRIDE.replace("1.0.0", "2.0.0"))
    assert states(shop) == ["ready", "behind", "behind", "ready"]
