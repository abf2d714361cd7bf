"""Delivering a patch as a branch and a pull request on GitHub."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.repository import TargetClone
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.git.settings import GitSettings, host_and_path
from driftgate_adapters.patches.delivery import Delivery, Parcel
from driftgate_adapters.web.client import open_client_via
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.text import clip

_LONGEST_BODY = 60_000
_TIMEOUT_SECONDS = 30


def _summary_lines(patch: Patch) -> Iterator[str]:
    yield from (f"Security: this puts in the code {each}." for each in patch.weakens)
    yield from (f"{address}: {text}" for address, text in patch.done.items())
    yield f"Tried first: {patch.proof}"
    yield from (f"Not in the patch: {address}: {text}" for address, text in patch.left.items())


def _body(patch: Patch) -> str:
    """Return the pull request's body.

    It is fenced, so it can't mention anyone or close an issue.
    """
    text = clip("\n".join(_summary_lines(patch)), _LONGEST_BODY)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"Made by driftgate.\n\n{fence}text\n{text}\n{fence}\n"


def api_of(settings: GitSettings) -> str:
    """Return the root of the API: of GitHub.com, of GHE.com, or else of an Enterprise Server."""
    if settings.api_url:
        return settings.api_url
    host = host_and_path(settings.url)[0]
    if hosted := re.fullmatch(r"(?:ssh\.|www\.)?(github\.com|[\w-]+\.ghe\.com)", host):
        return f"https://api.{hosted[1]}/"
    return f"{settings.site()}/api/v3/"


class GitHub(Delivery):
    def __init__(self, target: TargetSettings, provisions: Provisions) -> None:
        super().__init__(target, provisions)
        self._clone = clone = TargetClone(target, provisions)
        self._project = clone.settings.project or host_and_path(clone.settings.url)[1]
        self._pulls = f"{api_of(clone.settings)}repos/{self._project}/pulls"

    async def _call(self, method: str, rest: str, body: Any = None) -> Any:
        headers = {
            "Authorization": f"Bearer {self._clone.token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        route = await self._clone.git.route_to(self._pulls)
        async with open_client_via(route.proxy, route.ca_file) as client:
            status, raw = await client.request(
                method, self._pulls + rest, headers=headers, body=body, seconds=_TIMEOUT_SECONDS
            )
        try:
            answer = nesting.load_json(raw, "GitHub's answer")
            if status < 300:
                return answer
            details = (
                error.get("message", "")
                for error in answer.get("errors", ())
                if isinstance(error, dict)
            )
            text = " ".join([answer["message"], *details])
        except (ValueError, LookupError, TypeError, AttributeError):
            text = "Is git.api_url right?"
        if status in (401, 403, 404):
            text += (
                f". The token must be able to write contents and pull requests of {self._project}."
            )
        raise BackendError(
            f"GitHub answered {status}: {clip(self._clone.redactor.text(text), 400)}"
        )

    async def _base(self, checkout: Path) -> str:
        clone, ref = self._clone, self._clone.settings.ref
        wanted = ref if ref == "HEAD" else f"refs/heads/{ref.removeprefix('refs/heads/')}"
        listed = await clone.git.run("ls-remote", "--symref", "--", clone.url, wanted, cwd=checkout)
        if not (found := re.search(r"refs/heads/(\S+)", listed)):
            raise BackendError(f"A pull request needs git.ref to be a branch, and {ref} isn't.")
        return found[1]

    async def _push(self, checkout: Path, title: str, branch: str) -> None:
        git = self._clone.git
        for key, value in (("user.name", "driftgate"), ("user.email", "driftgate@localhost")):
            if (await git.attempt("config", key, cwd=checkout)).code:
                git.configure(key, value)
        await git.run("commit", "--quiet", "--no-verify", f"--message={title}", cwd=checkout)
        onto = f"+HEAD:refs/heads/{branch}"
        await git.run("push", "--quiet", "--no-verify", "--", self._clone.url, onto, cwd=checkout)

    async def send(self, parcel: Parcel) -> Sent:
        assert parcel.checkout, "the settings insist on git"
        branch, title = f"driftgate/{parcel.name}", parcel.patch.title
        head = f"{self._project.partition('/')[0]}:{branch}"
        # Someone may have added to an open one, so its branch is left alone.
        if not (pulls := await self._call("GET", "?" + urlencode({"head": head, "state": "open"}))):
            base = await self._base(parcel.checkout)
            title = f"{title}: {self.provisions.digest.target}"
            await self._push(parcel.checkout, title, branch)
            request = {"title": title, "head": branch, "base": base, "body": _body(parcel.patch)}
            pulls = [await self._call("POST", "", request)]
        number = int(pulls[0]["number"])
        return Sent(f"pull request {number}", str(pulls[0]["html_url"]), str(number))

    async def is_open(self, ticket: str) -> bool:
        return bool((await self._call("GET", f"/{ticket}"))["state"] == "open")
