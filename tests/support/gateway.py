"""Just enough of Discord's login and gateway, on loopback, for a real server to connect to.

simcord replaces the client's connection, so it can't test keeping one.
"""

from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.loopback import serving

TOKEN = "discord-stand-in"
_USER = {"id": "1", "username": "driftgate", "discriminator": "0", "avatar": None, "bot": True}
_APPLICATION = {
    **dict.fromkeys(("name", "description", "verify_key"), ""),
    "id": "2",
    "icon": None,
    "bot_public": False,
    "bot_require_code_grant": False,
    "owner": _USER,
    "flags": 0,
}
_MESSAGE = {"id": "10", "channel_id": "9", "type": 0, "author": _USER}
_HEARTBEAT, _IDENTIFY, _RESUME, _HELLO, _ACK = 1, 2, 6, 10, 11
_PRIVILEGED = 1 << 1 | 1 << 8 | 1 << 15


class Gateway:
    def __init__(self):
        self.url, self.down = "", False
        self.sockets, self.commands = [], None
        # Each request's path, and the port that it came from.
        self.callers = []

    def _note(self, request):
        self.callers.append((request.path, request.transport.get_extra_info("peername")[1]))

    async def slash(self, verb):
        """Someone types `/driftgate VERB` in a direct message."""
        user = {**_USER, "id": "7", "username": "ana", "bot": False}
        options = [{"type": 1, "name": verb}]
        interaction = {
            "id": "8",
            "application_id": _APPLICATION["id"],
            "type": 2,
            "token": "interaction",
            "version": 1,
            "attachment_size_limit": 10 * 2**20,
            "user": user,
            "channel": {"id": "9", "type": 1, "recipients": [user]},
            "data": {"id": "3", "type": 1, "name": "driftgate", "options": options},
        }
        event = {"op": 0, "s": 2, "t": "INTERACTION_CREATE", "d": interaction}
        await self.sockets[-1].send_json(event)

    async def api(self, request):
        self._note(request)
        # An interaction's token is in the path.
        if request.path.endswith("/callback"):
            return _json({"interaction": {"id": "8", "type": 2}})
        if request.path.endswith("/@original"):
            return _json({**await request.json(), **_MESSAGE})
        if request.headers.get("Authorization") != f"Bot {TOKEN}":
            return _json({"code": 0, "message": "401: Unauthorized"}, 401)
        if request.method == "PUT":
            self.commands = await request.json()
        answers = {
            "users/@me": _USER,
            "oauth2/applications/@me": _APPLICATION,
            "applications/2/commands": [],
            "gateway/bot": {"url": self.socket_url, "shards": 1, "session_start_limit": {}},
        }
        found = answers.get(request.match_info["path"])
        if self.down or found is None:
            return _json({"code": 50001, "message": "Missing Access"}, 403)
        return _json(found)

    @property
    def socket_url(self):
        """As Discord's does, the gateway has a different host name from the API."""
        return self.url.replace("http", "ws").replace("127.0.0.1", "localhost") + "/socket"

    async def socket(self, request):
        self._note(request)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": _HELLO, "d": {"heartbeat_interval": 41250}})
        async for message in socket:
            op, data = (message.json()[key] for key in ("op", "d"))
            if op == _HEARTBEAT:
                await socket.send_json({"op": _ACK})
            elif op == _IDENTIFY and data["intents"] & _PRIVILEGED:
                await socket.close(code=4014)
            elif op in (_IDENTIFY, _RESUME):
                ready = {"user": _USER, "guilds": [], "session_id": "s"}
                ready["resume_gateway_url"] = self.socket_url
                event = "READY" if op == _IDENTIFY else "RESUMED"
                await socket.send_json({"op": 0, "s": 1, "t": event, "d": ready})
                self.sockets.append(socket)
        return socket


def _json(body, status=200):
    # discord.py reads JSON only where the type has no charset.
    text = web.json_response(body).body
    return web.Response(body=text, status=status, content_type="application/json")


@asynccontextmanager
async def open_gateway(tls=None):
    gateway = Gateway()
    routes = [web.route("*", "/api/{path:.*}", gateway.api), web.get("/socket", gateway.socket)]
    async with serving(routes, tls) as gateway.url:
        yield gateway
