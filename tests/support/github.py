"""A stand-in for GitHub: real git over HTTP, and the three calls about pull requests.

Their parameters, required fields and statuses follow GitHub's OpenAPI description (24.0.0).
"""

import asyncio
import base64
import os
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.loopback import serving

TOKEN = "ghp_SECRET0token"
_FIELDS = {"title", "head", "head_repo", "base", "body", "maintainer_can_modify", "draft", "issue"}


def _error(status, message, *details):
    errors = [{"resource": "PullRequest", "code": "custom", "message": each} for each in details]
    body = {"message": message, "documentation_url": "", "errors": errors}
    return web.json_response(body, status=status)


class GitHub:
    def __init__(self, repository):
        self.repository, self.pulls, self.down = repository, [], False
        # The ports that calls to the API came from.
        self.api_callers = set()

    def git_table(self):
        return (
            f'git = {{ url = "{self.url}/team/infra.git", token_from = "GITHUB_TOKEN", '
            f'api_url = "{self.url}" }}'
        )

    def merge(self, number):
        pull = self.pulls[number - 1]
        self.repository.git("merge", "--no-edit", pull["head"])
        pull["state"] = "closed"

    async def git(self, request):
        basic = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
        if self.down or basic.partition(":")[2] != TOKEN:
            return web.Response(status=503 if self.down else 401)
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.repository.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/.git/{request.match_info['rest']}",
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
            "REMOTE_USER": "someone",
        }
        pipe = asyncio.subprocess.PIPE
        cgi = await asyncio.create_subprocess_exec(
            "git", "http-backend", env=env, stdin=pipe, stdout=pipe
        )
        head, _, body = (await cgi.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return web.Response(
            body=body, status=int(headers.pop("Status", "200")[:3]), headers=headers
        )

    async def api(self, request):
        assert request.headers["User-Agent"] and request.headers["X-GitHub-Api-Version"]
        self.api_callers.add(request.transport.get_extra_info("peername")[1])
        if self.down:
            return web.Response(status=503, text="<html>")
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return _error(401, "Bad credentials")
        if number := request.match_info.get("number"):
            return web.json_response(self.pulls[int(number) - 1])
        if request.method == "POST":
            return self._create(await request.json())
        owner, _, branch = request.query.get("head", "").partition(":")
        state = request.query.get("state", "open")
        # Without its owner, the filter is ignored.
        listed = (it for it in self.pulls if not branch or (owner, branch) == ("team", it["head"]))
        return web.json_response([it for it in listed if state in ("all", it["state"])])

    def _create(self, asked):
        branches = self.repository.git("branch", "--format=%(refname:short)").split()
        assert (
            asked.keys() <= _FIELDS and len(asked["title"]) <= 256 and len(asked["body"]) <= 2**16
        )
        if asked["head"] not in branches or asked["base"] not in branches:
            return _error(422, "Validation Failed", "invalid head or base")
        if any(it["head"] == asked["head"] and it["state"] == "open" for it in self.pulls):
            return _error(422, "Validation Failed", "A pull request already exists")
        number = len(self.pulls) + 1
        link = f"{self.url}/team/infra/pull/{number}"
        self.pulls.append({**asked, "number": number, "state": "open", "html_url": link})
        return web.json_response(self.pulls[-1], status=201)


@asynccontextmanager
async def open_github(repository, tls=None, api=""):
    """An Enterprise Server has its `api` under "/api/v3"."""
    hub, pulls = GitHub(repository), f"{api}/repos/team/infra/pulls"
    routes = [
        web.route("*", "/team/infra.git/{rest:.*}", hub.git),
        web.route("*", pulls, hub.api),
        web.get(pulls + "/{number}", hub.api),
    ]
    async with serving(routes, tls) as hub.url:
        yield hub
