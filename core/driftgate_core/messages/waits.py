"""What a run waits for, what is still running, and what stays done after a cancel."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages import health
from driftgate_core.messages.message import Block, Line, bullets, code, first_of, line, strong, text
from driftgate_core.messages.review import named
from driftgate_core.model.proposal import Phase, Proposal, State, Step
from driftgate_core.model.waits import Blocker
from driftgate_core.policy import gate
from driftgate_core.text import some

_MOST_RUNS = 8


def numbers(runs: Sequence[int]) -> str:
    return some([f"#{number}" for number in runs], 3)


def waiting_for(proposal: Proposal) -> str:
    """Return what a queued or waiting run waits for, in sentences. Empty for any other."""
    behind, target = proposal.behind, proposal.target
    if proposal.watch:
        waiting = f"Its steps have run. Waiting for {health.named(proposal.cured)} to clear"
        if behind:
            how = f"Start a server, or run “driftgate resume {proposal.id}”."
            return f"{waiting}, but nothing is watching. {how}"
        return f"{waiting}."
    if behind is None or proposal.state is not State.APPROVED:
        return ""
    dependency = (
        f"#{behind.run} on {behind.target}" if behind.run else "a fix in another environment"
    )
    return {
        Blocker.DEPENDENCY: f"Queued behind {dependency}, which {target} depends on.",
        Blocker.RUN: f"Queued behind #{behind.run}, which is running on {target}.",
        Blocker.SCAN: f"Queued behind a scan of {target}.",
        Blocker.HELD: (
            f"Queued: {target} is held, because #{behind.run} was interrupted. "
            f"“unlock {target}” lets it start."
        ),
        Blocker.NO_WORKER: f"Queued: no server works on {proposal.environment}. Start one.",
    }[behind.blocker]


def on_card(proposal: Proposal) -> Iterator[Block]:
    if waiting := waiting_for(proposal):
        yield text(waiting)
    if watch := proposal.watch:
        script = proposal.plan.script
        if watch.later_runs:
            undo = ", so it won't be undone automatically" if script and script.undo else ""
            yield text(f"{numbers(watch.later_runs)} changed {proposal.target} since{undo}.")
        else:
            undo = (
                " If one does, this isn't undone automatically." if script and script.undo else ""
            )
            yield text(f"Other fixes can run on {proposal.target} meanwhile.{undo}")
    elif proposal.stopped_by and proposal.state is State.RUNNING:
        yield from stays_done(proposal)
    elif proposal.stopped_by and proposal.state is State.UNVERIFIED:
        yield from _steps_so_far(proposal)


def _steps_so_far(proposal: Proposal) -> Iterator[Block]:
    if (receipt := proposal.receipt) is None:
        return
    done = receipt.addresses(Step.DONE)
    if receipt.phase is Phase.VERIFYING:
        # Not every backend reports each step.
        done = done or list(proposal.plan.addresses)
    groups = {
        "Stays done": done,
        "May be left partly done": receipt.addresses(Step.STARTED, Step.FAILED),
    }
    yield from (text(strong(f"{name}: "), named(each)) for name, each in groups.items() if each)


def stays_done(proposal: Proposal) -> Iterator[Block]:
    """Yield what a cancel leaves behind, as far as the run has got."""
    receipt, script = proposal.receipt, proposal.plan.script
    if receipt is None:
        yield text("It hasn't started. If it starts first, what it has changed stays changed.")
    elif receipt.phase is Phase.PLANNING:
        yield text("Nothing has been changed yet. If the apply begins first, its changes stay.")
    else:
        yield from _steps_so_far(proposal)
        if receipt.phase is Phase.UNDOING:
            yield text("Its undo steps are interrupted, so it may be left partly undone.")
            return
        stops = (
            "The apply is interrupted"
            if receipt.phase is Phase.APPLYING
            else "Only the check stops"
        )
        undo = "its undo steps don't run" if script and script.undo else "nothing is rolled back"
        revert = (
            f" Afterwards, “revert {proposal.id}” proposes the undo." if receipt.inverse else ""
        )
        yield text(f"{stops}, and {undo}.{revert}")


def _running_row(run: Proposal) -> Line:
    script = run.plan.script
    doing = "is running"
    if run.watch:
        doing = f"waits for {health.named(run.cured)} to clear"
        if script and script.undo and not any(vote.break_glass for vote in run.votes):
            doing += ", and isn't undone during the freeze"
    how = (
        line("It is being cancelled.")
        if run.stopped_by
        else line("To stop it: ", code(f"cancel {run.id}"))
    )
    return line(
        strong(f"#{run.id}"), f" on {run.target} ({gate.repeat_command(run)}) {doing}. ", how
    )


def still_running(runs: Sequence[Proposal]) -> Iterator[Block]:
    """Yield the runs that a new freeze doesn't stop."""
    if runs:
        yield text(strong("Still running:"))
        yield bullets(first_of([_running_row(run) for run in runs], _MOST_RUNS))
