"""What people ask, click and type, and their own record of it."""

import asyncio
import itertools
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from benchmarks.soak.estate import APPROVERS, ASKER, STRANGER

# The seconds that a person waits for a card to change before trying again, and before giving up.
PATIENCE, GIVE_UP = 20, 240
_ENDED = re.compile(r"\W*#\d+ (Verified|Unverified|Failed|Interrupted|Declined|Superseded|Expired)")
_HELD = "Nothing runs on this target"
# How far ahead a run is scheduled. One that is to be cancelled needs time for that.
_SOON, _LATER = 4, 15


class Stuck(Exception):
    """A card never showed what people kept asking for."""


@dataclass(eq=False, slots=True)
class Command:
    user: str
    channel: str
    # Empty for a click.
    words: str = ""
    # Only set once it has been acknowledged.
    response_url: str | None = None
    # They were told, by another route than its response URL, that it may not be stored.
    warned: bool = False


@dataclass(slots=True)
class Story:
    """One proposal, as the people around it know it."""

    mark: str
    lane: int
    number: int
    approvals: list[Command] = field(default_factory=list)
    # The earliest time that it was approved for, if it was approved for later.
    not_before: float | None = None


def has_ended(card):
    return bool(_ENDED.match(card.text))


class People:
    def __init__(self, chat, random, did):
        self._chat, self._random, self._did = chat, random, did
        self._marks, self.stories = (f"k{number}" for number in itertools.count()), []

    def card(self, story):
        return self._chat.cards[story.number]

    def _ended(self, story):
        return has_ended(self.card(story))

    def _shows(self, story, words):
        return self._ended(story) or words in self.card(story).text

    async def _deliver(self, send, replica=None):
        """Return what was sent, if it was acknowledged."""
        chat = self._chat
        await chat.until(lambda: chat.sockets, GIVE_UP)
        # The stand-in uses its last socket.
        self._random.shuffle(chat.sockets)
        chat.sockets.sort(key=lambda socket: chat.replica_of(socket) == replica)
        with suppress(TimeoutError, ConnectionError):
            return await send()
        return None

    async def _send(self, command, send, replica=None):
        self._chat.in_flight[command.user].add(command)
        payload = await self._deliver(send, replica)
        self._chat.in_flight[command.user].remove(command)
        if payload:
            command.response_url = payload["response_url"]
        else:
            self._did["commands not acknowledged"] += 1
        return payload

    async def type(self, user, words, lane, approves=()):
        """Type a command. Like `click`, it returns whether that was acknowledged."""
        command = Command(user, f"C{lane}", words)
        for story in approves:
            story.approvals.append(command)
        self._did["typed commands"] += 1
        send = partial(self._chat.slash, user, words, command.channel)
        return bool(await self._send(command, send))

    async def click(self, user, story, replica=None):
        card = self.card(story)
        story.approvals.append(command := Command(user, card.channel))
        self._did["clicks"] += 1
        send = partial(self._chat.click, user, card, card.approve_button)
        payload = await self._send(command, send, replica)
        if payload and replica is None and self._random.random() < 0.2:
            self._did["clicks delivered twice"] += 1
            await self._deliver(partial(self._chat.deliver, "interactive", payload))
        return bool(payload)

    async def insist(self, lane, seen, *actions):
        """Do the actions side by side, and again until the cards show their effect."""

        async def until_acknowledged(action):
            while not seen() and not await action():  # noqa: ASYNC110
                await asyncio.sleep(0.2)

        try:
            async with asyncio.timeout(GIVE_UP):
                while not seen():
                    await asyncio.gather(*map(until_acknowledged, actions))
                    with suppress(TimeoutError):
                        await self._chat.card_shows(f"C{lane}", seen, PATIENCE)
        except TimeoutError:
            raise Stuck(f"the cards in C{lane} stood still for {GIVE_UP} s") from None

    async def ask(self, lane):
        mark, numbers = next(self._marks), self._chat.numbers
        ask = partial(self.type, ASKER, f"run note t{lane} mark={mark}", lane)
        await self.insist(lane, lambda: mark in numbers, ask)
        self.stories.append(story := Story(mark, lane, numbers[mark]))
        return story

    async def finish(self, stories, *actions):
        """Insist until the proposals have ended, and unlock the target after an interrupted run."""
        lane = stories[0].lane

        def is_held():
            return any(_HELD in self.card(story).text for story in stories)

        def is_over():
            return all(map(self._ended, stories))

        unlock = partial(self.type, APPROVERS[0], f"unlock t{lane}", lane)
        while is_held() or not is_over():
            await self.insist(lane, lambda: is_held() or is_over(), *actions)
            await self.insist(lane, lambda: not is_held(), unlock)

    def clicks(self, story, users):
        return [partial(self.click, user, story) for user in users]

    def _decline(self, story):
        return partial(self.type, APPROVERS[-1], f"decline {story.number}", story.lane)

    def _pair(self):
        return self._random.sample(APPROVERS, 2)

    async def approve(self, lane):
        story = await self.ask(lane)
        await self.finish([story], *self.clicks(story, self._pair()))

    async def race(self, lane):
        """Everyone clicks at once, two of them twice, with the two who may not approve."""
        story, users = await self.ask(lane), [*APPROVERS, *self._pair(), ASKER, STRANGER]
        self._random.shuffle(users)
        await self.finish([story], *self.clicks(story, users))

    async def decline_during_approval(self, lane):
        story = await self.ask(lane)
        actions = [*self.clicks(story, self._pair()), self._decline(story)]
        self._random.shuffle(actions)
        await self.finish([story], *actions)

    async def approve_too_few(self, lane):
        story, user = await self.ask(lane), self._random.choice(APPROVERS)
        clicks = self.clicks(story, [user, user, ASKER])
        await self.insist(lane, lambda: self._shows(story, "1 more approval"), *clicks)
        await self.finish([story], self._decline(story))

    async def approve_batch(self, lane):
        stories = [await self.ask(lane) for _ in range(3)]
        words = "approve " + " ".join(str(story.number) for story in stories)
        self._did["approved in a batch"] += len(stories)
        typed = [partial(self.type, user, words, lane, stories) for user in self._pair()]
        await self.finish(stories, *typed)

    async def _approve_for_later(self, user, story, seconds):
        due, when = time.time() + seconds, f"in {seconds}s"
        if self._random.random() < 0.5:
            due = math.ceil(due)
            when = f"at {datetime.fromtimestamp(due, UTC).isoformat()}"
        story.not_before = min(due, story.not_before or due)
        return await self.type(user, f"approve {story.number} {when}", story.lane, [story])

    async def schedule(self, lane):
        story = await self.ask(lane)
        self._did["approved for later"] += 1
        typed = [partial(self._approve_for_later, user, story, _SOON) for user in self._pair()]
        await self.finish([story], *typed)

    async def schedule_and_cancel(self, lane):
        story, pair = await self.ask(lane), self._pair()
        typed = [partial(self._approve_for_later, user, story, _LATER) for user in pair]
        await self.insist(lane, lambda: self._shows(story, "note for later"), *typed)
        cancel = partial(self.type, pair[0], f"cancel {story.number} --approval", lane)
        await self.insist(lane, lambda: self._shows(story, "Proposed note"), cancel)
        # Its time must pass while it could still be run by mistake.
        await asyncio.sleep(story.not_before + 2 - time.time())
        await self.finish([story], self._decline(story))

    def mix(self):
        """Yield what people do next, and how many proposals it takes, from a shuffled deck."""
        deck = [
            *[(self.approve, 1)] * 9,
            *[(self.race, 1)] * 2,
            *[(self.decline_during_approval, 1)] * 2,
            *[(self.approve_too_few, 1)] * 2,
            (self.schedule, 1),
            (self.schedule_and_cancel, 1),
            (self.approve_batch, 3),
        ]
        while True:
            yield from self._random.sample(deck, len(deck))
