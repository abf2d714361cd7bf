"""`driftgate chat`: the terminal acts as a chat channel while it is open."""

import asyncio
import secrets
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from rich.console import Console

from driftgate_adapters.chat.terminal.chat import TerminalChat
from driftgate_adapters.chat.terminal.prompt import (
    PROMPT,
    InteractivePrompt,
    PipedPrompt,
    Prompt,
    Suggestions,
)
from driftgate_bot.config.load import Config
from driftgate_bot.local import local_actor
from driftgate_bot.output import Output
from driftgate_bot.wiring import open_app
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.commands.dispatch import dispatch, parse
from driftgate_core.errors import Refusal
from driftgate_core.messages import thread
from driftgate_core.messages.message import Form, Message, Tone, code, say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.model.request import Request
from driftgate_core.policy import access
from driftgate_core.waiting import set_within
from driftgate_core.workflows.notify.deliver import deliver
from driftgate_core.workflows.run.follow import wait_or_run
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, load
from driftgate_core.workflows.upkeep import recover

_PAGE = 30
_POLL = 1
_QUIT_WORDS = ("quit", "exit")


@dataclass(frozen=True)
class LocalCommand:
    """A command that only the terminal has. `run` gets the text after the first word."""

    summary: str
    run: Callable[["Conversation", str], Awaitable[None]]


def _lacks_reason(command: str) -> bool:
    try:
        verb, args = parse(command)
    except Refusal:
        return False
    return verb.name == "break-glass" and not args.get("reason")


def _only_repeats(reply: Reply, cards: set[int]) -> bool:
    """Whether the reply would only sum up a card that has just been printed."""
    if reply.brief is None or reply.failed or len(reply.data.get("targets", ())) > 1:
        return False
    about = reply.data.get("proposals") or [reply.data.get("proposal")]
    return all(each and each["id"] in cards for each in about)


class Conversation:
    def __init__(self, ctx: Context, actor: Actor, console: Console) -> None:
        self.actor, self.chat, self._output = actor, TerminalChat(console), Output(as_json=False)
        self._channel = f"terminal:{secrets.token_hex(4)}"
        visible = access.visible(actor, Origin(), ctx.estate)
        if not visible:
            raise access.nothing_visible(actor, Origin(), ctx.estate)
        routed = {
            name: replace(environment, channels=(*environment.channels, self._channel))
            for name, environment in visible.items()
        }
        self._visible = set(visible)
        estate = replace(ctx.estate, environments={**ctx.estate.environments, **routed})
        self.ctx = replace(ctx, estate=estate, chats={**ctx.chats, "terminal": self.chat})
        self._following: set[int] = set()
        self._seen = -1
        self._newest: int | None = None
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        """Print what has happened, here or in any other process."""
        ctx = self.ctx
        async with self._refreshing:
            await recover.sweep(ctx)
            async with ctx.store.read() as reader:
                has_new_events = (await reader.audit.head()).seq != self._seen
            if has_new_events:
                await self._catch_up()
            await deliver(ctx, self._channel)

    async def _catch_up(self) -> None:
        async with self.ctx.store.write() as tx:
            self._seen = (await tx.audit.head()).seq
            live = [
                proposal
                for proposal in await tx.proposals.in_state(*NEXT)
                if proposal.environment in self._visible
            ]
            if self._newest is None:
                latest = await tx.proposals.latest(self.ctx.estate.targets, *State)
                self._newest = max((each.id for each in latest), default=0)
            # An unattended run can start and end between two refreshes.
            while new := await tx.proposals.get(self._newest + 1):
                self._newest = new.id
                self._following |= {new.id} if new.environment in self._visible else set()
            ended = [
                await load(tx, number) for number in self._following - {each.id for each in live}
            ]
            for proposal in [*ended, *live]:
                await Ledger(self.ctx, tx).catch_up(self._channel, proposal)
            self._following = {each.id for each in live}

    async def _ask(self, command: str, answers: Mapping[str, str], clicked: bool = False) -> Reply:
        async def on_wait(text: str) -> None:
            self._output.progress(text)

        request = Request(
            self.actor, Origin(), command, answers, clicked, page_size=_PAGE, on_wait=on_wait
        )
        with self._output.working():
            return await dispatch(self.ctx, request)

    async def _fill(self, form: Form, prompt: Prompt) -> Reply:
        self.chat.show(Message(form.title, form.blocks, Tone.DANGER))
        answers = {}
        for field in form.fields:
            label = field.label if field.label.endswith("?") else f"{field.label}:"
            if (answer := await prompt.read(f"{label} ")) is None:
                return Reply(say("Nothing was done."))
            answers[field.name] = answer.strip()
        return await self._ask(form.command, answers)

    async def say(self, command: str, prompt: Prompt | None = None) -> None:
        """Run one command, and follow any run that it starts. `prompt` asks for missing answers."""
        known = set(self.chat.cards)
        reply = await self._ask(command, {}, clicked=bool(prompt) and _lacks_reason(command))
        if prompt and reply.form:
            reply = await self._fill(reply.form, prompt)
        await self.refresh()
        if not reply.announced and not _only_repeats(reply, self.chat.cards - known):
            self.chat.show(replace(reply.brief, title="") if reply.brief else reply.message)
        for number in (*reply.started, *reply.unattended):
            await self._follow(number)

    async def _follow(self, number: int) -> None:
        with self._output.working():
            ended = await wait_or_run(
                self.ctx, number, lambda proposal: self._output.progress(thread.doing(proposal))
            )
        await self.refresh()
        if ended.state is State.APPROVED:
            waits = f"#{number} is approved, and waits for a server. {ended.note}".strip()
            self.chat.show(say(waits, " ", code(f"cancel {number}"), " withdraws it."))

    async def close(self) -> None:
        async with self._refreshing, self.ctx.store.write() as tx:
            await tx.outbox.remove_channel(self._channel)


