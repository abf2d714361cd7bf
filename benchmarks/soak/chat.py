"""The Slack stand-in, with outages, and with no cost that grows with the messages so far."""

import asyncio
import re
from collections import defaultdict, deque
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile

from aiohttp import web

from benchmarks.soak.estate import APPROVERS, ASKER
from tests.support import block_kit
from tests.support.loopback import serving
from tests.support.slack import APP_TOKEN, Post, Refuse, SlackStandIn

_NOT_STORED = re.compile("isn't stored yet|couldn't be stored")


class Outage(Enum):
    SERVER_ERRORS = auto()
    # The call is carried out, and then the connection drops.
    LOST_ANSWERS = auto()


@dataclass(eq=False, slots=True)
class Message:
    """A post without its blocks, which would take most of the memory."""

    channel: str
    ts: str
    thread_ts: str | None
    text: str = ""
    metadata: dict | None = None
    approve_button: dict | None = None
    user = file = None

    @property
    def mark(self):
        return self.metadata["event_payload"]


class Chat(SlackStandIn):
    def __init__(self, lanes):
        super().__init__()
        self.channels = {f"C{lane}" for lane in range(lanes)}
        self.may_ping = {*APPROVERS, ASKER}
        self.calls, self.private = deque(maxlen=0), deque(maxlen=0)
        self.messages, self.direct, self.deleted = {}, [], 0
        self.threads, self._top_level = defaultdict(list), defaultdict(list)
        # Each card by its proposal's number, and the first proposal for each mark.
        self.cards, self.numbers = {}, {}
        # The times, as typed, that were refused because they had passed on the way.
        self.times_refused = set()
        self.outage = None
        # The next post that has these words gets a server error.
        self.refuse_next = None
        # By user, the commands that wait to be acknowledged.
        self.in_flight = defaultdict(set)
        self._card_changed = defaultdict(asyncio.Event)
        self._replica_at = {}

    async def card_shows(self, channel, condition, seconds):
        async with asyncio.timeout(seconds):
            while not condition():
                await self._card_changed[channel].wait()

    def replica_of(self, socket):
        return self._replica_at.get(socket.get_extra_info("peername"))

    def is_connected(self, replica):
        return any(self.replica_of(socket) == replica for socket in self.sockets)

    def says_not_stored(self, response_url):
        return any(map(_NOT_STORED.search, self.answers.get(response_url, ())))

    def _note_warning(self, user, channel, text):
        """A warning that missed its response URL doesn't say which command it is about."""
        if _NOT_STORED.search(text):
            for command in self.in_flight[user]:
                command.warned |= channel in (None, command.channel)

    async def _unless_out(self, handle, request):
        outage = self.outage
        if outage is Outage.SERVER_ERRORS:
            return web.Response(status=503)
        response = await handle(request)
        if outage is Outage.LOST_ANSWERS and request.transport:
            request.transport.abort()
        return response

    async def _api(self, request):
        method = request.match_info["method"]
        if method == "apps.connections.open":
            return await self._unless_out(self._address_for_replica, request)
        words = self.refuse_next if method == "chat.postMessage" else None
        if words and words in block_kit.text_of((await request.json())["blocks"]):
            self.refuse_next = None
            return web.Response(status=503)
        return await self._unless_out(super()._api, request)

    async def _respond(self, request):
        return await self._unless_out(super()._respond, request)

    async def _address_for_replica(self, request):
        """Each replica's app token ends in its number, so that a click can be aimed at it."""
        replica = int(request.headers["Authorization"].removeprefix(f"Bearer {APP_TOKEN}-"))
        url = self._apps_connections_open({})["url"]
        return web.json_response({"ok": True, "url": f"{url}&replica={replica}"})

    async def _socket(self, request):
        peer = request.get_extra_info("peername")
        self._replica_at[peer] = int(request.query["replica"])
        try:
            return await super()._socket(request)
        except ConnectionError:
            return web.Response()
        finally:
            del self._replica_at[peer]
            self.sockets[:] = [each for each in self.sockets if self.replica_of(each) is not None]

    def _content(self, args):
        text = block_kit.text_of(args["blocks"])
        self.times_refused.update(re.findall("“(at [^”]+)” isn't in the future", text))
        return super()._content(args)

    def _show(self, message, args):
        post = Post(message.channel, message.ts, self._content(args), fallback=args["text"])
        message.text, message.metadata = post.text, args.get("metadata")
        if message.thread_ts or message.channel not in self.channels:
            return
        if found := re.match(r"\W*#(\d+) [\w ]*note[\w ]*: t\d+ ", message.text):
            message.approve_button = post.buttons.get("Approve") or message.approve_button
            self.cards[int(found[1])] = message
            self.numbers.setdefault(re.search(r"mark=(k\d+)", message.text)[1], int(found[1]))
            self._card_changed.pop(message.channel, asyncio.Event()).set()

    def _chat_postMessage(self, args):
        channel, thread = args["channel"], args.get("thread_ts")
        assert not thread or not self.messages[thread].thread_ts, "a reply's reply"
        message = Message(channel, self._ts(), thread)
        self._show(message, args)
        if channel.startswith("U"):
            self.direct.append(message)
            self._note_warning(channel, None, message.text)
        else:
            self.messages[message.ts] = message
            if thread:
                self.threads[thread].append(message)
            if not thread or args.get("reply_broadcast"):
                self._top_level[self._joined(channel)].append(message)
        return {"ts": message.ts, "channel": channel}

    def _chat_update(self, args):
        if args["ts"] not in self.messages:
            raise Refuse("message_not_found")
        self._show(self.messages[args["ts"]], args)
        return {"ts": args["ts"]}

    def _chat_delete(self, args):
        message = self.messages.pop(args["ts"])
        self.deleted += 1
        for listed in (self.threads[message.thread_ts], self._top_level[message.channel]):
            with suppress(ValueError):
                listed.remove(message)
        return {"ts": message.ts}

    def _chat_postEphemeral(self, args):
        self._note_warning(args["user"], args["channel"], block_kit.text_of(args["blocks"]))
        return super()._chat_postEphemeral(args)

    def _conversations_history(self, args):
        oldest, newest_first = float(args["oldest"]), reversed(self._top_level[args["channel"]])
        return self._listed(takewhile(lambda each: float(each.ts) > oldest, newest_first), args)

    def _conversations_replies(self, args):
        return self._listed(self.threads[args["ts"]], args)


@asynccontextmanager
async def open_chat(lanes):
    chat = Chat(lanes)
    async with serving(chat.routes()) as chat.url:
        yield chat
