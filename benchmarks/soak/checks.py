"""Judging a soak: what ran, what chat shows and what people did, against the database."""

import re
from collections import Counter, defaultdict

import sqlalchemy as sa

from benchmarks.soak.estate import APPROVERS
from benchmarks.soak.people import has_ended
from driftgate_adapters.store.tables import messages
from driftgate_core.errors import Code
from driftgate_core.model.proposal import State
from driftgate_core.workflows.runtime import audit


def _user(account):
    return account.removeprefix("slack:")


class Evidence:
    """Each check returns what it found wrong, so that it can be looked up in the logs."""

    def __init__(self, chat, runs, stories, proposals, events, outbox):
        self._chat, self._runs, self._stories = chat, runs, stories
        self.proposals, self.events, self._outbox = proposals, events, outbox
        self.ran = [story for story in stories if runs.replicas(story.mark)]
        self._events_of = defaultdict(list)
        for event in events:
            self._events_of[event.proposal].append(event)

    def _thread(self, number):
        card = self._chat.cards.get(number)
        return [message.text for message in self._chat.threads[card.ts]] if card else []

    def _standing_votes(self, story):
        """Return who voted since its approval was last withdrawn."""
        voters = set()
        for event in self._events_of[story.number]:
            if event.event == "vote":
                voters.add(_user(event.actor))
            elif event.event == "vote_withdrawn":
                voters.discard(_user(event.actor))
            elif event.event == "reopened":
                voters.clear()
        return voters

    def double_runs(self):
        return [mark for mark in self._runs.marks() if len(self._runs.replicas(mark)) > 1]

    def runs_without_their_approvals(self):
        def counted(story):
            approving = {command.user for command in story.approvals}
            return self._standing_votes(story) & approving & set(APPROVERS)

        return [f"#{story.number}" for story in self.ran if len(counted(story)) < 2]

    def runs_that_the_record_denies(self):
        """Such as one that was declined, or that failed before its apply."""
        return [f"#{it.number}" for it in self.ran if not self.proposals[it.number].was_applied]

    def runs_before_their_time(self):
        def due(story):
            slot = self.proposals[story.number].slot
            return max(story.not_before or 0, slot.start.timestamp() if slot else 0)

        return [f"#{it.number}" for it in self.ran if self._runs.time(it.mark) < due(it)]

    def verified_but_never_run(self):
        ran = {story.number for story in self.ran}
        verified = (each for each in self.proposals.values() if each.state is State.VERIFIED)
        return [f"#{each.id}" for each in verified if each.id not in ran]

    def _handled(self):
        """Count each person's votes and refused approvals, by proposal.

        An approval that is refused before its proposal is read has only a channel.
        """
        handled = Counter()
        for event in self.events:
            refused = event.event == "refused" and event.detail["verb"] == "approve"
            if event.event == "vote" or (refused and event.detail["code"] != Code.STORE):
                where = event.proposal or _user(event.detail["channel"])
                handled[where, _user(event.actor)] += 1
        return handled

    def lost_clicks(self):
        """Approvals that were acknowledged, and then neither counted nor refused."""
        chat, handled, lost = self._chat, self._handled(), []
        cut_short = {
            (message.channel, found[1])
            for message in chat.direct
            if (found := re.search(r"(?s)your (approve[ \d]+) of .*was cut short", message.text))
        }

        def was_told_to_repeat(command):
            """These answers leave nothing in the audit log."""
            return (
                command.warned
                or chat.says_not_stored(command.response_url)
                or (command.user, command.words) in cut_short
                or command.words.split(" ", 2)[-1] in chat.times_refused
            )

        for story in self._stories:
            taken = Counter(
                command.user
                for command in story.approvals
                if command.response_url and not was_told_to_repeat(command)
            )
            for user, times in taken.items():
                for _ in range(times - handled[story.number, user]):
                    handled[f"C{story.lane}", user] -= 1
                    if handled[f"C{story.lane}", user] < 0:
                        lost.append(f"{user} on #{story.number}")
        return lost

    def clicks_carried_out_twice(self):
        handled = self._handled()
        return [
            f"{user} on #{story.number}"
            for story in self._stories
            for user, sent in Counter(command.user for command in story.approvals).items()
            if handled[story.number, user] > sent
        ]

    def lost_messages(self):
        """Those that chat doesn't have, or has in an older form than the outbox's."""
        shown = {(it.mark["nonce"], it.mark["revision"]) for it in self._chat.messages.values()}
        return [row.key or row.nonce for row in self._outbox if row[:2] not in shown]

    def messages_sent_twice(self):
        times = Counter(message.mark["nonce"] for message in self._chat.messages.values())
        return [row.key or row.nonce for row in self._outbox if times[row.nonce] > 1]

    def votes_that_chat_and_the_audit_log_disagree_on(self):
        return [
            f"#{number}"
            for number in self.proposals
            if sum(f" approved #{number}" in text for text in self._thread(number))
            != sum(event.event == "vote" for event in self._events_of[number])
        ]

    def proposals_without_a_final_message(self):
        def is_told(proposal):
            result = re.compile(rf"\W*#{proposal.id} {proposal.state}")
            in_thread = any(map(result.match, self._thread(proposal.id)))
            return in_thread and has_ended(self._chat.cards[proposal.id])

        return [f"#{each.id}" for each in self.proposals.values() if not is_told(each)]

    def messages_that_slack_would_refuse(self):
        return self._chat.violations

    def internal_errors(self):
        failed = (each for each in self.events if each.detail.get("code") == Code.INTERNAL)
        return [event.detail["note"] for event in failed]

    def judge(self):
        checks = (
            self.double_runs,
            self.runs_without_their_approvals,
            self.runs_that_the_record_denies,
            self.runs_before_their_time,
            self.verified_but_never_run,
            self.lost_clicks,
            self.clicks_carried_out_twice,
            self.lost_messages,
            self.messages_sent_twice,
            self.votes_that_chat_and_the_audit_log_disagree_on,
            self.proposals_without_a_final_message,
            self.messages_that_slack_would_refuse,
            self.internal_errors,
        )
        return {check.__name__.replace("_", " "): check() for check in checks}


async def gather_evidence(store, chat, runs, stories):
    """Read the database. It raises if the audit log's chain is broken."""
    async with store.read() as reader:
        proposals = {each.id: each for each in await reader.proposals.in_state(*State)}
        events = [entry.event async for entry in reader.audit.entries()]
        await audit.verify(reader)
        columns = (messages.c.nonce, messages.c.revision, messages.c.key)
        outbox = await reader.sql.rows(sa.select(*columns))
    return Evidence(chat, runs, stories, proposals, events, outbox)
