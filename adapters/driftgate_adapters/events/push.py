"""`POST /push`: the webhook that GitHub and GitLab call when a repository changes."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from aiohttp import web

from driftgate_adapters.backends._shared.repository import TargetClone
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.git.paths import affects
from driftgate_adapters.git.settings import host_and_path
from driftgate_adapters.web.server import refuse
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.workflows.drift.scan import request_scan
from driftgate_core.workflows.runtime.context import Context

# GitHub sends nothing larger.
_LARGEST_BODY = 25 * 2**20
# GitHub lists this many commits at most. GitLab says how many it left out.
_MOST_COMMITS = 2048


@dataclass(frozen=True)
class Push:
    repositories: set[tuple[str, str]]
    # What a target's `ref` may call the ref that was pushed.
    refs: set[str]
    # None where the event doesn't list them all.
    files: set[str] | None
    is_tag: bool


def _repository_id(url: str) -> tuple[str, str]:
    host, path = host_and_path(url)
    return host, path.lower()


def _read(event: Any) -> Push:
    project, ref, commits = (
        event.get("project") or event["repository"],
        event["ref"],
        event["commits"],
    )
    urls = (project.get(key) for key in ("clone_url", "ssh_url", "git_http_url", "git_ssh_url"))
    refs = {ref, ref.split("/", 2)[-1]}
    refs.discard("HEAD")
    if ref == f"refs/heads/{project.get('default_branch')}":
        refs.add("HEAD")
    files = {
        str(name)
        for commit in commits
        for key in ("added", "modified", "removed")
        for name in commit[key]
    }
    truncated = event.get("total_commits_count", 0) > len(commits) or len(commits) >= _MOST_COMMITS
    lists_all_files = files and not truncated and not event.get("forced")
    repositories = {_repository_id(url) for url in urls if url}
    return Push(
        repositories, refs, files if lists_all_files else None, ref.startswith("refs/tags/")
    )


class Webhook:
    def __init__(
        self,
        ctx: Context,
        secret: str,
        targets: Mapping[str, TargetSettings],
        provisions: Mapping[str, Provisions],
    ) -> None:
        self._ctx, self._secret = ctx, secret.encode()
        self._targets, self._provisions = targets, provisions

    def _is_authentic(self, headers: Mapping[str, str], body: bytes) -> bool:
        signature = f"sha256={hmac.new(self._secret, body, hashlib.sha256).hexdigest()}"
        expected = {"X-Hub-Signature-256": signature.encode(), "X-Gitlab-Token": self._secret}
        return any(
            hmac.compare_digest(headers.get(name, "").encode(errors="replace"), value)
            for name, value in expected.items()
        )

    async def _touches(self, push: Push, name: str) -> bool:
        target = self._targets[name]
        if not (target.git and target.has_drift):
            return False
        if (
            _repository_id(target.git.url) not in push.repositories
            or target.git.ref not in push.refs
        ):
            return False
        try:
            clone = TargetClone(target, self._provisions[name])
            if push.is_tag and clone.follows_a_branch:
                return False
            if push.files is None:
                return True
            commit = await clone.last_fetched()
            paths = target.watched_paths(self._provisions[name])
            watched = await clone.reach(commit, paths) if commit else {"."}
        except BackendError:
            # The scan will say what is wrong.
            return True
        return affects(push.files, watched)

    async def handle(self, request: web.Request) -> web.Response:
        try:
            body = await request.clone(client_max_size=_LARGEST_BODY).read()
        except web.HTTPRequestEntityTooLarge:
            return refuse(413, f"A body can have {_LARGEST_BODY >> 20} MB at most.")
        if not self._is_authentic(request.headers, body):
            return refuse(401, "Give the webhook DRIFTGATE_PUSH_SECRET as its secret.")
        kind = request.headers.get("X-GitHub-Event") or request.headers.get("X-Gitlab-Event")
        touched: list[str] = []
        if kind in ("push", "Push Hook", "Tag Push Hook"):
            try:
                as_form = request.content_type == "application/x-www-form-urlencoded"
                push = _read(json.loads(parse_qs(body.decode())["payload"][0] if as_form else body))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return refuse(400, "That isn't a push event of GitHub or GitLab.")
            touched = [name for name in self._targets if await self._touches(push, name)]
        try:
            await request_scan(self._ctx, touched)
        except Refusal:
            return refuse(503, "The push couldn't be stored.")
        return web.json_response({"status": "ok", "targets": touched})
