"""List a repository's tags in an OCI registry, with the login that Helm or Docker has for it.

Helm cannot be asked: it passes over each tag that starts with a v, and so names an older version.
"""

import base64
import json
import os
import re
import time
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import plain_map, text_map
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.system import programs

_MOST_PAGES = 1000
_SECONDS = 30
_PAUSES = (1, 2, 4)  # seconds, before each further try at a registry that is busy
_DOCKER_HUB = ("docker.io", "registry-1.docker.io", "index.docker.io")


class _Login(NamedTuple):
    basic: str = ""  # USER:PASSWORD in base64
    identity_token: str = ""  # what a login through OAuth leaves in place of a password


def tags(address: str) -> list[str]:
    """All tags of the repository at `HOST/PATH`."""
    host, _, path = address.partition("/")
    try:
        return _all_pages("registry-1.docker.io" if host in _DOCKER_HUB else host, path)
    except HTTPError as failure:
        help = f"for a private one, run `helm registry login {host}`" if failure.code < 404 else ""
        raise error(f"oci://{address} answers {failure.code} {failure.reason}", help=help) from None
    except (OSError, HTTPException, ValueError) as failure:
        raise error(f"cannot list the tags of oci://{address}: {failure}") from None


def _all_pages(host: str, path: str) -> list[str]:
    url = f"https://{host}/v2/{path}/tags/list"
    authorization = ""
    names: list[str] = []
    for _ in range(_MOST_PAGES):
        try:
            page, link = _ask(url, authorization)
        except HTTPError as failure:
            if failure.code != 401:
                raise
            authorization = _authorize(host, path, failure.headers.get("WWW-Authenticate", ""))
            page, link = _ask(url, authorization)
        names += map(str, find(page, ["tags"]) or ())
        if not (following := re.search(r'<([^>]*)>\s*;\s*rel="?next', link)):
            return names
        url = urljoin(url, following[1])
        if urlsplit(url)[:2] != ("https", host):
            raise ValueError("its next page is on another host")
    raise ValueError(f"it has more than {_MOST_PAGES:,} pages")


def _ask(url: str, authorization: str = "", form: bytes | None = None) -> tuple[Any, str]:
    """The JSON that a server answers with, and its Link header."""
    pauses = list(_PAUSES)
    while True:
        request = Request(url, form, {"Authorization": authorization} if authorization else {})
        try:
            with build_opener(_LoginStaysOnHost).open(request, timeout=_SECONDS) as response:
                return json.load(response), response.headers.get("Link", "")
        except HTTPError as failure:
            if failure.code != HTTPStatus.TOO_MANY_REQUESTS or not pauses:
                raise
        time.sleep(pauses.pop(0))


class _LoginStaysOnHost(HTTPRedirectHandler):
    """Follows a redirect, but takes the login along only to the same scheme, host and port."""

    def redirect_request(self, req: Request, *answer: Any, **details: Any) -> Request | None:
        following = super().redirect_request(req, *answer, **details)
        if following and urlsplit(following.full_url)[:2] != urlsplit(req.full_url)[:2]:
            following.remove_header("Authorization")
        return following


def _authorize(host: str, path: str, challenge: str) -> str:
    """The Authorization header that meets a challenge. Most registries want a token of anyone."""
    login = _login(host)
    basic = login.basic and f"Basic {login.basic}"
    if not challenge.lower().startswith("bearer"):
        return basic
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    realm = fields.get("realm", "")
    if not realm.startswith("https://"):
        raise ValueError("it asks for a token from an address without TLS")
    query = {"service": fields.get("service", host), "scope": f"repository:{path}:pull"}
    if login.identity_token:
        grant = {"grant_type": "refresh_token", "refresh_token": login.identity_token}
        form = urlencode(query | grant | {"client_id": "gitopsmith"})
        answer, _ = _ask(realm, form=form.encode())
    else:
        answer, _ = _ask(f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}", basic)
    return f"Bearer {find(answer, ['token']) or find(answer, ['access_token'])}"


def _login(host: str) -> _Login:
    """The stored login for a host. A helper's outranks one in the file, which may be stale."""
    name = "https://index.docker.io/v1/" if host in _DOCKER_HUB else host
    for config in _configs():
        if helper := find(config, ["credHelpers", name]) or find(config, ["credsStore"]):
            with suppress(GitopsmithError):  # it has none for this host
                return _from_helper(helper, name)
        auths = plain_map(find(config, ["auths"]))
        as_urls = [key for key in auths if urlsplit(key).netloc == host]
        for key in [name, *as_urls]:
            stored = text_map(auths.get(key))
            login = _Login(stored.get("auth", ""), stored.get("identitytoken", ""))
            if any(login):
                return login
    return _Login()


def _from_helper(helper: str, name: str) -> _Login:
    command = [f"docker-credential-{helper}", "get"]
    kept = json.loads(programs.run(command, Path.home(), "", None, feed=name.encode()))
    if kept["Username"] == "<token>":
        return _Login(identity_token=kept["Secret"])
    return _Login(base64.b64encode(f"{kept['Username']}:{kept['Secret']}".encode()).decode())


def _configs() -> list[Any]:
    paths = [Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")]
    with suppress(GitopsmithError):  # without Helm, there is no login of Helm's
        said = programs.run(["helm", "env", "HELM_REGISTRY_CONFIG"], Path.cwd(), "", None)
        paths.insert(0, Path(os.fsdecode(said.strip())))
    return [json.loads(path.read_bytes() or b"{}") for path in paths if path.is_file()]
