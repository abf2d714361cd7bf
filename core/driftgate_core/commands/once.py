"""Carrying out a stored command once, whichever process gets to it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from driftgate_core.commands.dispatch import dispatch, parse
from driftgate_core.commands.verbs import Verb
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import say
from driftgate_core.messages.reply import Reply, refused
from driftgate_core.model.actor import Actor
from driftgate_core.model.audit import Event
from driftgate_core.model.command import Command, StoredCommand
from driftgate_core.model.request import Progress, Request
from driftgate_core.ports.store import Claiming, Reader, Store, Transaction
from driftgate_core.redaction import Redactor
from driftgate_core.text import duration
from driftgate_core.workflows.runtime.context import Context

T = TypeVar("T")
# After this long, whoever gave a command no longer expects it to happen.
LONGEST_DELAY = timedelta(minutes=5)
_RECORDED = "It was carried out, but its answer was lost. “history” shows what it did."
_NOT_STORED = "Nothing was done, as the command's text wasn't stored. Send it again."
_TOO_LATE = (
    f"Nothing was done, as it had waited for over {duration(LONGEST_DELAY)}. "
    "If you still want it, do it again."
)


def verb_of(command: Command) -> Verb | None:
    try:
        return None if command.text is None else parse(command.text, command.answers)[0]
    except Refusal:
        return None


def safe_to_store(command: Command, known: Redactor) -> Command:
    """Return the command, without its text if that doesn't parse or may contain a secret."""
    texts, redactor = [command.text or "", *command.answers.values()], Redactor()
    redactor.learn_named([command.text, dict(command.answers)])
    # A button's text comes from driftgate, even if a secret happens to equal one of its words.
    typed = command.answers.values() if command.clicked or command.answers else texts
    is_plain = all(redactor.text(each) == each for each in texts)
    if verb_of(command) and is_plain and not any(map(known.reveals, typed)):
        return command
    return replace(command, text=None, answers={})


def _outcome(verb: Verb | None, events: Sequence[Event]) -> str | None:
    """Return the outcome to store for one transaction's events. None if it is safe to repeat."""
    for event in (each for each in events if each.event == "refused"):
        return None if event.detail["code"] == Code.STORE else str(event.detail["note"])
    if verb is None or verb.signature.scans or not verb.acts:
        return None
    # One that proposes may first record what it saw, as a scan does.
    if verb.signature.proposes:
        events = [each for each in events if each.event in ("proposed", "approved")]
    return "" if events else None


def _with_the_others(outcome: str, progress: Progress) -> str:
    """Return the outcome of a command with several IDs, given that of the current one."""
    after = deepcopy(progress)
    after.advance(accepted=not outcome)
    return f"It was cut short before it could answer. {after.summary()} “history” has the details."


class _TakenOver(Refusal):
    def __init__(self) -> None:
        super().__init__(Code.USAGE, "Another server has taken this command over.")


class _RecordingStore:
    """Commits a command's outcome with its effect, and only while the command is this worker's."""

    def __init__(self, store: Store, command: Command, worker: str) -> None:
        self._store, self._command, self._worker = store, command, worker
        self._verb = verb_of(command)
        self.progress = Progress()

    def read(self) -> AbstractAsyncContextManager[Reader]:
        return self._store.read()

    def claim(self) -> AbstractAsyncContextManager[Claiming]:
        return self._store.claim()

    async def write_target(self, target: str, change: Callable[[Transaction], Awaitable[T]]) -> T:
        async with self.write() as tx:
            return await change(tx)

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Transaction]:
        key, account = self._command.key, self._command.account
        async with self._store.write() as tx:
            yield tx
            outcome = _outcome(
                self._verb, [each for each in tx.audit.added if each.actor == account]
            )
            if outcome is None:
                return
            if self.progress.left:
                outcome = _with_the_others(outcome, self.progress)
            if not await tx.commands.save_outcome(key, self._worker, outcome):
                raise _TakenOver


async def carry_out(
    ctx: Context,
    stored: StoredCommand,
    worker: str,
    actor: Actor,
    on_wait: Callable[[str], Awaitable[None]] | None = None,
) -> Reply | None:
    """Carry out a stored command. Returns None if another worker has taken it over."""
    command = stored.command
    if stored.outcome is not None:
        return Reply(say(stored.outcome or _RECORDED))
    if command.text is None:
        return Reply(say(_NOT_STORED))
    store = _RecordingStore(ctx.store, command, worker)
    ctx = replace(ctx, store=store)
    if ctx.clock.now() - stored.received_at > LONGEST_DELAY:
        reply = await _too_late(ctx, command)
    else:
        request = Request(
            actor,
            command.origin,
            command.text,
            command.answers,
            clicked=command.clicked,
            rate_limited=True,
            wants_json=False,
            on_wait=on_wait,
            mid_sentence=command.mid_sentence,
            public=not command.private,
            progress=store.progress,
        )
        reply = await dispatch(ctx, request)
    return None if isinstance(reply.refusal, _TakenOver) else reply


async def _too_late(ctx: Context, command: Command) -> Reply:
    verb = verb_of(command)
    detail = {
        "verb": verb and verb.name,
        "code": Code.TOO_LATE,
        "channel": command.origin.channel,
        "note": _TOO_LATE,
    }
    try:
        async with ctx.store.write() as tx:
            await tx.audit.add(
                Event(ctx.clock.now(), command.account, "refused", None, None, detail)
            )
    except Refusal as refusal:
        return refused(refusal)
    return refused(Refusal(Code.TOO_LATE, _TOO_LATE))
