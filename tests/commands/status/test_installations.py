"""`status` on two installations, of which one is played by what a real engine answered."""

import json

import pytest

from support import edit, run, write
from support.releasing import Replayed

# The recording has the first installation. The context `far` cannot be reached until it is `up`.
_KUBECTL = """#!/bin/sh
echo "$@" >>{folder}/calls
case "$*" in *--context=far*)
  test -e {folder}/up && exec echo '{{"items": []}}'
  echo "connection refused" >&2; exit 1;;
esac
exec cat {folder}/answers/"$2"
"""
_INSTALLATIONS = """installations:
  first: {path: deploy, context: near}
  second: {context: far}
groups:
  pi: {selector: {matchLabels: {hardware: pi}}}
  any-shop: {selector: {matchLabels: {kind: shop}}}
  at-first: {installation: first}
"""


@pytest.fixture(params=["fleet", "argocd"])
def shop(request, tmp_path, monkeypatch):
    monkeypatch.setattr("gitopsmith.commands.status.PAUSE", 0)
    shop = Replayed(tmp_path, request.param, monkeypatch)
    shop.answer("ready")
    write(tmp_path, {"bin/kubectl": _KUBECTL.format(folder=tmp_path)})
    path = shop.repo / "gitopsmith.yaml"
    edit(path, "groups:\n  production:\n", _INSTALLATIONS + "  production: {installation: first}\n")
    edit(
        path, "  staging:\n", "  staging: {groups: [at-first]}\n  remote: {installation: second}\n"
    )
    edit(path, "shops: {selector:", "shops: {groups: [at-first], selector:")
    edit(path, "    overrides:\n", "    overrides:\n      prod-us: {hold: INC-123}\n")
    shop.edit("generate")
    return shop


def status(shop, *args, code):
    return run("status", "-f", shop.repo, *args, code=code)


def states(shop, *args, code):
    rows = json.loads(status(shop, "--format", "json", *args, code=code).stdout)
    return {row["cluster"]: row["state"] for row in rows}


def test_an_installation_that_cannot_be_reached_fails_beside_the_others(shop):
    ready = dict.fromkeys(["staging", "prod-eu", "prod-us", "shops"], "ready")
    assert states(shop, code=1) == ready | {"remote": "failed"}
    said = status(shop, code=1).stdout
    assert (
        "the installation second was not seen: cannot reach the cluster of the context far" in said
    )
    assert "held: api on prod-us\n  INC-123\n" in said


def test_only_the_wanted_installation_is_asked(shop):
    assert "remote" not in states(shop, "--installation", "first", code=0)
    [row] = json.loads(status(shop, "--cluster=prod-us", "--format=json", code=0).stdout)
    assert row["hold"] == "INC-123"
    calls = (shop.folder / "calls").read_text().splitlines()
    assert all("--context=near " in call for call in calls)
    assert "add --installation" in status(shop, "--context", "near", code=1).stderr
    assert "the context far" in status(shop, "--cluster=staging", "--context=far", code=1).stderr


def test_waiting_asks_each_installation_again(shop, monkeypatch):
    monkeypatch.setattr("gitopsmith.commands.status.sleep", lambda _: (shop.folder / "up").touch())
    clock = iter(range(100))
    monkeypatch.setattr("gitopsmith.commands.status.monotonic", lambda: next(clock))
    assert states(shop, "--wait", "--timeout", "4", code=1)["remote"] == "missing"
