"""A clock, a backend and a chat that tests can steer. Backends have their own, real, tests."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from driftgate_adapters.backends.kubernetes.catalog import ENVELOPES
from driftgate_adapters.chat import plain
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError, DatabaseBusy
from driftgate_core.messages.outgoing import Posted
from driftgate_core.model.actor import Actor
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Diff, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import PlanResult, Prepared, Session, VerifyResult


def _texts(diffs):
    """Return the diffs as text. The waiting proposals in tests/formats have digests of it."""
    return [
        f"Diff(path={diff.path!r}, before={diff.before!r}, after={diff.after!r}, "
        "forces_replacement=False)"
        for diff in diffs
    ]


class FakeClock:
    def __init__(self):
        self.time = datetime(2025, 1, 7, 3, 0, tzinfo=UTC)
        self.slept = []

    def now(self):
        return self.time

    def advance(self, **span):
        self.time += timedelta(**span)

    async def sleep(self, seconds):
        self.slept.append(seconds)
        await asyncio.sleep(0)


@asynccontextmanager
async def busy():
    """Raise `DatabaseBusy`, in place of one of a store's kinds of transaction."""
    raise DatabaseBusy
    yield


class FakeInfra:
    """Values that are declared, and values that are live. A declared None is a destroy."""

    def __init__(self, name):
        self.digest = Digester(b"key", name, "")
        self.declared = {"a": "1", "b": "1"}
        self.live = dict(self.declared)
        self.applies, self.orders = [], []
        self.impact = Impact.SERVICE
        self.plan_error = None
        self.fails_at = None
        # Addresses that an apply doesn't fix, and how many scans still miss a change.
        self.stubborn = set()
        self.stale_looks = 0
        self.unseen = set()
        self.applying = asyncio.Event()
        self.may_finish = asyncio.Event()
        self.may_finish.set()

    @asynccontextmanager
    async def session(self):
        fake = FakeSession(self)
        yield Session(fake.plan, plan_order=fake.plan_order)


class FakeSession:
    def __init__(self, infra):
        self.infra, self.last = infra, None

    async def plan(self, only=()):
        survey = await self.look(only)
        return PlanResult(survey, survey.plan and self._prepared(survey.plan))

    async def look(self, only=()):
        infra = self.infra
        if infra.plan_error:
            raise infra.plan_error
        seen = frozenset(infra.declared) - infra.unseen
        if infra.applies and infra.stale_looks:
            infra.stale_looks -= 1
            return Survey(self.last, seen, complete=True)
        changes = tuple(
            Change(
                address,
                Action.DELETE if wanted is None else Action.UPDATE,
                Cause.OUTSIDE,
                infra.digest(address, wanted),
                (Diff("value", infra.live.get(address), wanted),),
            )
            for address, wanted in infra.declared.items()
            if infra.live.get(address) != wanted and (not only or address in only)
        )
        safe = tuple(each.address for each in changes if not each.action.destroys)
        destroys = len(safe) < len(changes)
        reversibility = Reversibility.IRREVERSIBLE if destroys else Reversibility.RECOVERABLE
        self.last = None
        if changes:
            self.last = Plan(
                changes=changes,
                envelope=Envelope(reversibility, infra.impact),
                digest=infra.digest([(change.address, _texts(change.diffs)) for change in changes]),
                tool="OpenTofu",
                revert=("Put the old value back.",),
                only=tuple(only),
                safe=safe if destroys else (),
            )
        return Survey(self.last, seen, complete=True)

    async def plan_order(self, order):
        """`scale` sets the value of `a`, and `restart` sets that of `b`."""
        self.infra.orders.append(order)
        address, wanted = ("a", order.args["replicas"]) if order.action == "scale" else ("b", "new")
        diffs = (Diff("value", self.infra.live[address], wanted),)
        self.last = Plan(
            changes=(Change(address, Action.UPDATE, Cause.ORDERED, "", diffs),),
            envelope=ENVELOPES[order.action],
            digest=self.infra.digest(_texts(diffs)),
            tool="Kubernetes",
            revert=("Set it back.",),
            order=order,
            caution="Nothing will be left." if wanted == "0" else "",
        )
        return self._prepared(self.last)

    def _prepared(self, plan):
        return Prepared(
            plan,
            apply=partial(self.apply, plan),
            verify=self.verify,
            snapshot=lambda: {each.address: str(each.diffs[0].before) for each in plan.changes},
            ignore_rule=lambda changes: "ignore " + ", ".join(each.address for each in changes),
        )

    async def verify(self):
        """The fake's values are in effect as soon as they are set."""
        return VerifyResult()

    async def apply(self, plan, journal):
        infra = self.infra
        infra.applies.append(plan)
        for change in plan.changes:
            journal.step(change.address, Step.STARTED)
            infra.applying.set()
            await infra.may_finish.wait()
            if change.address == infra.fails_at:
                journal.step(change.address, Step.FAILED)
                raise BackendError(f"the cloud refused {change.address}")
            if change.address not in infra.stubborn:
                infra.live[change.address] = change.diffs[0].after
            journal.step(change.address, Step.DONE)
        if plan.order and plan.order.action == "scale":
            journal.undo_with(Order("scale", {"replicas": plan.changes[0].diffs[0].before}))
        journal.output("applied")


def words(message):
    """Return all the text of a neutral message."""
    lines = [plain.line_text(line, {}) for block in message.blocks for line in block.lines]
    attached = [message.attachment.text] if message.attachment else []
    return "\n".join(filter(None, [message.title, *lines, *attached]))


class FakeChat:
    def __init__(self):
        self.actors = {}
        # The latest delivery of each message, by its ref.
        self.messages = {}

    async def identify(self, account):
        return self.actors.get(account) or Actor(account)

    async def post(self, delivery):
        ref = str(len(self.messages) + 1)
        self.messages[ref] = delivery
        return Posted(ref, delivery.thread or ref)

    async def edit(self, delivery):
        self.messages[delivery.posted.ref] = delivery

    async def find(self, delivery):
        return None

    async def link(self, channel, posted):
        return f"https://chat.example/{channel.partition(':')[2]}/{posted.ref}"

    def top(self, channel="slack:CPROD"):
        """Return the messages that are seen in a channel without opening a thread."""
        return [
            delivery.message
            for delivery in self.messages.values()
            if delivery.channel == channel and (delivery.thread is None or delivery.broadcast)
        ]

    def said(self, channel="slack:CPROD"):
        return "\n".join(
            words(delivery.message)
            for delivery in self.messages.values()
            if delivery.channel == channel
        )


class Unrecorded:
    """A journal for a test that applies a plan without a run."""

    def __getattr__(self, _):
        return lambda *_: None