@asynccontextmanager
async def conversation(config: Config, *, chat: bool = True) -> AsyncIterator[Conversation]:
    async with open_app(config, chat=chat) as app:
        terminal = Conversation(app.ctx, local_actor(), Console())
        try:
            yield terminal
        finally:
            await terminal.close()


async def _watch(terminal: Conversation, done: asyncio.Event) -> None:
    while not done.is_set():
        # The next command reports a database that can't be used.
        with suppress(Refusal):
            await terminal.refresh()
        await set_within(done, _POLL)


async def _read(terminal: Conversation, prompt: Prompt) -> str | None:
    """Read the next line. New messages are printed while a person types it."""
    if not prompt.interactive:
        return await prompt.read()
    done = asyncio.Event()
    watching = asyncio.create_task(_watch(terminal, done))
    try:
        return await prompt.read()
    finally:
        done.set()
        await watching


class _Interruptible:
    """A prompt that ends on a signal. A person's Ctrl-C stops only the current command."""

    def __init__(self, prompt: Prompt, halt: asyncio.Event) -> None:
        self._prompt, self._halt, self.interactive = prompt, halt, prompt.interactive
        self._reading: asyncio.Task[str | None] | None = None
        self.ended = False

    def on_signal(self, number: int) -> None:
        self._halt.set()
        if number != signal.SIGINT or not self.interactive:
            self.ended = True
            if self._reading:
                self._reading.cancel()

    async def read(self, question: str = PROMPT) -> str | None:
        if self.ended:
            return None
        self._reading = asyncio.create_task(self._prompt.read(question))
        await asyncio.wait([self._reading])
        if self.ended:
            return None
        self._halt.clear()
        return self._reading.result()


def _prompt(terminal: Conversation, config: Config, extras: Mapping[str, LocalCommand]) -> Prompt:
    if not sys.stdin.isatty():
        return PipedPrompt(terminal.chat.console)
    words = {"quit": "Leave.", **{name: each.summary for name, each in extras.items()}}
    config.state_dir.mkdir(0o700, parents=True, exist_ok=True)
    history = config.state_dir / "chat-history"
    return InteractivePrompt(Suggestions(ChatService(terminal.ctx), terminal.actor, words), history)


async def converse(
    terminal: Conversation, config: Config, extras: Mapping[str, LocalCommand]
) -> None:
    prompt = _Interruptible(_prompt(terminal, config, extras), terminal.ctx.halt)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, prompt.on_signal, number)
    while (line := await _read(terminal, prompt)) is not None:
        words = line.lower().split()
        if " ".join(words) in _QUIT_WORDS:
            break
        if extra := words and (extras.get(" ".join(words)) or extras.get(words[0])):
            await extra.run(terminal, " ".join(words[1:]))
        elif words:
            await terminal.say(line, prompt if prompt.interactive else None)
    if prompt.ended:
        raise KeyboardInterrupt


async def chat(config: Config) -> None:
    async with conversation(config) as terminal:
        await terminal.refresh()
        hint = ("Try ", code("status"), ", ", code("scan"), " or ", code("help"), ". ")
        terminal.chat.show(
            say(f"You are {terminal.actor.account}. ", *hint, code("quit"), " ends the chat.")
        )
        await converse(terminal, config, {})
