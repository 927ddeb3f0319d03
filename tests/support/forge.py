"""The comments of one pull or merge request, as GitHub or GitLab serves them, on loopback."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

from support.servers import Server

TOKEN = "a-token"
_ROUTES = {
    "github": ("/repos/acme/shop/issues/7/comments", "PATCH", "/repos/acme/shop/issues/comments"),
    "gitlab": ("/projects/3/merge_requests/7/notes", "PUT", "/projects/3/merge_requests/7/notes"),
}


class Forge(Server):
    """`env` is a job's. While `failing` is a status, every answer has it."""

    def __init__(self, name, folder):
        self.name, self.comments, self.requests, self.failing = name, [], [], None
        self._http = HTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        url = f"http://127.0.0.1:{self._http.server_port}"
        self.event, self.summary = folder / "event.json", folder / "summary.md"
        self.env = {"no_proxy": "127.0.0.1", "GITHUB_REPOSITORY": "", "GITHUB_STEP_SUMMARY": ""}
        if name == "github":
            self.opened_from("acme/shop")
            self.token_name = "GITHUB_TOKEN"
            self.env |= {"GITHUB_API_URL": url, "GITHUB_REPOSITORY": "acme/shop"}
            self.env |= {
                "GITHUB_EVENT_PATH": str(self.event),
                "GITHUB_STEP_SUMMARY": str(self.summary),
            }
        else:
            self.token_name = "COMMENT_TOKEN"
            self.env |= {"CI_API_V4_URL": url, "CI_MERGE_REQUEST_PROJECT_ID": "3"}
            self.env |= {"CI_MERGE_REQUEST_IID": "7"}
        self.env[self.token_name] = TOKEN

    def opened_from(self, repo):
        request = {"number": 7, "head": {"repo": {"full_name": repo}}}
        self.event.write_text(json.dumps({"pull_request": request}))

    def add(self, body, is_ours=False):
        author = {"id": 1, "type": "Bot"} if is_ours else {"id": 2, "type": "User"}
        key = "user" if self.name == "github" else "author"
        self.comments.append({"id": len(self.comments), "body": body, key: author})
        return self.comments[-1]

    def answer(self, method, address, login, data):
        self.requests.append(method)
        listing, editing, single = _ROUTES[self.name]
        if self.failing or login != f"Bearer {TOKEN}":
            return self.failing or 401, {}
        if (method, address.path) == ("GET", "/user"):
            return (403, {}) if self.name == "github" else (200, {"id": 1})
        if (method, address.path) == ("GET", listing):
            size, page = (int(parse_qs(address.query)[key][0]) for key in ("per_page", "page"))
            return 200, self.comments[(page - 1) * size : page * size]
        if data and self.name == "github" and len(data["body"]) > 65_536:
            return 422, {}
        if (method, address.path) == ("POST", listing):
            return 201, self.add(data["body"], is_ours=True)
        parent, _, number = address.path.rpartition("/")
        if (method, parent) == (editing, single):
            self.comments[int(number)]["body"] = data["body"]
            return 200, self.comments[int(number)]
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        data = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        login = self.headers.get("Authorization")
        status, answer = self.server.owner.answer(self.command, urlsplit(self.path), login, data)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *args):
        pass
