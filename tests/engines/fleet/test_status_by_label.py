"""`status` on Fleet judges each real cluster by the variant that its labels give it."""

import json

import pytest

from support import edit, run
from support.releasing import Replayed

GROUPS = """\
groups:
  pi: {selector: {matchLabels: {hardware: pi}}}
  mesh: {selector: {matchLabels: {mesh: "true"}}}
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """The recorded estate, with two label groups that change nothing yet."""
    shop = Replayed(tmp_path, "fleet", monkeypatch)
    shop.answer("ready")
    edit(shop.repo / "gitopsmith.yaml", "groups:\n", GROUPS)
    return shop


def change(shop, old, new):
    edit(shop.repo / "gitopsmith.yaml", old, new)
    shop.edit("generate", "--allow-removal")


def rows_of_shops(shop, **labels):
    """Each row's cluster, service and state, once the real cluster shop-1 has these labels."""
    file = shop.folder / "answers/clusters.fleet.cattle.io"
    clusters = json.loads(file.read_text())
    [real] = [item for item in clusters["items"] if item["metadata"]["name"] == "shop-1"]
    real["metadata"]["labels"] = {"kind": "shop", **labels}
    file.write_text(json.dumps(clusters))
    rows = json.loads(run("status", "-f", shop.repo, "--format", "json", code=None).stdout)
    of_shops = (row for row in rows if row["cluster"].startswith("shops"))
    return [(row["cluster"], row["service"], row["state"]) for row in of_shops]


def test_a_change_to_one_variant_is_behind_only_on_its_clusters(shop):
    change(shop, "      shops:", "      pi: {values: {threads: 2}}\n      shops:")
    assert rows_of_shops(shop) == [("shops", "api", "ready")]
    assert rows_of_shops(shop, hardware="pi") == [("shops+pi", "api", "behind")]


def test_an_add_on_counts_only_where_a_cluster_asks_for_it(shop):
    change(shop, "services:\n", "services:\n  istio: {only: [mesh]}\n")
    assert rows_of_shops(shop) == [("shops", "api", "ready")]
    assert ("shops+mesh", "istio", "behind") in rows_of_shops(shop, mesh="true")


def test_an_entry_with_no_cluster_lacks_its_services_but_no_add_on(shop):
    change(shop, "services:\n", "services:\n  istio: {only: [mesh]}\n")
    assert rows_of_shops(shop, kind="kiosk") == [("shops", "api", "missing")]


def test_a_service_that_a_label_has_switched_off_is_left_over(shop):
    change(shop, "  api:\n", "  api:\n    except: [pi]\n")
    assert rows_of_shops(shop) == [("shops", "api", "ready")]
    assert rows_of_shops(shop, hardware="pi") == [("shops", "api", "leftover")]
