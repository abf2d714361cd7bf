"""Three replicas on PostgreSQL, under racing clicks, kills and crashes of the database.

    python -m benchmarks.soak [--proposals 1000] [--seed 1]

Each proposal is a runbook that adds its own mark to a file, so the file shows what really ran.
The seed fixes what people do. It can't fix how the processes interleave.
"""

import argparse
import asyncio
import random
import re
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

from driftgate_adapters.store.location import Server, open_store
from driftgate_core.errors import Code
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.waiting import set_within
from driftgate_core.workflows.runtime import audit
from tests.support.postgres import open_postgres
from tests.support.processes import SOCKET_MODE, eventually, start
from tests.support.programs import go_offline
from tests.support.slack import open_slack_stand_in

REPLICAS, TARGETS, CHANNELS = 3, 12, 4
APPROVERS, ASKER, STRANGER = ("UANA", "UBOB", "UCY"), "UOLGA", "UEVE"
NOT_STORED = re.compile("isn't stored yet|couldn't be stored")
# How long a person waits for the card to change before trying again.
PATIENCE = 12
ENDED = re.compile(r"#\d+ (Verified|Unverified|Failed|Interrupted|Declined|Superseded|Expired)")
CONFIG = """
lease = "3s"
commands_per_minute = 100000
slack.api_url = "{url}/api/"
roles.approvers = ["slack:UANA", "slack:UBOB", "slack:UCY", "slack:UOLGA"]

[runbooks.note]
description = "Note a mark"
targets = {targets}
reversibility = "recoverable"
impact = "one"
params.mark.pattern = "k[0-9]+"
steps = [{{ run = ["sh", "-c", "echo $1 >> $2; sleep 0.2", "sh", "{{mark}}", "{runs}"] }}]
verify = [{{ run = ["grep", "-qx", "{{mark}}", "{runs}"] }}]
"""


def configuration(url, runs):
    names = [f"t{number}" for number in range(TARGETS)]
    tables = [CONFIG.format(url=url, targets=names, runs=runs)]
    for number in range(CHANNELS):
        tables.append(f'[environments.e{number}]\napprovals = 2\nchannels = ["slack:C{number}"]')
    for number, name in enumerate(names):
        tables.append(f'[targets.{name}]\nkind = "service"\nenvironment = "e{number % CHANNELS}"')
    return "\n".join(tables)


def is_top_level(post):
    return post.channel.startswith("C") and not post.thread_ts


@dataclass
class Story:
    """What people did about one proposal, as they know it."""

    mark: str
    card: object = None
    approving: set = field(default_factory=set)
    # By person: how many clicks were sent, and the response URL of each that was acknowledged.
    sent: Counter = field(default_factory=Counter)
    acknowledged: dict = field(default_factory=lambda: defaultdict(list))

    @property
    def number(self):
        return int(re.search(r"#(\d+)", self.card.text)[1])


