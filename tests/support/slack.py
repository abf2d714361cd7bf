"""A strict Slack on loopback: the Web API, Socket Mode, and people who type and click."""

import asyncio
import hashlib
import hmac
import itertools
import json
import math
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.support import block_kit
from tests.support.loopback import serving

BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-stand-in", "xapp-stand-in", "stand-in-signing"
BOT, HOME = "UBOT", "THOME"
MANIFEST = json.loads((Path(__file__).parents[2] / "manifests" / "slack.json").read_text())
SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "chat.delete": "chat:write",
    "chat.postEphemeral": "chat:write",
    "users.info": "users:read",
    "usergroups.list": "usergroups:read",
    "usergroups.users.list": "usergroups:read",
    "conversations.history": "channels:history",
    "conversations.replies": "channels:history",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
}
ACK_SECONDS = 3
CALLS_A_MINUTE = {"usergroups.list": 20, "usergroups.users.list": 20}


class Refuse(Exception):
    pass


def _is_set(args, flag):
    return args.get(flag) in ("1", "true", True)


@dataclass
class Post:
    channel: str
    ts: str
    blocks: list = field(default_factory=list)
    thread_ts: str | None = None
    broadcast: bool = False
    metadata: dict | None = None
    file: tuple[str, str] | None = None
    # Who alone can see it.
    user: str | None = None
    fallback: str = ""

    @property
    def text(self):
        return self.file[1] if self.file else block_kit.text_of(self.blocks) or self.fallback

    @property
    def mentions(self):
        return block_kit.mentioned(self.blocks, self.fallback)

    @property
    def buttons(self):
        found = (node for node in block_kit.walk(self.blocks) if node.get("type") == "button")
        return {node["text"]["text"]: node for node in found}


