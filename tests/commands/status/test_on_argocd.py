import os

import pytest

from support.release_stories import every_state, release_and_rollback, renames
from support.releasing import live
from support.tools import ARGOCD_ON_DEMAND


@pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
def test_a_release_goes_through_its_stages_and_back_and_renames_touch_nothing(tmp_path, version):
    with live(tmp_path, "argocd", version) as shop:
        release_and_rollback(shop)
        renames(shop)
        kubectls_own_failures_are_told_apart(shop)


def kubectls_own_failures_are_told_apart(shop):
    def said(*args):
        return shop.status(*args, codes=(1,), with_errors=True)

    assert "kubectl does not know the context other" in said("--context", "other")
    shop.kubectl("local", "config", "set-credentials", "nobody", "--token=wrong")
    shop.kubectl("local", "config", "set-context", "other", "--cluster=lab", "--user=nobody")
    assert "no access to applications" in said("--context", "other")
    shop.kubectl("local", "config", "set-cluster", "off", "--server=https://127.0.0.1:9")
    shop.kubectl("local", "config", "set-context", "other", "--cluster=off")
    assert "cannot reach the cluster of the context other" in said("--context", "other")
    assert "the current context has no Fleet" in said("--engine", "fleet")


# CI has the time only for the recording of this, in test_recorded.py.
if os.environ.get("RECORD") or len(ARGOCD_ON_DEMAND) > 1:

    @pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
    def test_every_state_is_seen(tmp_path, version):
        with live(tmp_path, "argocd", version) as shop:
            every_state(shop)