class Soak:
    def __init__(self, folder, slack, postgres, seed):
        self.folder, self.slack, self.postgres = folder, slack, postgres
        self.random, self.url = random.Random(seed), postgres.url(postgres.create())
        self.replicas, self.stories, self.did = [], [], Counter()
        self._cards, self._indexed = {}, 0
        self.digest_key = secrets.token_hex(32)
        slack.channels = {f"C{number}" for number in range(CHANNELS)}
        # A runbook's digest covers its folder, so nothing that changes may be in there.
        (folder / "config").mkdir()
        (folder / "config/driftgate.toml").write_text(configuration(slack.url, folder / "runs"))
        (folder / "runs").touch()

    async def replica(self):
        env = {**SOCKET_MODE, "DRIFTGATE_DATABASE": self.url, "TMPDIR": str(self.folder)}
        env["DRIFTGATE_DIGEST_KEY"] = self.digest_key
        with (self.folder / "serve.log").open("ab") as log:
            return await start(self.folder / "config", "serve", env=env, stdout=log, stderr=log)

    async def break_things(self, every, done):
        """Repeat two kills, and then a crash of the database."""
        while not await set_within(done, self.random.uniform(0.5, 1.5) * every):
            if (self.did["kills"] + self.did["database crashes"]) % 3 == 2:
                await asyncio.to_thread(self.postgres.stop)
                await asyncio.sleep(self.random.uniform(0, 2))
                await asyncio.to_thread(self.postgres.start)
                self.did["database crashes"] += 1
            else:
                with suppress(ProcessLookupError):
                    (victim := self.random.choice(self.replicas)).kill()
                await victim.wait()
                self.did["kills"] += 1
            # As a service manager would. One that starts while the database is down exits too.
            for index, replica in enumerate(self.replicas):
                if replica.returncode is not None:
                    self.replicas[index] = await self.replica()
            # On a busy machine, replicas would otherwise be killed faster than they start.
            await eventually(self.has_started, 120)

    def has_started(self):
        running = sum(each.returncode is None for each in self.replicas)
        return len(self.slack.sockets) >= running

    async def to_any_replica(self, send):
        """Return what was sent, if it was acknowledged."""
        await self.slack.until(lambda: self.slack.sockets)
        self.random.shuffle(self.slack.sockets)
        with suppress(TimeoutError, ConnectionError):
            return await send()
        return None

    def card_for(self, mark):
        for post in self.slack.posts[self._indexed :]:
            if is_top_level(post) and (found := re.search(r"mark=(k\d+)", post.text)):
                self._cards.setdefault(found[1], post)
        self._indexed = len(self.slack.posts)
        return self._cards.get(mark)

    async def insist(self, act, seen):
        """Repeat the action until the card shows it."""
        while not seen():
            await act()
            with suppress(TimeoutError):
                await eventually(seen, PATIENCE)

    async def type(self, user, words, channel):
        await self.to_any_replica(lambda: self.slack.slash(user, words, channel))

    async def click(self, story, user, button):
        self.did["clicks"] += 1
        story.sent[user] += 1
        if payload := await self.to_any_replica(lambda: self.slack.click(user, story.card, button)):
            story.acknowledged[user].append(payload["response_url"])
            if self.random.random() < 0.3:
                self.did["redeliveries"] += 1
                await self.to_any_replica(partial(self.slack.deliver, "interactive", payload))

    async def one_proposal(self, mark, target, channel):
        self.stories.append(story := Story(mark))
        ask = partial(self.type, ASKER, f"run note {target} mark={mark}", channel)
        await self.insist(ask, lambda: self.card_for(mark))
        story.card = self.card_for(mark)
        approve, luck = story.card.buttons["Approve"], self.random.random()
        # Some get only one approval, and some are declined while the approvals come in.
        story.approving = set(self.random.sample(APPROVERS, 1 if luck < 0.15 else 2 + (luck > 0.8)))
        decline = partial(self.type, "UCY", f"decline {story.number}", channel)

        async def race():
            users = [*story.approving] * self.random.randint(1, 2) + [ASKER, STRANGER]
            clicks = [
                self.click(story, user, approve) for user in self.random.sample(users, len(users))
            ]
            await asyncio.gather(*clicks, *[decline() for _ in range(0.15 <= luck < 0.3)])

        def ended():
            return ENDED.search(story.card.text)

        if len(story.approving) == 1:
            await self.insist(race, lambda: "1 more approval" in story.card.text)
            await self.insist(decline, ended)
        await self.insist(race, ended)
        unlock = partial(self.type, "UANA", f"unlock {target}", channel)
        await self.insist(unlock, lambda: "Nothing runs on this target" not in story.card.text)

    async def lane(self, number, marks):
        for mark in marks:
            await self.one_proposal(mark, f"t{number}", f"C{number % CHANNELS}")

    async def settle(self, store):
        """A request that was repeated can leave a second proposal waiting."""

        async def quiet():
            async with store.read() as reader:
                live, channels = (
                    await reader.proposals.in_state(*NEXT),
                    await reader.outbox.channel_statuses(),
                )
                later = store.clock.now() + timedelta(days=1)
                unanswered = await reader.commands.abandoned("slack", later)
            for proposal in live:
                await self.type("UCY", f"decline {proposal.id}", f"C{proposal.environment[1:]}")
            return not live and not unanswered and not any(each.waiting for each in channels)

        await eventually(quiet, 120)

    async def judge(self, store):
        async with store.read() as reader:
            proposals = {each.id: each for each in await reader.proposals.in_state(*State)}
            events = [entry.event async for entry in reader.audit.entries()]
            await audit.verify(reader)
        ran = Counter((self.folder / "runs").read_text().split())
        threads, cards, heard = defaultdict(list), {}, Counter()
        for post in self.slack.posts:
            threads[post.thread_ts].append(post.text)
            if is_top_level(post) and (found := re.match(r"\W*#(\d+) ", post.text)):
                cards[int(found[1])] = post
        for event in events:
            refused = event.detail.get("verb") == "approve" and event.detail["code"] != Code.STORE
            heard[event.proposal, event.actor] += event.event == "vote" or refused
        wrong = Counter(dict.fromkeys(FAULTS, 0))
        wrong["double runs"] = sum(times > 1 for times in ran.values())
        for story in self.stories:
            proposal, thread = proposals[story.number], threads[story.card.ts]
            voters = {vote.actor.account.removeprefix("slack:") for vote in proposal.votes}
            quorum = len(voters) >= 2 and voters <= story.approving
            wrong["runs without their quorum"] += story.mark in ran and not quorum
            wrong["runs after a decline"] += story.mark in ran and proposal.state == "declined"
            wrong["verified but never run"] += (
                proposal.state == "verified" and story.mark not in ran
            )
            shown = sum(f" approved #{proposal.id}" in text for text in thread)
            wrong["lost decisions"] += shown != len(voters)
            for user, sent in story.sent.items():
                answers = [" ".join(self.slack.answers[url]) for url in story.acknowledged[user]]
                taken = sum(not NOT_STORED.search(each) for each in answers)
                handled = heard[proposal.id, f"slack:{user}"]
                wrong["acknowledged clicks lost"] += max(0, taken - handled)
                wrong["clicks carried out twice"] += max(0, handled - sent)
                self.did["clicks not acknowledged"] += sent - len(answers)
                self.did["clicks answered with “not stored”"] += len(answers) - taken
        for number, proposal in proposals.items():
            card, last = cards.get(number), re.compile(rf"\W*#{number} {proposal.state}")
            finals = sum(bool(last.match(text)) for text in threads[card.ts]) if card else 0
            wrong["proposals without a final message"] += not (finals and ENDED.search(card.text))
        direct = [post for post in self.slack.posts if post.channel.startswith("U")]
        self.did["commands taken up after a fault"] = len(direct)
        shared = (post for post in self.slack.posts if not post.channel.startswith("U"))
        nonces = Counter(it.metadata["event_payload"]["nonce"] for it in shared)
        wrong["messages sent twice"] = sum(times > 1 for times in nonces.values())
        wrong["messages that Slack would refuse"] = len(self.slack.violations)
        self.did.update(proposals=len(proposals), messages=len(nonces), runs=ran.total())
        self.did.update(f"ended {each.state}" for each in proposals.values())
        return wrong


