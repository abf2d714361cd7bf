"""Stand-ins for the services behind sinks, each with the limits that its documentation gives."""

import asyncio
import email
import email.policy
import json
import re
from base64 import b64encode
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.loopback import serving

ROUTING_KEY = "0a1b2c3d4e5f60718293a4b5c6d7e8f9"
GENIE_KEY = "5f0c2b1e-7d3a-4c69-9b84-2e6f1a0d8c37"


class HttpService:
    def __init__(self):
        # The requests that it accepted, and how many it got.
        self.received, self.requests = [], 0
        # Answers to give before it works again.
        self.failures = []
        # A word that it refuses a message for.
        self.forbidden = None
        # Cleared to make it hang.
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle(self, request):
        self.requests += 1
        raw = await request.read()
        await self.answering.wait()
        if self.failures:
            return self.failures.pop(0)
        if self.forbidden and self.forbidden.encode() in raw:
            return web.Response(status=400)
        response = self.answer(request, json.loads(raw), len(raw))
        if response.status < 300:
            self.received.append(json.loads(raw))
        return response

    def answer(self, request, body, size):
        return web.Response()

    @asynccontextmanager
    async def listening(self, tls=None):
        async with serving([web.post("/{path:.*}", self.handle)], tls) as self.url:
            self.address = self.url.partition("//")[2]
            yield self


class PagerDuty(HttpService):
    """The Events API v2."""

    def __init__(self):
        super().__init__()
        self.open = {}

    def answer(self, request, body, size):
        if request.path != "/v2/enqueue":
            return web.Response(status=404)
        if len(body["routing_key"]) != 32:
            return self._invalid("Length of 'routing_key' is incorrect (should be 32 characters)")
        if body["routing_key"] != ROUTING_KEY:
            return web.Response(status=400, text="Invalid routing key")
        key = body.get("dedup_key")
        if size > 512_000 or len(key or "") > 255:
            return self._invalid("too long")
        if body["event_action"] == "resolve" and key:
            self.open.pop(key, None)
        elif body["event_action"] == "trigger" and self._is_valid(body):
            key = key or f"made-up-{self.requests}"
            self.open.setdefault(key, body)
        else:
            return self._invalid("a field is missing or wrong")
        return web.json_response({"status": "success", "dedup_key": key}, status=202)

    @staticmethod
    def _is_valid(body):
        payload = body.get("payload", {})
        return (
            0 < len(payload.get("summary", "")) <= 1024
            and payload.get("source")
            and payload.get("severity") in ("critical", "error", "warning", "info")
            and all(link.get("href") for link in body.get("links", []))
            and all(image["src"].startswith("https://") for image in body.get("images", []))
        )

    @staticmethod
    def _invalid(error):
        return web.json_response({"status": "invalid event", "errors": [error]}, status=400)


class Opsgenie(HttpService):
    """The Alert API. It answers 202 before it acts, also for an alert that doesn't exist."""

    def __init__(self):
        super().__init__()
        self.open = {}

    def answer(self, request, body, size):
        key = request.headers.get("Authorization", "").removeprefix("GenieKey ")
        if len(key) != 36:
            return web.json_response({"message": "Key format is not valid!"}, status=422)
        if key != GENIE_KEY:
            return web.json_response({"message": "Could not authenticate"}, status=401)
        limits = {"message": 130, "alias": 512, "description": 15_000, "source": 100}
        if any(len(body.get(name, "")) > most for name, most in limits.items()):
            return web.json_response({"message": "Request body is not processable"}, status=422)
        if closing := re.fullmatch("/v2/alerts/([^/]+)/close", request.path):
            if request.query.get("identifierType") == "alias":
                self.open.pop(closing[1], None)
        elif request.path != "/v2/alerts":
            return web.json_response({"message": "No handler found"}, status=404)
        elif body.get("message") and re.fullmatch("P[1-5]", body.get("priority", "P3")):
            self.open.setdefault(body.get("alias", f"made-up-{self.requests}"), body)
        else:
            return web.json_response({"message": "Request body is not processable"}, status=422)
        return web.json_response({"requestId": f"request-{self.requests}"}, status=202)


class Teams(HttpService):
    """A Workflows webhook that posts the Adaptive Cards it is sent."""

    def answer(self, request, body, size):
        if request.path != "/workflows/flow1/triggers/manual/paths/invoke":
            return web.Response(status=404)
        if request.query.get("sig") != "signature1":
            return web.Response(status=401)
        if size > 28_000:
            return web.Response(status=413)
        is_valid = body["type"] == "message" and all(
            each["contentType"] == "application/vnd.microsoft.card.adaptive"
            and each["content"]["type"] == "AdaptiveCard"
            for each in body["attachments"]
        )
        return web.Response(status=202 if is_valid else 400)


class Ntfy(HttpService):
    """Publishing as JSON, on a server that takes no attachments."""

    def __init__(self):
        super().__init__()
        self.headers = []
        # The status that each of these topics is answered with.
        self.closed = {}

    def answer(self, request, body, size):
        if size > 8192:
            return web.json_response({"code": 41303, "http": 413}, status=413)
        if request.path != "/" or len(body["message"].encode()) > 4096:
            return web.json_response({"code": 40014, "http": 400}, status=400)
        if status := self.closed.get(body["topic"]):
            return web.json_response({"code": status * 100 + 1, "http": status}, status=status)
        self.headers.append(request.headers)
        return web.json_response({"event": "message"})


class Smtp:
    """A mail server, after RFC 5321, that wants a login."""

    def __init__(self):
        # Each mail's recipients and content.
        self.received = []
        # Replies to give to a mail's content before it works again.
        self.failures = []

    async def _talk(self, reader, writer):
        login = b64encode(b"\0bot\0mail-password").decode()
        recipients, reply = [], "220 ready"
        while True:
            writer.write(f"{reply}\r\n".encode())
            if not (line := (await reader.readline()).decode().strip()):
                break
            verb, reply = line[:4].upper(), "250 ok"
            if verb == "EHLO":
                reply = "250-localhost\r\n250 AUTH PLAIN"
            elif verb == "AUTH":
                reply = "235 ok" if line.endswith(login) else "535 wrong password"
            elif verb == "MAIL":
                recipients = []
            elif verb == "RCPT" and "gone@" in line:
                reply = "550 no such user"
            elif verb == "RCPT":
                recipients.append(re.search("<(.*)>", line)[1])
            elif verb == "DATA":
                writer.write(b"354 go on\r\n")
                reply = self._take(recipients, (await reader.readuntil(b"\r\n.\r\n"))[:-3])
            elif verb == "QUIT":
                reply = "221 bye"
        writer.close()

    def _take(self, recipients, content):
        if self.failures:
            return self.failures.pop(0)
        if any(len(line) > 998 for line in content.split(b"\r\n")):
            return "554 line too long"
        mail = email.message_from_bytes(content, policy=email.policy.default)
        self.received.append((recipients, mail))
        return "250 queued"

    @asynccontextmanager
    async def listening(self):
        async with await asyncio.start_server(self._talk, "127.0.0.1", 0) as server:
            self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self

    def url(self, to, password="mail-password"):
        options = f"smtp=127.0.0.1&mode=insecure&from=bot@example.com&to={to}"
        return f"mailto://bot:{password}@{self.address}?{options}"
