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
_HEARTBEAT, _IDENTIFY, _RESUME, _HELLO, _ACK = 1, 2, 6, 10, 11
_PRIVILEGED = 1 << 1 | 1 << 8 | 1 << 15


class Gateway:
    def __init__(self):
        self.url, self.down = "", False
        self.sockets, self.commands = [], None

    async def api(self, request):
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
        return self.url.replace("http", "ws") + "/socket"

    async def socket(self, request):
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
async def open_gateway():
    gateway = Gateway()
    routes = [web.route("*", "/api/{path:.*}", gateway.api), web.get("/socket", gateway.socket)]
    async with serving(routes) as gateway.url:
        yield gateway
