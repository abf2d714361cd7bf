"""Discord's refusals and limits that simcord doesn't have."""

import re
from contextlib import contextmanager
from json import dumps
from unittest.mock import patch

from simcord.backend.errors import BackendError
from simcord.http import router


def command_problems(command):
    """Yields each way in which a slash command breaks Discord's limits."""

    def parts(part):
        yield part
        for option in part.get("options", ()):
            yield from parts(option)

    if sum(len(it["name"] + it["description"]) for it in parts(command)) > 8000:
        yield "more than 8000 characters"
    for part in parts(command):
        name, options = part["name"], part.get("options", [])
        required = [it.get("required", False) for it in options]
        if not re.fullmatch(r"[-_a-z0-9]{1,32}", name) or not 0 < len(part["description"]) <= 100:
            yield f"{name}: a bad name or description"
        if len(options) > 25 or len({it["name"] for it in options}) < len(options):
            yield f"{name}: more than 25 options, or one twice"
        if required != sorted(required, reverse=True):
            yield f"{name}: a required option after an optional one"


class Rules:
    def __init__(self):
        # The status and code that every upload gets, such as (403, 400001).
        self.uploads = None
        # What AutoMod blocks, in messages and in threads' names.
        self.blocked_word = None

    def check(self, backend, method, path, body, files):
        """Raises Discord's refusal, or returns the body as Discord would keep it."""
        if method == "PUT" and path.endswith("/commands"):
            for problem in (problem for it in body for problem in command_problems(it)):
                raise BackendError(400, 50035, f"Invalid Form Body: {problem}")
        if method not in ("POST", "PATCH") or not isinstance(body, dict):
            return body
        found = re.fullmatch(r"/channels/(\d+)/messages/?\d*", path)
        channel = backend.channels.get(int(found[1])) if found else None
        if found and channel is None:
            return body
        if files and self.uploads:
            raise BackendError(*self.uploads, "The upload is refused")
        if self.blocked_word and self.blocked_word in dumps(body) and path.startswith("/channels"):
            code = 200001 if path.endswith("/threads") else 200000
            raise BackendError(400, code, "Blocked by automatic moderation")
        if channel and channel.guild_id:
            return _permitted(backend, channel, method, body, files)
        return body


def _permitted(backend, channel, method, body, files):
    def lacks(permission):
        try:
            backend.require_permissions(
                channel.guild_id, backend.bot_user.id, channel.id, permission
            )
        except BackendError:
            return True
        return False

    if files and lacks("attach_files"):
        raise BackendError(403, 50013, "Missing Permissions")
    if body.get("message_reference") and lacks("read_message_history"):
        raise BackendError(400, 160002, "Cannot reply without permission to read message history")
    if body.get("embeds") and lacks("embed_links"):
        # The API's docs are silent here. Its issue tracker reports both of these.
        if method == "POST" and not (body.get("content") or body.get("components") or files):
            raise BackendError(403, 50013, "Missing Permissions")
        return {**body, "embeds": []}
    return body


@contextmanager
def enforced():
    rules, dispatch = Rules(), router.dispatch

    def checked(backend, method, path, *, json=None, files=None, **rest):
        json = rules.check(backend, method, path, json, files)
        return dispatch(backend, method, path, json=json, files=files, **rest)

    with patch.object(router, "dispatch", checked):
        yield rules