class SlackStandIn:
    def __init__(self):
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.channels = {"CPROD", "CSTAGING", "COTHER"}
        self.users = defaultdict(dict)
        self.messages_tab = MANIFEST["features"]["app_home"]["messages_tab_enabled"]
        # The IDs of the users and groups that a message may mention.
        self.may_ping, self.homes = set(), {}
        self.groups = {"SSRE": []}
        # Disabled groups keep their members. Unlisted ones belong to the whole organisation.
        self.disabled_groups, self.unlisted_groups = set(), set()
        # The error for a reply, by its thread or its channel, and for an edit, by its message.
        self.no_replies, self.no_edits = {}, {}
        # The calls that the rate limit counted, by method.
        self.counted = defaultdict(list)
        # Slack has a host of its own for each of "socket", "upload" and "respond".
        self.hosts = {}
        # A socket's address works once. This many of the next ones expire before they are used.
        self.expiring, self._tickets, self.tickets_tried = 0, set(), []
        self.posts, self.private, self.views, self.calls, self.violations = [], [], [], [], []
        # For each method, what to do to its next calls: an error code, ("429", seconds), or
        # "drop", which carries the call out and then hangs up. Under "response_url", each is
        # an HTTP status and a text.
        self.faults = defaultdict(list)
        # The texts sent to each response URL.
        self.answers = defaultdict(list)
        self.sockets, self.silent, self.connections = [], False, 0
        # Set to the bot's /slack/events to deliver over HTTP instead of the socket.
        self.events_url = None
        self._ids = itertools.count(1)
        self._acks, self._triggers, self._responses, self._uploads = {}, {}, {}, {}
        self._changed = asyncio.Event()
        self.url = ""

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._api),
            web.get("/socket", self._socket),
            web.post("/respond/{id}", self._respond),
            web.post("/upload/{id}", self._upload),
        ]

    def _id(self, prefix):
        return f"{prefix}{next(self._ids)}"

    def _address(self, kind):
        return f"{self.hosts.get(kind, self.url)}/{kind}"

    def _ts(self):
        return f"{int(time.time())}.{next(self._ids):06}"

    def _notify(self):
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition, seconds=60):
        async with asyncio.timeout(seconds):
            while not (result := condition()):
                await self._changed.wait()
        return result

    # What people see

    def top(self, channel="CPROD"):
        return [
            it for it in self.posts if it.channel == channel and (not it.thread_ts or it.broadcast)
        ]

    def thread(self, card):
        return [it for it in self.posts if it.thread_ts == (card.thread_ts or card.ts)]

    def thread_text(self, card):
        return "\n".join(it.text for it in self.thread(card))

    async def card(self, words, channel="CPROD"):
        return await self.until(
            lambda: next((it for it in self.top(channel) if words in it.text), None)
        )

    async def told(self, user, words):
        return await self.until(
            lambda: next((it for it in self.private if it.user == user and words in it.text), None)
        )

    # The Web API

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        args = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append((method, args, time.monotonic()))
        fault = self.faults[method].pop(0) if self.faults[method] else None
        fault = fault or self._rate_limit(method)
        try:
            if isinstance(fault, tuple):
                body, wait = {"ok": False, "error": "ratelimited"}, {"Retry-After": str(fault[1])}
                return web.json_response(body, status=429, headers=wait)
            token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
            if request.headers.get("Authorization") != f"Bearer {token}":
                raise Refuse("invalid_auth")
            if method in SCOPES and SCOPES[method] not in self.scopes:
                raise Refuse("missing_scope")
            if fault not in (None, "drop"):
                raise Refuse(fault)
            answer = getattr(self, "_" + method.replace(".", "_"))(args)
            if fault == "drop":
                request.transport.abort()
            scopes = {"x-oauth-scopes": ",".join(sorted(self.scopes))}
            return web.json_response({"ok": True, **answer}, headers=scopes)
        except Refuse as refusal:
            return web.json_response({"ok": False, "error": str(refusal)})
        except Exception as error:
            self.violations.append(f"{method}: {error!r}")
            return web.json_response({"ok": False, "error": "invalid_blocks"})
        finally:
            self._notify()

    def _rate_limit(self, method):
        if method not in CALLS_A_MINUTE:
            return None
        now = time.monotonic()
        recent = [at for at in self.counted[method] if at > now - 60]
        if len(recent) >= CALLS_A_MINUTE[method]:
            return "429", math.ceil(recent[0] + 60 - now)
        self.counted[method] = [*recent, now]
        return None

    def _thread(self, channel, args):
        thread = args.get("thread_ts")
        if thread and (error := self.no_replies.get(thread) or self.no_replies.get(channel)):
            raise Refuse(error)
        assert thread is None or float(thread)
        return thread

    def _joined(self, channel):
        if channel not in self.channels:
            raise Refuse("not_in_channel")
        return channel

    def _content(self, args):
        assert args["text"] and args["parse"] == "none" and not args.get("link_names")
        block_kit.check(args["blocks"], args["text"], may_ping=self.may_ping)
        return args["blocks"]

    def _auth_test(self, args):
        return {"team": "Home", "team_id": HOME, "user_id": BOT, "bot_id": "BBOT"}

    def _apps_connections_open(self, args):
        ticket = self._id("ticket")
        if self.expiring:
            self.expiring -= 1
        else:
            self._tickets.add(ticket)
        return {"url": f"{self._address('socket').replace('http', 'ws')}?ticket={ticket}"}

    def _chat_postMessage(self, args):
        channel = args["channel"]
        if not channel.startswith("U"):
            self._joined(channel)
        elif not self.messages_tab:
            raise Refuse("messages_tab_disabled")
        assert args["unfurl_links"] is False and args["unfurl_media"] is False
        thread = self._thread(channel, args)
        assert not any(it.ts == thread and it.thread_ts for it in self.posts), "a reply's reply"
        metadata = args.get("metadata")
        assert metadata is None or "." not in metadata["event_type"]
        broadcast = bool(args.get("reply_broadcast"))
        post = Post(channel, self._ts(), self._content(args), thread, broadcast, metadata)
        post.fallback = args["text"]
        self.posts.append(post)
        return {"ts": post.ts, "channel": channel}

    def _chat_update(self, args):
        for post in self.posts:
            if (post.channel, post.ts) == (self._joined(args["channel"]), args["ts"]):
                if post.ts in self.no_edits:
                    raise Refuse(self.no_edits[post.ts])
                post.blocks, post.metadata = self._content(args), args.get("metadata")
                post.fallback = args["text"]
                return {"ts": post.ts}
        raise Refuse("message_not_found")

    def _chat_delete(self, args):
        for post in self.posts:
            if (post.channel, post.ts) == (self._joined(args["channel"]), args["ts"]):
                self.posts.remove(post)
                return {"ts": post.ts}
        raise Refuse("message_not_found")

    def _chat_getPermalink(self, args):
        channel, ts = args["channel"], args["message_ts"]
        if not any((it.channel, it.ts) == (channel, ts) for it in self.posts):
            raise Refuse("message_not_found")
        return {
            "permalink": f"https://home.slack.example/archives/{channel}/p{ts.replace('.', '')}"
        }

    def _chat_postEphemeral(self, args):
        channel, blocks = self._joined(args["channel"]), self._content(args)
        thread = self._thread(channel, args)
        post = Post(channel, self._ts(), blocks, thread, user=args["user"], fallback=args["text"])
        self.private.append(post)
        return {}

    def _views_open(self, args):
        user, issued = self._triggers.pop(args["trigger_id"], (None, 0))
        if time.monotonic() - issued > ACK_SECONDS:
            raise Refuse("expired_trigger_id")
        block_kit.check_modal(args["view"])
        self.views.append({**args["view"], "id": self._id("V"), "user": user})
        return {}

    def _views_publish(self, args):
        block_kit.check(args["view"]["blocks"], most=100)
        user = args["user_id"]
        self.homes.setdefault(user, Post("", "")).blocks = args["view"]["blocks"]
        return {}

    def _users_info(self, args):
        user = args["user"]
        name = user[1:].capitalize()
        return {"user": {"id": user, "team_id": HOME, "real_name": name, **self.users[user]}}

    def _usergroups_list(self, args):
        return {
            "usergroups": [
                {
                    "id": key,
                    "handle": key[1:].lower(),
                    "date_delete": 1446748865 if key in self.disabled_groups else 0,
                    **({"users": users} if _is_set(args, "include_users") else {}),
                    **({"user_count": len(users)} if _is_set(args, "include_count") else {}),
                }
                for key, users in self.groups.items()
                if key not in self.unlisted_groups
                and (key not in self.disabled_groups or _is_set(args, "include_disabled"))
            ]
        }

    def _usergroups_users_list(self, args):
        if args["usergroup"] not in self.groups:
            raise Refuse("no_such_subteam")
        return {"users": self.groups[args["usergroup"]]}

    def _listed(self, posts, args):
        wanted = _is_set(args, "include_all_metadata")
        messages = [
            {
                "ts": it.ts,
                **({"thread_ts": it.thread_ts} if it.thread_ts else {}),
                **({"metadata": it.metadata} if wanted and it.metadata else {}),
                **({"files": [{"name": it.file[0]}]} if it.file else {}),
            }
            for it in posts
            if float(it.ts) > float(args.get("oldest", 0))
        ]
        return {"messages": messages}

    def _conversations_history(self, args):
        return self._listed(self.top(self._joined(args["channel"])), args)

    def _conversations_replies(self, args):
        return self._listed([it for it in self.posts if it.thread_ts == args["ts"]], args)

    def _files_getUploadURLExternal(self, args):
        key = self._id("F")
        self._uploads[key] = [args["filename"], int(args["length"])]
        return {"file_id": key, "upload_url": f"{self._address('upload')}/{key}"}

    async def _upload(self, request):
        self._uploads[request.match_info["id"]].append(await request.read())
        return web.Response(text="OK")

    def _files_completeUploadExternal(self, args):
        (file,) = json.loads(args["files"])
        name, length, data = self._uploads.pop(file["id"])
        assert length == len(data)
        channel = self._joined(args["channel_id"])
        thread = self._thread(channel, args)
        self.posts.append(Post(channel, self._ts(), thread_ts=thread, file=(name, data.decode())))
        return {"files": [file]}

    async def _respond(self, request):
        body, slot = await request.json(), self._responses[request.match_info["id"]]
        slot["uses"] += 1
        if slot["uses"] > 5:
            return web.Response(status=404, text="used_url")
        if self.faults["response_url"]:
            status, text = self.faults["response_url"].pop(0)
            self._notify()
            return web.Response(status=status, text=text)
        try:
            assert body["response_type"] == "ephemeral"
            blocks, clicked = self._content(body), slot["post"]
            self.answers[f"{self.url}{request.path}"].append(block_kit.text_of(blocks))
            # Left unsaid, Slack replaces the message that was clicked.
            if clicked and body.get("replace_original", True):
                assert clicked.user, "a private answer replaced a public message"
                clicked.blocks = blocks
            else:
                post = Post(slot["channel"], self._ts(), blocks, user=slot["user"])
                post.fallback = body["text"]
                self.private.append(post)
        except Exception as error:
            self.violations.append(f"response_url: {error!r}")
        self._notify()
        return web.Response(text="ok")

    # Delivery to the bot

    async def _socket(self, request):
        ticket = request.query.get("ticket")
        self.tickets_tried.append(ticket)
        self._notify()
        if ticket not in self._tickets:
            raise web.HTTPRequestTimeout
        self._tickets.remove(ticket)
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        self.connections += 1
        self._notify()
        async for message in socket:
            if message.type is aiohttp.WSMsgType.PING and not self.silent:
                await socket.pong(message.data)
            elif message.type is aiohttp.WSMsgType.TEXT:
                ack = message.json()
                if not (waiting := self._acks.pop(ack["envelope_id"])).cancelled():
                    waiting.set_result(ack.get("payload") or {})
        self.sockets.remove(socket)
        self._notify()
        return socket

    async def deliver(self, kind, payload):
        """Returns what the bot acknowledged with, which it must do in three seconds."""
        if self.events_url:
            async with asyncio.timeout(ACK_SECONDS):
                status, text = await self.post_signed(kind, payload)
            assert status == 200, text
            return json.loads(text or "{}")
        await self.until(lambda: self.sockets)
        key = self._id("envelope")
        ack = self._acks[key] = asyncio.get_running_loop().create_future()
        await self.sockets[-1].send_json({"envelope_id": key, "type": kind, "payload": payload})
        return await asyncio.wait_for(ack, ACK_SECONDS)

    async def post_signed(self, kind, payload, secret=SIGNING_SECRET, age=0):
        form = "application/x-www-form-urlencoded"
        body, content_type = {
            "events_api": lambda: (json.dumps(payload), "application/json"),
            "interactive": lambda: (urlencode({"payload": json.dumps(payload)}), form),
            "slash_commands": lambda: (urlencode(payload), form),
        }[kind]()
        stamp = str(int(time.time()) - age)
        signature = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256)
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={signature.hexdigest()}",
        }
        async with aiohttp.request("POST", self.events_url, data=body, headers=headers) as response:
            return response.status, await response.text()

    def interaction(self, user, channel, post=None):
        trigger, key = self._id("trigger"), self._id("r")
        self._triggers[trigger] = (user, time.monotonic())
        self._responses[key] = {"user": user, "channel": channel, "post": post, "uses": 0}
        return {"trigger_id": trigger, "response_url": f"{self._address('respond')}/{key}"}

    async def slash(self, user, text, channel="CPROD"):
        payload = {"command": "/driftgate", "text": text, "user_id": user, "channel_id": channel}
        payload |= {"team_id": HOME, **self.interaction(user, channel)}
        await self.deliver("slash_commands", payload)
        return payload

    async def mention(self, user, text, channel="CPROD", thread=None, before="", **extra):
        event = {"type": "app_mention", "user": user, "channel": channel, "ts": self._ts(), **extra}
        event |= {"text": f"{before}<@{BOT}> {text}", **({"thread_ts": thread} if thread else {})}
        payload = {"type": "event_callback", "team_id": HOME, "event_id": self._id("Ev")}
        await self.deliver("events_api", payload | {"event": event})
        return payload | {"event": event}

    async def click(self, user, post, label):
        button = label if isinstance(label, dict) else post.buttons[label]
        payload = {
            "type": "block_actions",
            "team": {"id": HOME},
            "user": {"id": user, "team_id": HOME},
            "channel": {"id": post.channel},
            "container": {
                "type": "message",
                "message_ts": post.ts,
                "is_ephemeral": bool(post.user),
            },
            "actions": [{**button, "block_id": "b", "action_ts": self._ts()}],
            **({} if post.user else {"message": {"ts": post.ts}}),
            **self.interaction(user, post.channel, post),
        }
        if not post.channel:
            del payload["channel"], payload["message"], payload["response_url"]
            payload |= {"container": {"type": "view"}, "view": {"id": "V0", "type": "home"}}
        await self.deliver("interactive", payload)
        return payload

    async def open_home(self, user):
        self.homes.pop(user, None)
        event = {"type": "app_home_opened", "user": user, "tab": "home", "channel": "D1"}
        await self.deliver(
            "events_api", {"type": "event_callback", "team_id": HOME, "event": event}
        )
        return await self.until(lambda: self.homes.get(user))

    async def form(self, user, post, label):
        opened = len(self.views)
        await self.click(user, post, label)
        return (await self.until(lambda: self.views[opened:]))[0]

    async def submit(self, view, **answers):
        inputs = [block for block in view["blocks"] if block["type"] == "input"]
        assert all(it["optional"] or answers.get(it["block_id"]) for it in inputs)
        values = {
            it["block_id"]: {it["element"]["action_id"]: {"value": answers.get(it["block_id"])}}
            for it in inputs
        }
        payload = {
            "type": "view_submission",
            "team": {"id": HOME},
            "user": {"id": view["user"], "team_id": HOME},
            "trigger_id": self._id("trigger"),
            "view": {**view, "state": {"values": values}},
        }
        return await self.deliver("interactive", payload)


@asynccontextmanager
async def open_slack_stand_in():
    slack = SlackStandIn()
    async with serving(slack.routes()) as slack.url:
        yield slack
