"""Which parts of a cutover one proposal covers, and running them in turn.

A part's real changes are known only once the one before has run: the database may not exist yet,
or the new release may write to it. So each part is a proposal of its own, unless the order has
`approve=once`. Then each is planned again when its turn comes, and runs if the card showed it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

from driftgate_adapters.backends._shared.steps import recorded_step
from driftgate_adapters.backends.ansible.hosts import listed
from driftgate_adapters.backends.service.cutover import sections
from driftgate_adapters.backends.service.cutover.journal import PartJournal
from driftgate_adapters.backends.service.cutover.parts import (
    DeployPart,
    DnsPart,
    MigratePart,
    Part,
    Preparation,
    parts_of,
    title_of,
)
from driftgate_adapters.backends.service.cutover.previews import Preview, largest
from driftgate_adapters.backends.service.operation import Operation
from driftgate_adapters.backends.service.source import Source, short
from driftgate_adapters.process.paths import require_paths
from driftgate_core.errors import BackendError, Paused, Unsettled
from driftgate_core.messages import plan_text
from driftgate_core.messages.coverage import not_checked
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan, Script, Section
from driftgate_core.ports.backend import Journal
from driftgate_core.text import duration, some

_DNS_MINUTES = 30
_BEFORE_RETURN = "To go back, leave DNS as it is: the old side still has the traffic and the data."
_IN_COPY = "Don't change DNS yet. To go back, let the old side take writes again."
_AFTER_COPY = "The data is copied. Going back loses whatever has been written to the new side."


def _step(address: str) -> Change:
    return Change(address, Action.INVOKE, Cause.ORDERED, "")


@contextmanager
def _advising(advice: str, *, can_undo: bool) -> Iterator[None]:
    """Put the ways out of a failure before its error, which a card may cut short."""
    advice = f"{advice} To go on, mend the cause and resume."
    try:
        yield
    except Unsettled as why:
        raise Unsettled(f"{advice}\n{why}", worse=why.worse and can_undo) from None
    except BackendError as error:
        raise BackendError(f"{advice}\n{error}") from None


class Cutover(Operation):
    # With `approve=once`: the parts that the approval covers, or the step that follows the copy.
    _covered: Sequence[Preview] = ()
    _dns_step = ""
    _copied = ""

    @property
    def _part(self) -> Part:
        return self._parts[self._index]

    @property
    def _dns(self) -> DnsPart:
        last = self._parts[-1]
        assert isinstance(last, DnsPart)
        return last

    @property
    def _copies_data(self) -> bool:
        return bool(self.settings.database and self.settings.database.has_source)

    def _order_from(self, index: int) -> Order:
        """Return the order that resumes at this part.

        Its `saved` is stored in receipts, so later versions must go on reading it.
        """
        saved = {"commit": self._commit, "parts": self._titles, "done": index}
        return replace(self.order, saved=json.dumps(saved))

    async def preview(self) -> Plan:
        saved = json.loads(self.order.saved or "{}")
        self._commit = saved.get("commit") or await Source(self.context).resolve(
            self.order.args["ref"]
        )
        self._parts = parts_of(self.context, self.order, self._commit)
        self._titles = [*map(title_of, self._parts)]
        if saved.get("parts", self._titles) != self._titles:
            raise BackendError("The cutover's parts have changed, so run it again.")
        self._index: int = saved.get("done", 0)
        gaps: list[str] = []
        # The last part always has a plan.
        while (plan := await self._part.preview()) is None:
            gaps += self._part.gaps
            self._index += 1
        part, at_once = self._part, self.order.args.get("approve") == "once"
        if at_once and isinstance(part, MigratePart):
            plan = self._with_dns(plan)
        elif (
            at_once
            and isinstance(part, Preparation)
            and not (first := await Preview.of(part, plan)).set_apart
        ):
            plan = await self._whole(first)
        else:
            plan = self._alone(plan)
        if gaps:
            skipped = f"The parts before it had nothing to change.{not_checked(gaps)}"
            plan = replace(plan, caution=f"{plan.caution} {skipped}")
        order = self._order_from(self._index)
        digest = self.context.provisions.digest(order.for_digest(), plan.digest)
        return replace(plan, order=order, digest=digest)

    def _caution(self, plan: Plan, then: str) -> str:
        """Return the caution of a card that has only this part's plan."""
        mark = ""
        if isinstance(self._part, MigratePart):
            mark = "POINT OF NO RETURN. Stop all writes to the old database first."
        elif self._part is self._dns and not self._copies_data:
            mark = "POINT OF NO RETURN. Once DNS changes, users write to the new side."
        where = f"Part {self._index + 1} of {len(self._parts)}: {self._titles[self._index]}."
        return " ".join(filter(None, [mark, plan.caution, where, then]))

    def _alone(self, plan: Plan) -> Plan:
        rest = self._titles[self._index + 1 :]
        then = f"Still to be reviewed: {', '.join(rest)}." if rest else ""
        return replace(plan, caution=self._caution(plan, then))

    def _with_dns(self, copy: Plan) -> Plan:
        """Return the copy's plan, with the wait for DNS as its last step."""
        assert copy.script, "a copy's plan is a script"
        number, wait = len(copy.changes) + 1, duration(self._dns.longest_wait(_DNS_MINUTES))
        self._dns_step = f"{number}. Wait up to {wait} for you to change DNS"
        checks = f"after the DNS change: {some(list(self.settings.all_checks()), 9)}"
        then = f"Change DNS only once step {number} begins, when the copy is verified."
        dns_step = replace(_step(self._dns_step), note=some(self._dns.records, 10))
        return replace(
            copy,
            changes=(*copy.changes, dns_step),
            script=replace(copy.script, verify=(*copy.script.verify, checks)),
            caution=self._caution(copy, then),
            revert=(*copy.revert, "What is written to the new side isn't copied back."),
        )

    async def _list_hosts(self) -> dict[str, str | None]:
        hosts = await listed(self.settings, self.context.provisions, self.context.folder())
        return {host.name: host.address for host in hosts}

    async def _preview_early(self, part: Preparation) -> Preview:
        try:
            plan = await part.preview()
        except BackendError as error:
            return await Preview.failed(part, self._hosts, self.context.redactor.text(str(error)))
        return await Preview.of(part, plan)

    async def _whole(self, first: Preview) -> Plan:
        """Return the plan that shows every part, and runs those before the point of no return."""
        require_paths(*map(self.settings.inside, self.settings.playbooks.values()))
        self._hosts, later = await self._list_hosts(), self._parts[self._index + 1 :]
        previews = [first]
        previews += [await self._preview_early(p) for p in later if isinstance(p, Preparation)]
        self._covered = covered = list(takewhile(lambda each: not each.set_apart, previews))
        titles = [title_of(each.part) for each in covered]
        routes = [await part.route() for part in later if isinstance(part, MigratePart)]
        envelope = largest(each.envelope for each in covered if each.envelope)
        scripts = [each.plan.script for each in covered if each.plan and each.plan.script]
        point = "the copy of the data" if routes else "the DNS change"
        caution = f"It stops before the point of no return, {point}, which is confirmed on its own."
        if unseen := [title_of(each.part) for each in covered if each.problem]:
            caution += f" This approval also runs {some(unseen)}, with no preview."
        return Plan(
            changes=tuple(map(_step, titles)),
            envelope=envelope,
            digest=self.context.provisions.digest(
                envelope.for_digest(),
                self.settings.for_digest(),
                self._hosts,
                routes,
                [each.for_digest() for each in covered],
            ),
            tool="driftgate",
            revert=(_BEFORE_RETURN, "A playbook has no automatic revert."),
            reach=f"One approval runs {some(titles)}, for commit {short(self._commit)}. "
            "It asks again if a part would do more than is shown here.",
            caution=caution,
            script=Script(
                verify=("each part passes its own check, before the next begins",),
                undo=tuple(step for script in scripts for step in script.undo),
                sections=tuple(await self._sections(previews)),
            ),
        )

    async def _sections(self, previews: Sequence[Preview]) -> list[Section]:
        titles = [f"{number}. {title}" for number, title in enumerate(self._titles, 1)]
        shown = [
            sections.of_preparation(title, preview, is_covered=preview in self._covered)
            for title, preview in zip(titles[self._index :], previews, strict=False)
        ]
        if isinstance(copy := self._parts[-2], MigratePart):
            shown.append(await sections.of_copy(titles[-2], copy))
        return [*shown, sections.of_dns(titles[-1], self._dns, follows_copy=self._copies_data)]

    def snapshot(self) -> dict[str, str]:
        values = self._part.snapshot()
        for later in self._covered[1:]:
            values |= later.part.snapshot() if later.plan else {}
        return values

    async def apply(self, journal: Journal) -> None:
        self._journal = PartJournal(journal)
        self._go_to(self._index)
        if self._covered:
            await self._run_covered()
        elif self._part is self._dns:
            await self._dns.apply(journal)
        elif self._dns_step:
            await self._copy_and_wait()
        else:
            result = await self._run_part()
            self._go_to(self._index + 1)
            raise Paused(f"review the next part. {result}")
        journal.resume_with(None)

    def _go_to(self, index: int) -> None:
        self._index = index
        self._journal.begin_part()
        self._journal.resume_with(self._order_from(index))

    async def _run_part(self) -> str:
        part = self._part
        advice = _IN_COPY if isinstance(part, MigratePart) else _BEFORE_RETURN
        with _advising(advice, can_undo=isinstance(part, DeployPart)):
            await part.apply(self._journal)
            return await part.verify()

    async def _run_covered(self) -> None:
        results = []
        for approved in self._covered:
            title = self._titles[self._index]
            has_work = approved is self._covered[0] or await self._plan_again(approved)
            with recorded_step(self._journal, title):
                if has_work:
                    result = await self._run_part()
                else:
                    result = f"Nothing to change.{not_checked(self._part.gaps)}"
            results.append(f"{title}: {result}")
            self._journal.add_note(results[-1])
            self._go_to(self._index + 1)
        is_next = not isinstance(self._part, Preparation)
        ask = "confirm the point of no return" if is_next else "review the next part"
        raise Paused(f"{ask}. {' '.join(results)}")

    async def _plan_again(self, approved: Preview) -> bool:
        """Plan the next part. Return whether it has work, or pause if it needs review."""
        # A new operation, so that nothing is left over from the early preview.
        part = type(approved.part)(self.context, approved.part.order)
        self._parts[self._index], title = part, title_of(part)
        with _advising(f"{title} can't be previewed. {_BEFORE_RETURN}", can_undo=False):
            fresh = await Preview.of(part, await part.preview())
            why = await self._changed_inputs() or approved.exceeded_by(fresh)
        if why:
            done = some(self._titles[: self._index])
            raise Paused(f"{title} needs another approval, since {why}. Done: {done}.")
        if fresh.plan and approved.problem:
            self._journal.add_note(f"The plan of {title}:\n{plan_text.whole(fresh.plan)}")
        return fresh.plan is not None

    async def _changed_inputs(self) -> str:
        """Check the hosts, and the first playbook's files, which hold a deploy's variables too."""
        if await self._list_hosts() != self._hosts:
            return "the hosts have changed"
        first = self._covered[0]
        is_same = await first.part.inputs_digest() == first.inputs
        return "" if is_same else "the Ansible files have changed"

    async def _copy_and_wait(self) -> None:
        self._copied = await self._run_part()
        self._go_to(self._index + 1)
        with _advising(_AFTER_COPY, can_undo=False), recorded_step(self._journal, self._dns_step):
            await self._dns.wait(self._dns.longest_wait(_DNS_MINUTES))

    async def verify(self) -> str:
        return f"{self._copied} {await self._dns.verify()}".strip()

    async def undo(self, journal: Journal) -> str:
        return await self._part.undo(self._journal)
