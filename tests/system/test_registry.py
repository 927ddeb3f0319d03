"""The logins that Helm takes, and the answers that it gets over."""

import base64
import json
import os
from urllib.parse import parse_qs

import pytest

from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.system import registry
from support import write
from support.servers import ChartServer

TAGS = ["1.0.0", "v1.1.0", "1.2.0"]
LIST = "/v2/app/tags/list"


class Registry(ChartServer):
    """It gives the answers in `first` before its own, and notes each request's Authorization."""

    def __init__(self, folder):
        super().__init__(folder, login="me:hunter2")
        self.tags[LIST] = TAGS
        self.first, self.authorizations = {}, []

    def answer(self, request):
        authorization = request.headers.get("Authorization")
        self.authorizations.append(authorization)
        if request.command == "POST":
            form = parse_qs(request.rfile.read(int(request.headers["Content-Length"])).decode())
            is_known = [form["grant_type"], form["refresh_token"]] == [["refresh_token"], ["mine"]]
            return (200, {}, b'{"access_token": "granted"}') if is_known else (401, {}, b"")
        if authorization == "Bearer granted" and self.first.get(request.path):
            return self.first[request.path].pop(0)
        return super().answer(request)


def auth(login):
    return {"auth": base64.b64encode(login.encode()).decode()}


@pytest.fixture
def server(tmp_path, monkeypatch):
    with Registry(tmp_path / "server") as server:
        homes = {"XDG_CONFIG_HOME": str(tmp_path), "DOCKER_CONFIG": str(tmp_path)}
        for name, value in (server.env | homes).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("HELM_REGISTRY_CONFIG", raising=False)
        monkeypatch.setattr(registry, "_PAUSES", (0, 0))
        store(tmp_path, auths={server.host: auth("me:hunter2")})
        yield server


def store(folder, **config):
    write(folder, {"config.json": json.dumps(config)})


def tags(server):
    return registry.tags(f"{server.host}/app")


@pytest.mark.parametrize("key", ["{}", "https://{}", "https://{}/v2/"])
@pytest.mark.parametrize("login", [auth("me:hunter2"), auth("00:") | {"identitytoken": "mine"}])
def test_a_login_in_the_file_is_used(tmp_path, server, key, login):
    store(
        tmp_path, auths={"https://other.example.com": auth("a:b"), key.format(server.host): login}
    )
    assert tags(server) == TAGS


@pytest.mark.parametrize(("user", "secret"), [("me", "hunter2"), ("<token>", "mine")])
def test_a_helper_outranks_a_stale_login(tmp_path, server, monkeypatch, user, secret):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("support.programs._search_path", os.environ["PATH"])  # it has the helper
    kept = json.dumps({"Username": user, "Secret": secret})
    write(tmp_path, {"docker-credential-test": f"#!/bin/sh\necho '{kept}'\n"})
    (tmp_path / "docker-credential-test").chmod(0o755)
    store(tmp_path, auths={server.host: auth("me:stale")}, credHelpers={server.host: "test"})
    assert tags(server) == TAGS


def test_the_login_follows_a_redirect_on_the_same_host(server):
    server.tags["/moved"] = ["2.0.0"]
    server.first[LIST] = [(307, {"Location": "/moved"}, b"")]
    assert tags(server) == ["2.0.0"]


def test_the_login_does_not_follow_a_redirect_to_another_host(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    elsewhere = server.host.replace("127.0.0.1", "localhost")
    server.first[LIST] = [(307, {"Location": f"https://{elsewhere}{LIST}"}, b"")]
    with pytest.raises(GitopsmithError, match="answers 401"):
        tags(server)
    assert server.authorizations[-2:] == ["Bearer granted", None]


def test_a_busy_registry_is_asked_again_but_not_for_ever(server):
    server.first[LIST] = [(429, {}, b"")] * 2
    assert tags(server) == TAGS
    server.first[LIST] = [(429, {}, b"")] * 3
    with pytest.raises(GitopsmithError, match="answers 429"):
        tags(server)
