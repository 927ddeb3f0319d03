"""List a repository's tags in an OCI registry, with the login that Helm or Docker has for it."""

import base64
import json
import os
import re
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import Request, urlopen

from gitopsmith.base.trees import find
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.system import programs

_MOST_PAGES, _SECONDS = 1000, 30
_DOCKER_HUB = ("docker.io", "registry-1.docker.io", "index.docker.io")


def tags(address: str) -> list[str]:
    """Of `HOST/PATH`."""
    host, _, path = address.partition("/")
    try:
        return _all_pages("registry-1.docker.io" if host in _DOCKER_HUB else host, path)
    except HTTPError as failure:
        help = f"for a private one, run `helm registry login {host}`" if failure.code < 404 else ""
        raise error(f"oci://{address} answers {failure.code} {failure.reason}", help=help) from None
    except (OSError, HTTPException, ValueError) as failure:
        raise error(f"cannot list the tags of oci://{address}: {failure}") from None


def _all_pages(host: str, path: str) -> list[str]:
    url, authorization, found = f"https://{host}/v2/{path}/tags/list", "", list[str]()
    for _ in range(_MOST_PAGES):
        try:
            page, link = _get(url, authorization)
        except HTTPError as failure:
            if failure.code != 401:
                raise
            authorization = _authorize(host, path, failure.headers.get("WWW-Authenticate", ""))
            page, link = _get(url, authorization)
        found += map(str, find(page, ["tags"]) or ())
        if not (following := re.search(r'<([^>]*)>\s*;\s*rel="?next', link)):
            return found
        url = urljoin(url, following[1])
        if urlsplit(url)[:2] != ("https", host):
            raise ValueError("its next page is on another host")
    raise ValueError(f"it has more than {_MOST_PAGES:,} pages")


def _get(url: str, authorization: str) -> tuple[Any, str]:
    """The answer, and its Link header."""
    request = Request(url)
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    with urlopen(request, timeout=_SECONDS) as response:
        return json.load(response), response.headers.get("Link", "")


def _authorize(host: str, path: str, challenge: str) -> str:
    """Most registries want a token, even where anyone may read."""
    login = _login(host)
    basic = login and f"Basic {login}"
    if not challenge.lower().startswith("bearer"):
        return basic
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    realm = fields.get("realm", "")
    if not realm.startswith("https://"):
        raise ValueError("it asks for a token from an address without TLS")
    query = urlencode({"service": fields.get("service", host), "scope": f"repository:{path}:pull"})
    answer, _ = _get(f"{realm}{'&' if '?' in realm else '?'}{query}", basic)
    return f"Bearer {find(answer, ['token']) or find(answer, ['access_token'])}"


def _login(host: str) -> str:
    """`USER:PASSWORD` in base64, or nothing."""
    name = "https://index.docker.io/v1/" if host in _DOCKER_HUB else host
    for config in _configs():
        if stored := find(config, ["auths", name, "auth"]):
            return str(stored)
        if helper := find(config, ["credHelpers", name]) or find(config, ["credsStore"]):
            with suppress(GitopsmithError):  # it has none for this host
                command = [f"docker-credential-{helper}", "get"]
                kept = json.loads(programs.run(command, Path.home(), "", None, feed=name.encode()))
                return base64.b64encode(f"{kept['Username']}:{kept['Secret']}".encode()).decode()
    return ""


def _configs() -> list[Any]:
    paths = [Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")]
    with suppress(GitopsmithError):  # without Helm, there is no login of Helm's
        said = programs.run(["helm", "env", "HELM_REGISTRY_CONFIG"], Path.cwd(), "", None)
        paths.insert(0, Path(os.fsdecode(said.strip())))
    return [json.loads(path.read_bytes() or b"{}") for path in paths if path.is_file()]
