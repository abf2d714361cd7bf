"""What goes wrong. An aimed fault makes its own proposal, and strikes at its worst moment."""

import asyncio
from functools import partial

import asyncpg

from benchmarks.soak.chat import Outage
from benchmarks.soak.estate import APPROVERS, LEASE_SECONDS
from benchmarks.soak.people import GIVE_UP, has_ended
from benchmarks.soak.servers import KILLABLE, REPLICAS
from tests.support.processes import eventually

# The lane that is kept for aimed faults.
OWN_LANE = 0


class Faults:
    def __init__(self, servers, chat, people, runs, random):
        self._servers, self._chat, self._people = servers, chat, people
        self._runs, self._random = runs, random

    async def _replace(self, replica):
        await self._servers.kill(replica)
        await self._servers.start(replica)

    async def kill(self):
        await self._replace(self._random.choice(KILLABLE))

    async def pause(self):
        with self._servers.paused(self._random.choice(REPLICAS)):
            await asyncio.sleep(LEASE_SECONDS * self._random.uniform(1.25, 3))

    async def database_crash(self):
        await self._servers.restart_database(crash=True, seconds=self._random.uniform(0, 2))

    async def database_restart(self):
        await self._servers.restart_database(crash=False, seconds=self._random.uniform(0, 2))

    async def dropped_sockets(self):
        await asyncio.gather(*(socket.close() for socket in self._chat.sockets))

    async def _outage(self, outage):
        self._chat.outage = outage
        await asyncio.sleep(self._random.uniform(1, 3))
        self._chat.outage = None

    async def chat_errors(self):
        await self._outage(Outage.SERVER_ERRORS)

    async def lost_chat_answers(self):
        await self._outage(Outage.LOST_ANSWERS)

    async def _during_a_run(self, replicas, strike):
        """Hold runs in their step until one is on one of these replicas, and strike that one."""
        people, has_struck = self._people, False
        while not has_struck:
            story = await people.ask(OWN_LANE)
            async with asyncio.TaskGroup() as group:
                with self._runs.held(story.mark):
                    clicks = people.clicks(story, APPROVERS[:2])
                    finishing = group.create_task(people.finish([story], *clicks))
                    await eventually(partial(self._has_begun, story, finishing), None)
                    running_on = self._runs.replicas(story.mark)
                    if running_on and running_on[0] in replicas and not finishing.done():
                        await strike(running_on[0], story)
                        has_struck = True

    def _has_begun(self, story, finishing):
        return finishing.done() or self._runs.replicas(story.mark)

    async def kill_during_a_run(self):
        await self._during_a_run(KILLABLE, lambda replica, _: self._replace(replica))

    async def pause_during_a_run(self):
        async def until_given_up_on(replica, story):
            with self._servers.paused(replica):
                await eventually(lambda: has_ended(self._people.card(story)), GIVE_UP)

        await self._during_a_run(REPLICAS, until_given_up_on)

    async def kill_after_a_click(self):
        """Kill a replica between its acknowledging a click and its recording the vote."""
        people, chat, has_struck = self._people, self._chat, False
        while not has_struck:
            story, replica = await people.ask(OWN_LANE), self._random.choice(KILLABLE)
            database = await asyncpg.connect(self._servers.database_url)
            try:
                # The vote can't be written while this lock is held.
                await database.execute("BEGIN")
                await database.execute("SELECT FROM proposals WHERE id=$1 FOR UPDATE", story.number)
                await self._servers.connected(replica)
                if await people.click(APPROVERS[0], story, replica):
                    has_struck = not chat.says_not_stored(story.approvals[0].response_url)
                if has_struck:
                    await self._servers.kill(replica)
            finally:
                database.terminate()
            if has_struck:
                await self._servers.start(replica)
            await people.finish([story], *people.clicks(story, APPROVERS[1:]))

    async def refused_message(self):
        story = await self._people.ask(OWN_LANE)
        self._chat.refuse_next = f" approved #{story.number}."
        await self._people.finish([story], *self._people.clicks(story, APPROVERS[:2]))
        await eventually(lambda: self._chat.refuse_next is None, GIVE_UP)


FAULTS = {
    fault.__name__.replace("_", "-"): fault
    for fault in (
        Faults.kill,
        Faults.kill_during_a_run,
        Faults.kill_after_a_click,
        Faults.pause,
        Faults.pause_during_a_run,
        Faults.database_crash,
        Faults.database_restart,
        Faults.dropped_sockets,
        Faults.chat_errors,
        Faults.lost_chat_answers,
        Faults.refused_message,
    )
}