FAULTS = ("double runs", "runs without their quorum", "lost decisions")


async def soak(folder, postgres, proposals, seed=1, every=6.0):
    """Run the soak test. Return what was done, and what went wrong."""
    async with open_slack_stand_in() as slack:
        run, done = Soak(folder, slack, postgres, seed), asyncio.Event()
        run.replicas = [await run.replica() for _ in range(REPLICAS)]
        try:
            await slack.until(lambda: len(slack.sockets) == REPLICAS)
            marks = (f"k{number}" for number in range(proposals))
            async with asyncio.timeout(300 + 3 * proposals), asyncio.TaskGroup() as group:
                group.create_task(run.break_things(every, done))
                await asyncio.gather(*(run.lane(number, marks) for number in range(TARGETS)))
                done.set()
            async with open_store(Server(run.url)) as store:
                await run.settle(store)
                return run.did, await run.judge(store)
        finally:
            for replica in run.replicas:
                with suppress(ProcessLookupError):
                    replica.kill()
                await replica.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--proposals", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options, began = parser.parse_args(), time.monotonic()
    go_offline()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"The replicas log to {folder / 'serve.log'}", flush=True)
    with open_postgres(folder, durable=True) as postgres:
        did, wrong = asyncio.run(soak(folder, postgres, options.proposals, options.seed))
    for name, number in (
        *sorted(did.items()),
        ("seconds", round(time.monotonic() - began)),
        *wrong.items(),
    ):
        print(f"{number:>7,}  {name}")
    if not any(wrong.values()):
        shutil.rmtree(folder)
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    main()
