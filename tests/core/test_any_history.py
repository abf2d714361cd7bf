"""Whatever the order of votes, scans, expiry and crashes, the gate holds."""

import asyncio
import tempfile
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from driftgate_core.model.actor import Actor
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.workflows.run.execute import execute
from tests.support.world import ANA, BOB, CY, NOBODY, OLGA, fake_estate, open_world

DEE = "slack:UDEE"
# Who is really behind each account. The gate is told only about Ana and Bob.
HUMANS = {ANA: "ana", "cli:ana": "ana", BOB: "bob", CY: "cy", "cli:cy": "cy", DEE: "dee"}
ACCOUNTS = st.sampled_from([*HUMANS, OLGA, NOBODY])
STATE_OF_EVENT = {"proposed": State.PENDING, "reopened": State.PENDING} | {it: it for it in State}
reached = Counter()


class Gate(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), AsyncExitStack()
        self.run = self.runner.run
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        opening = open_world(folder, fake_estate(prod="approvals = 2"))
        self.world = self.run(self.stack.enter_async_context(opening))
        self.world.fake_backends()
        self.infra = self.world.network
        self.approvers, self.glass, self.ran, self.final = defaultdict(set), set(), [], {}
        self.set_group(True)
        self.run(self.world.drift())

    @initialize(voters=st.sampled_from([[], [ANA], [ANA, BOB], [CY, DEE]]))
    def begin(self, voters):
        """Few random histories get as far as a run unless some start near one."""
        self.approve(voters, 0)

    def teardown(self):
        self.run(self.world.verify_audit())
        reached.update(self.run(self.world.states()))
        self.run(self.stack.aclose())
        self.runner.close()

    def recent(self, back):
        return max(1, len(self.run(self.world.proposals())) - back)

    def approved(self):
        return self.run(self.world.proposals(State.APPROVED))

    @rule(
        side=st.sampled_from(["live", "declared"]),
        key=st.sampled_from("ab"),
        value=st.sampled_from(["1", "2", "3", None]),
        scan=st.booleans(),
    )
    def edit(self, side, key, value, scan):
        getattr(self.infra, side)[key] = value
        if scan:
            self.run(self.world.scan())

    @rule(voters=st.lists(ACCOUNTS, min_size=1, max_size=5), back=st.sampled_from([0, 0, 0, 1]))
    def approve(self, voters, back):
        number = self.recent(back)
        for who in voters:
            if not self.run(self.world.say(who, f"approve {number}")).refusal:
                self.approvers[number].add(HUMANS[who])

    @rule(who=ACCOUNTS)
    def break_glass(self, who):
        number = self.recent(0)
        command = f"break-glass {number} --reason x --confirm network"
        if not self.run(self.world.say(who, command)).refusal:
            assert HUMANS[who] in ("ana", "bob")
            self.glass.add(number)

    @rule(
        who=ACCOUNTS,
        command=st.sampled_from(
            ["decline {}", "cancel {}", "fix a", "fix network", "unlock network", "scan"]
        ),
    )
    def say(self, who, command):
        reply = self.run(self.world.say(who, command.format(self.recent(0))))
        assert not reply.refusal or reply.refusal.code != "internal_error"

    @rule(inside=st.booleans())
    def set_group(self, inside):
        self.dee_counts = inside
        self.world.chat.actors[DEE] = Actor(DEE, frozenset({"slack-group:SSRE"} if inside else ()))

    @rule(hours=st.sampled_from([1, 1, 5]))
    def wait(self, hours):
        self.world.clock.advance(hours=hours)

    @precondition(lambda self: self.approved())
    @rule(crash=st.booleans(), workers=st.integers(1, 2))
    def work(self, crash, workers):
        for proposal in self.approved():
            applied = len(self.infra.applies)
            self.run(self._race(proposal, crash, workers))
            for plan in self.infra.applies[applied:]:
                self._check_run(proposal, plan)
        self.run(self.world.say(ANA, "status"))

    async def _race(self, proposal, crash, workers):
        self.infra.applying.clear()
        (self.infra.may_finish.clear if crash else self.infra.may_finish.set)()
        runs = asyncio.gather(*(execute(self.world.ctx, proposal) for _ in range(workers)))
        applying = asyncio.create_task(self.infra.applying.wait())
        await asyncio.wait([runs, applying], return_when=asyncio.FIRST_COMPLETED)
        applying.cancel()
        if crash:
            # The worker freezes mid-apply, is given up on, and then wakes and tries to finish.
            self.world.clock.advance(minutes=1)
            await self.world.say(ANA, "status")
            self.infra.may_finish.set()
        await runs

    def _check_run(self, proposal, plan):
        assert proposal.id not in self.ran, "it ran twice"
        self.ran.append(proposal.id)
        assert plan.digest == proposal.plan.digest
        humans = self.approvers[proposal.id] - (set() if self.dee_counts else {"dee"})
        destroys = any(change.action.destroys for change in plan.changes)
        assert proposal.id in self.glass or (len(humans) >= 2 and not destroys)

    @invariant()
    def the_audit_log_tells_each_proposals_whole_story(self):
        events = self.run(self.world.events())
        for proposal in self.run(self.world.proposals()):
            names = [each.event for each in events if each.proposal == proposal.id]
            path = [STATE_OF_EVENT[name] for name in names if name in STATE_OF_EVENT]
            assert (path[0], path[-1]) == (State.PENDING, proposal.state)
            assert all(path[n + 1] in NEXT[State(path[n])] for n in range(len(path) - 1))
            assert names.count("applying") == self.ran.count(proposal.id)
            assert names.count("vote") + names.count("break_glass") >= len(proposal.votes)
            if proposal.state.final:
                assert self.final.setdefault(proposal.id, proposal.state) is proposal.state


@pytest.mark.slow
def test_nothing_runs_without_its_quorum_or_twice_or_unrecorded():
    run_state_machine_as_test(
        Gate,
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=12,
            stateful_step_count=25,
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert {"verified", "interrupted", "superseded", "expired", "declined"} <= set(reached)
