"""Fixtures for the tests that run Helm."""

import os

import pytest

from support.programs import need
from support.servers import ChartServer
from support.tools import HELM


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the cache or the logins of whoever runs it."""
    for name in [name for name in os.environ if name.startswith("HELM_")]:
        monkeypatch.delenv(name)
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "home" / name))


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def each_helm(request, monkeypatch):
    need(HELM[request.param] / "helm")
    monkeypatch.setenv("PATH", str(HELM[request.param]), prepend=os.pathsep)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ChartServer(tmp_path / "server") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def root(tmp_path):
    return tmp_path / "repo"
