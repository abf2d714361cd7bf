"""One soak: it deals out the proposals and the faults, waits for quiet, and judges."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from benchmarks import usage
from benchmarks.soak.breaks import BREAKS
from benchmarks.soak.chat import open_chat
from benchmarks.soak.checks import gather_evidence
from benchmarks.soak.estate import APPROVERS, Runs, configure
from benchmarks.soak.faults import FAULTS, OWN_LANE, Faults
from benchmarks.soak.people import GIVE_UP, People, Stuck
from benchmarks.soak.servers import REPLICAS, Servers
from driftgate_adapters.store.location import Server, open_store
from driftgate_core.model.proposal import NEXT

# With more faults than this, most of the time would go to waiting them out.
PROPOSALS_PER_FAULT = 100


@dataclass(frozen=True)
class Options:
    proposals: int = 1000
    seed: int = 1
    # How many proposals are under way at once.
    lanes: int = 24
    faults: tuple[str, ...] = tuple(FAULTS)
    broken: str | None = None


@dataclass
class Result:
    did: Counter = field(default_factory=Counter)
    # By check, what it found.
    wrong: dict[str, list[str]] = field(default_factory=dict)
    # CPU seconds, by what used them.
    cpu: dict[str, float] = field(default_factory=dict)
    # The first replica's resident memory in MB, each time that a lane finished something.
    memory: list[float] = field(default_factory=list)

    @property
    def failed(self):
        return {check: found for check, found in self.wrong.items() if found}


class _Soak:
    def __init__(self, folder, postgres, chat, options, say):
        self._chat, self._options, self._say, self._result = chat, options, say, Result()
        self._random, self._runs = random.Random(options.seed), Runs(folder)
        self._servers = Servers(folder, postgres, chat, options.broken)
        self._people = People(chat, random.Random(options.seed), self._result.did)
        self._faults = Faults(self._servers, chat, self._people, self._runs, self._random)
        self._free_lanes = asyncio.Queue()
        for lane in range(options.lanes):
            self._free_lanes.put_nowait(OWN_LANE + 1 + lane)

    def _schedule(self):
        """Return the faults in order. Each kind comes once before any comes again."""
        options = self._options
        kinds = (BREAKS[options.broken].fault,) if options.broken else options.faults
        rounds = max(1, round(options.proposals / PROPOSALS_PER_FAULT / len(kinds)))
        return [name for _ in range(rounds) for name in self._random.sample(kinds, len(kinds))]

    async def _in_lane(self, act, lane):
        await act(lane)
        self._result.memory.append(self._servers.memory())
        self._free_lanes.put_nowait(lane)

    async def _strike(self, name):
        await asyncio.sleep(self._random.uniform(0, 1))
        await FAULTS[name](self._faults)
        self._result.did[f"fault: {name}"] += 1
        for replica in REPLICAS:
            await self._servers.connected(replica)

    async def _work(self):
        """Give each fault an equal share of the proposals, which begin as it does."""
        schedule, mix, begun, began = self._schedule(), self._people.mix(), 0, time.monotonic()
        async with asyncio.TaskGroup() as group:
            for number, name in enumerate(schedule, 1):
                fault = group.create_task(self._strike(name))
                while begun < self._options.proposals * number / len(schedule):
                    act, proposals = next(mix)
                    group.create_task(self._in_lane(act, await self._free_lanes.get()))
                    begun += proposals
                await fault
                seconds, memory = time.monotonic() - began, self._servers.memory()
                self._say(f"{seconds:6.0f} s {begun:7,} proposals {memory:6.1f} MB  {name}")

    async def _is_quiet(self, store):
        async with store.read() as reader:
            live = await reader.proposals.in_state(*NEXT)
            channels = await reader.outbox.channel_statuses()
            later = store.clock.now() + timedelta(days=1)
            unanswered = await reader.commands.abandoned("slack", later)
        # A request that was repeated can leave a second proposal waiting.
        for proposal in live:
            lane = int(proposal.environment.removeprefix("e"))
            await self._people.type(APPROVERS[0], f"decline {proposal.id}", lane)
        return not live and not unanswered and not any(each.waiting for each in channels)

    async def _settle(self):
        deadline = time.monotonic() + GIVE_UP
        async with open_store(Server(self._servers.database_url)) as store:
            while not await self._is_quiet(store):
                if time.monotonic() > deadline:
                    raise Stuck(f"work was still waiting {GIVE_UP} s after the last proposal")
                await asyncio.sleep(1)

    async def run(self):
        result, stuck, cpu_before = self._result, [], time.process_time()
        async with self._servers.running():
            try:
                await self._work()
                await self._settle()
            except* Stuck as errors:
                stuck.append(repr(errors.exceptions))
        async with open_store(Server(self._servers.database_url)) as store:
            evidence = await gather_evidence(store, self._chat, self._runs, self._people.stories)
        result.wrong = {**evidence.judge(), "work that got stuck": stuck}
        if len(evidence.proposals) >= usage.FEWEST_FOR_MEMORY:
            levels = "{:.1f} MB to {:.1f} MB".format(*usage.memory_levels(result.memory))
            self._say(f"From the middle of the run to its end, memory went from {levels}.")
            result.wrong["memory that grew"] = [levels] if usage.has_grown(result.memory) else []
        result.did.update(f"ended {each.state}" for each in evidence.proposals.values())
        result.did.update(
            {
                "proposals": len(evidence.proposals),
                "runs": len(evidence.ran),
                "messages": len(self._chat.messages),
                "second copies deleted after a pause": self._chat.deleted,
                "commands answered late": len(self._chat.direct),
                "approvals withdrawn": sum(each.event == "reopened" for each in evidence.events),
            }
        )
        result.cpu = {**self._servers.cpu, "this harness": time.process_time() - cpu_before}
        return result


async def soak(folder, postgres, options, say=print):
    """Run the soak test. `folder` must be the one that holds PostgreSQL's data."""
    async with open_chat(options.lanes + 1) as chat:
        configure(folder, chat.url, options.lanes + 1)
        return await _Soak(folder, postgres, chat, options, say).run()
