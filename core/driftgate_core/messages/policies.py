"""What people read of a plan's policy results."""

from collections.abc import Iterator

from driftgate_core.messages.message import Block, bullets, line, strong, text
from driftgate_core.model.plan import Plan
from driftgate_core.model.policy_result import Effect, PolicyResult, Result
from driftgate_core.text import clip, some

_MOST_POLICIES, _MOST_MESSAGES, _LONGEST_MESSAGE = 3, 3, 200
_EFFECTS = {
    Effect.WARN: "Read this first.",
    Effect.BREAK_GLASS: "Only break-glass can run this plan.",
    Effect.DENY: "This plan can't run.",
}


def results(plan: Plan, in_full: bool = False) -> Iterator[Block]:
    """Yield the results with the gravest first. Those with nothing to say share a line."""
    told = sorted(
        (each for each in plan.policies if each.messages or not each.passed),
        key=lambda each: (each.passed, -each.effect.rank),
    )
    shown = told if in_full else told[:_MOST_POLICIES]
    for each in shown:
        yield _heading(each)
        if each.messages:
            yield bullets(map(line, each.messages if in_full else _first_messages(each)))
    if rest := [each.name for each in told[len(shown) :]]:
        yield text(strong("More policies have messages: "), f"{some(rest)}. “show” has them all.")
    if quiet := [each.name for each in plan.policies if each not in told]:
        yield text(strong("Policies passed: "), f"{some(quiet)}.")


def _first_messages(policy: PolicyResult) -> list[str]:
    first = [clip(message, _LONGEST_MESSAGE) for message in policy.messages[:_MOST_MESSAGES]]
    return [*first, "… “show” has the rest."] if policy.messages[_MOST_MESSAGES:] else first


def _heading(policy: PolicyResult) -> Block:
    if policy.passed:
        return text(strong(f"Policy {policy.name} passed, with warnings:"))
    verb = "failed" if policy.result is Result.FAILED else "couldn't run"
    return text(strong(f"Policy {policy.name} {verb}. "), _EFFECTS[policy.effect])
