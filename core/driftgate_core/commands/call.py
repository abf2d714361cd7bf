"""What a verb's handler is given: the parsed request, and what its sender may see."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.estate import Environment
from driftgate_core.model.known import KnownTarget
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.request import Request
from driftgate_core.model.target import ScanResult, Target, TargetStatus
from driftgate_core.policy import access, renames
from driftgate_core.text import as_id, clip, read_duration, some, suggestion
from driftgate_core.workflows.runtime import audit, known
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import load


class Call:
    """A parsed request, and the part of the estate that it may see."""

    def __init__(
        self,
        ctx: Context,
        request: Request,
        args: Mapping[str, list[str]],
        differences: known.Differences | None = None,
    ) -> None:
        self.ctx, self.request, self.args = ctx, request, args
        self.differences = differences or known.Differences()
        self.actor = request.actor
        # What the command turned out to be about, for the audit event of a refusal.
        self.about: tuple[str | None, int | None] = (None, None)

    def with_args(self, **args: list[str]) -> "Call":
        """Return a call for one part of this one, with some arguments replaced."""
        return Call(self.ctx, self.request, {**self.args, **args}, self.differences)

    def value(self, name: str) -> str:
        return " ".join(self.args.get(name, [])).strip()

    def span(self, name: str, question: str, most_days: int, default: str = "") -> timedelta:
        try:
            span = read_duration(self.value(name) or default)
            if not span or span > timedelta(days=most_days):
                raise ValueError(f'give a duration of up to {most_days} days, such as "4h"')
        except ValueError as error:
            raise Refusal(Code.USAGE, f"{question} Please {error}.", field=name) from None
        return span

    async def waiting(self, text: str) -> None:
        if self.request.on_wait:
            await self.request.on_wait(text)

    @cached_property
    def environments(self) -> dict[str, Environment]:
        origin, estate = self.request.origin, self.ctx.estate
        if visible := access.visible(self.actor, origin, estate):
            return visible
        raise access.nothing_visible(self.actor, origin, estate)

    @cached_property
    def targets(self) -> dict[str, Target]:
        environments, everything = self.environments, self.ctx.estate.targets.items()
        return {name: each for name, each in everything if each.environment in environments}

    def rules_for(self, environment: str) -> Environment:
        """Return an environment's rules, even if it has been renamed or removed."""
        return renames.rules_for(environment, self.differences.environments, self.ctx.estate)

    def rules_of(self, target: str) -> Environment:
        """Return the rules of a target's environment, even if the target has been removed."""
        found = self.ctx.estate.targets.get(target) or self.differences.absent.get(target)
        return self.rules_for(found.environment if found else "")

    def sees(self, environment: str) -> bool:
        if environment in self.ctx.estate.environments:
            return environment in self.environments
        return access.can_read(self.actor, self.request.origin, self.rules_for(environment))

    @cached_property
    def absent(self) -> dict[str, KnownTarget]:
        """The visible targets that have stored state, but aren't in the configuration."""
        targets = self.differences.absent
        seen = set(filter(self.sees, {each.environment for each in targets.values()}))
        return {name: each for name, each in targets.items() if each.environment in seen}

    @cached_property
    def scopes(self) -> list[str]:
        """The targets whose findings are visible. An empty name is for alerts with no target."""
        names = [*self.targets, *self.absent]
        if any(name in self.environments for name in self.ctx.estate.unrouted_alerts_to):
            names.append("")
        return names

    def find_environment(self, word: str) -> Environment | None:
        wanted = word.casefold().rstrip(",")
        return next(
            (each for name, each in self.environments.items() if name.casefold() == wanted), None
        )

    def environment(self, word: str) -> Environment:
        if environment := self.find_environment(word):
            return environment
        hint = suggestion(word, self.environments)
        raise Refusal(Code.NOT_FOUND, f"There is no environment “{clip(word, 80)}” here.{hint}")

    def as_environment(self, word: str) -> str | None:
        """Return the environment that a word names, unless a target has the same name."""
        environment = self.find_environment(word)
        if environment is None or self.find_target(word) or self._find_absent(word):
            return None
        return environment.name

    def targets_in(self, environment: str) -> list[Target]:
        return [each for each in self.targets.values() if each.environment == environment]

    def scopes_in(self, environment: str) -> list[str]:
        """Return the part of `scopes` that belongs to an environment."""
        names = [each.name for each in self.targets_in(environment)]
        names += [name for name, gone in self.absent.items() if gone.environment == environment]
        return [*names, ""] if environment in self.ctx.estate.unrouted_alerts_to else names

    def find_targets(self, word: str) -> list[Target]:
        """Return the target that a word names, or else the targets of that environment."""
        if target := self.find_target(word):
            return [target]
        environment = self.as_environment(word)
        return self.targets_in(environment) if environment else []

    async def chosen_scopes(self, word: str) -> list[str]:
        """Return the part of `scopes` that a target or environment names. No word means all."""
        if environment := self.as_environment(word):
            return self.scopes_in(environment)
        return [await self.name(word)] if word else self.scopes

    def find_target(self, word: str) -> Target | None:
        for name in self.ctx.estate.targets:
            if name.casefold() == word.casefold().rstrip(","):
                self.about = (name, None)
                return self.targets.get(name)
        return None

    def target(self, word: str) -> Target:
        if target := self.find_target(word):
            return target
        if environment := self.as_environment(word):
            raise self.one_target_needed(environment)
        hint = suggestion(word, [*self.targets, *self.environments]) or " “targets” lists them."
        if gone := self._find_absent(word):
            hint = f" It is now called {gone.renamed_to}."
            if not gone.renamed_to:
                hint = f" It isn't in the configuration. “findings {gone.name}” shows what is left."
        raise Refusal(Code.NOT_FOUND, f"There is no target “{clip(word, 80)}” here.{hint}")

    def one_target_needed(self, environment: str) -> Refusal:
        names = some([each.name for each in self.targets_in(environment)], 20) or "it has none"
        return Refusal(
            Code.AMBIGUOUS,
            f"{environment} is an environment, and this takes one of its targets: {names}.",
        )

    def _find_absent(self, word: str) -> KnownTarget | None:
        wanted = word.casefold().rstrip(",")
        return next(
            (target for name, target in self.absent.items() if name.casefold() == wanted), None
        )

    async def find_name(self, word: str) -> str | None:
        """Return the name of a configured or removed target. A renamed one is refused."""
        if target := self.find_target(word):
            return target.name
        if not (gone := self._find_absent(word)):
            return None
        self.about = (gone.name, None)
        async with self.ctx.store.read() as reader:
            followed = gone.renamed_to and not await known.leftovers(reader, [gone])
        return self.target(word).name if followed else gone.name

    async def name(self, word: str) -> str:
        return await self.find_name(word) or self.target(word).name

    def shows(self, proposal: Proposal) -> bool:
        """Whether the proposal is visible. A run moves with its target to another environment."""
        moved_here = proposal.was_applied or proposal.holds_target
        return self.sees(proposal.environment) or (moved_here and proposal.target in self.targets)

    def status_of(
        self, name: str, stored: Mapping[str, TargetStatus], findings: int
    ) -> TargetStatus:
        """Return a target's status. A misplaced target gets none, as it may be another's."""
        status = None if name in self.differences.misplaced else stored.get(name)
        # An alert or a check can open a finding between scans.
        if status and status.result is ScanResult.CLEAN and findings:
            return replace(status, result=ScanResult.DRIFTED)
        return status or TargetStatus(name)

    def chosen_targets(self, name: str) -> list[Target]:
        """Return the targets that a parameter names, also by environment. The default is all."""
        if not (words := self.args.get(name)):
            return list(self.targets.values())
        chosen: list[Target] = []
        for word in words:
            environment = self.as_environment(word)
            chosen += self.targets_in(environment) if environment else [self.target(word)]
        return list(dict.fromkeys(chosen))

    async def proposal(self, *, to_vote: bool = False) -> Proposal:
        word = self.value("id")
        number = as_id(word) if word else await self._from_thread(to_vote)
        if number is None and (finding := as_id(word, "f")) is not None:
            raise await self._not_a_proposal(finding)
        if number is None:
            raise Refusal(
                Code.USAGE, f"“{clip(word, 80)}” isn't a proposal's number. “pending” lists them."
            )
        # In “decline 2 of these are fine”, the number may be the start of the reason.
        loose = word.isdigit() and self.value("reason") and not self.request.answers
        if loose and (cards := await self.cards_here()) and number not in cards:
            raise Refusal(
                Code.AMBIGUOUS,
                f"This is the thread of #{cards[-1]}. Start with “#{cards[-1]}” or “#{number}” to "
                "say which you mean.",
            )
        return await self.numbered(number)

    async def _not_a_proposal(self, number: int) -> Refusal:
        hint = "“pending” lists the proposals."
        async with self.ctx.store.read() as reader:
            finding = await reader.findings.get(number)
            if finding and finding.target in self.targets:
                for proposal in await reader.proposals.in_state(
                    State.PENDING, targets=[finding.target]
                ):
                    if finding.address in proposal.subjects:
                        hint = f"It is on the card #{proposal.id}."
        return Refusal(Code.USAGE, f"F{number} is a finding, and this takes a proposal. {hint}")

    async def no_proposal(self, number: int) -> Refusal:
        async with self.ctx.store.read() as reader:
            is_trimmed = await reader.audit.newest(audit.TRIMMED) is not None
        too_old = ", or it was removed after history_retention" if is_trimmed else ""
        return Refusal(
            Code.NOT_FOUND, f"There is no proposal #{number} here{too_old}. “pending” lists them."
        )

    async def numbered(self, number: int) -> Proposal:
        async with self.ctx.store.read() as reader:
            proposal = await reader.proposals.get(number)
        if proposal:
            self.about = (proposal.target, proposal.id)
        if not (self.environments and proposal and self.shows(proposal)):
            raise await self.no_proposal(number)
        if not proposal.plan.digest.startswith(self.value("plan").lower()):
            raise Refusal(
                Code.WRONG_PLAN,
                f"#{number} is a different plan from the one you saw. Read “show {number}” first.",
            )
        return proposal

    async def cards_here(self) -> list[int]:
        """Return the proposals in the thread that the command was given in."""
        origin = self.request.origin
        if not (origin.channel and origin.thread):
            return []
        async with self.ctx.store.read() as reader:
            return await reader.outbox.cards_in_thread(origin.channel, origin.thread)

    async def _from_thread(self, to_vote: bool) -> int:
        cards = await self.cards_here()
        if not cards:
            raise Refusal(Code.USAGE, "Which proposal? Give its number. “pending” lists them.")
        if len(cards) == 1:
            return cards[0]
        async with self.ctx.store.read() as reader:
            shown = [await load(reader, each) for each in cards]
        # Each of them took the place of the one before, unless the thread is a summary's.
        earlier = [each.replaces or each.resumes for each in shown[1:]]
        if shown[-1].wave or not set(earlier).issubset(cards):
            raise Refusal(Code.AMBIGUOUS, "This thread has several cards. Give the number of one.")
        # The newer card may have arrived while they were typing.
        if to_vote:
            raise Refusal(
                Code.AMBIGUOUS,
                f"The plan in this thread has changed. Read #{cards[-1]}, then give its number.",
            )
        return cards[-1]
