"""`driftgate chat`: the terminal as a channel of its own, for as long as it is open."""

import asyncio
import secrets
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from rich.console import Console

from driftgate_adapters.chat.terminal.chat import TerminalChat
from driftgate_adapters.chat.terminal.prompt import Piped, Prompt, Suggestions, Typed
from driftgate_bot.config.load import Config
from driftgate_bot.local import local_actor
from driftgate_bot.output import Output
from driftgate_bot.wiring import open_app
from driftgate_core.commands.call import Reply, Request
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import thread
from driftgate_core.messages.message import Message, code, say
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.policy import access
from driftgate_core.workflows import recover
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.deliver import deliver
from driftgate_core.workflows.follow import see_through
from driftgate_core.workflows.ledger import Ledger, load

_PAGE = 30
_POLL = 1
_LEAVE = ("quit", "exit")


@dataclass(frozen=True)
class Extra:
    """A word that only this terminal knows. It is given the rest of the line."""

    summary: str
    run: Callable[["Conversation", str], Awaitable[None]]


class Conversation:
    def __init__(self, ctx: Context, actor: Actor, console: Console) -> None:
        self.actor, self.chat, self._output = actor, TerminalChat(console), Output(as_json=False)
        self._channel = f"terminal:{secrets.token_hex(4)}"
        visible = access.visible(actor, Origin(), ctx.estate)
        if not visible:
            raise access.nothing_visible(actor, Origin(), ctx.estate)
        routed = {
            name: replace(each, channels=(*each.channels, self._channel))
            for name, each in visible.items()
        }
        self._visible = set(visible)
        estate = replace(ctx.estate, environments={**ctx.estate.environments, **routed})
        self.ctx = replace(ctx, estate=estate, chats={**ctx.chats, "terminal": self.chat})
        self._following: set[int] = set()
        self._seen = -1
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        """Print what has happened, here or in any other process."""
        ctx = self.ctx
        async with self._refreshing:
            await recover.sweep(ctx)
            async with ctx.store.read() as reader:
                news = (await reader.audit_head()).seq != self._seen
            if news:
                await self._catch_up()
            await deliver(ctx, self._channel)

    async def _catch_up(self) -> None:
        async with self.ctx.store.write() as tx:
            self._seen = (await tx.audit_head()).seq
            live = [it for it in await tx.proposals(*NEXT) if it.environment in self._visible]
            ended = [await load(tx, it) for it in self._following - {each.id for each in live}]
            for proposal in [*ended, *live]:
                await Ledger(self.ctx, tx).catch_up(self._channel, proposal)
            self._following = {each.id for each in live}

    async def _ask(self, command: str, answers: Mapping[str, str], clicked: bool = False) -> Reply:
        async def on_wait(text: str) -> None:
            self._output.progress(text)

        request = Request(self.actor, Origin(), command, answers, clicked, None, _PAGE, on_wait)
        with self._output.working():
            reply = await dispatch(self.ctx, request)
        assert reply, "a request with no key is never a repeat"
        return reply

    async def say(self, command: str, prompt: Prompt | None = None) -> None:
        """Carry out one command, and whatever run it starts."""
        reply = await self._ask(command, {})
        lacks = reply.refusal and reply.refusal.code is Code.REASON_REQUIRED
        if lacks and prompt and (form := (await self._ask(command, {}, clicked=True)).form):
            self.chat.show(Message(form.title, form.blocks))
            answers = {it.name: await prompt.read(f"{it.label} ") or "" for it in form.fields}
            reply = await self._ask(form.command, answers)
        await self.refresh()
        if not reply.announced:
            self.chat.show(replace(reply.brief, title="") if reply.brief else reply.message)
        if reply.started:
            with self._output.working():
                ended = await see_through(
                    self.ctx, reply.started, lambda it: self._output.progress(thread.doing(it))
                )
            await self.refresh()
            if ended.state is State.APPROVED:
                self.chat.show(say(f"#{ended.id} is approved, and waiting. {ended.note}"))

    async def close(self) -> None:
        async with self._refreshing, self.ctx.store.write() as tx:
            await tx.forget_channel(self._channel)


@asynccontextmanager
async def conversation(config: Config, *, chat: bool = True) -> AsyncIterator[Conversation]:
    async with open_app(config, chat=chat) as app:
        talk = Conversation(app.ctx, local_actor(), Console())
        try:
            yield talk
        finally:
            await talk.close()


async def _watch(talk: Conversation, done: asyncio.Event) -> None:
    while not done.is_set():
        with suppress(TimeoutError, Refusal):
            await talk.refresh()
            await asyncio.wait_for(done.wait(), _POLL)


async def converse(talk: Conversation, config: Config, extras: Mapping[str, Extra]) -> None:
    prompt: Prompt = Piped(talk.chat.console)
    if sys.stdin.isatty():
        words = {"quit": "Leave.", **{name: each.summary for name, each in extras.items()}}
        history = config.database.with_name("chat-history")
        prompt = Typed(Suggestions(talk.ctx, talk.actor, words), history)
    loop = asyncio.get_running_loop()
    while True:
        done = asyncio.Event()
        watching = asyncio.create_task(_watch(talk, done)) if prompt.interactive else None
        line = await prompt.read()
        done.set()
        if watching:
            await watching
        if line is None or line.strip().lower() in _LEAVE:
            return
        # Ctrl-C interrupts the command gently, and leaves the chat open.
        loop.add_signal_handler(signal.SIGINT, talk.ctx.halt.set)
        word, _, rest = line.strip().partition(" ")
        if extra := extras.get(word.lower()):
            await extra.run(talk, rest.strip().lower())
        elif word:
            await talk.say(line, prompt if prompt.interactive else None)
        loop.remove_signal_handler(signal.SIGINT)
        if talk.ctx.halt.is_set() and not prompt.interactive:
            raise KeyboardInterrupt
        talk.ctx.halt.clear()


async def chat(config: Config) -> None:
    async with conversation(config) as talk:
        await talk.refresh()
        hint = ("Try ", code("status"), ", ", code("scan"), " or ", code("help"), ". ")
        talk.chat.show(say(f"You are {talk.actor.account}. ", *hint, code("quit"), " leaves."))
        await converse(talk, config, {})
