"""Applying a saved plan, and recording its steps and output."""

from pathlib import Path

from driftgate_adapters.backends.terraform import (
    events,
)
from driftgate_adapters.backends.terraform.changes import Describer
from driftgate_adapters.backends.terraform.failures import Failures
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.saved_plan import SavedPlan
from driftgate_adapters.process import runner
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError, NoPlan
from driftgate_core.model.plan import Action
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal

_STALE = (
    "Someone else changed the state after the plan was made, so the plan wasn't applied. "
    "Scan again to see what is left."
)
_WITHHELD = "The output is withheld: it may have new secrets, and the state couldn't be read."


async def apply(
    program: Program, plan_file: Path, saved: SavedPlan, digest: Digester, journal: Journal
) -> None:
    plan, redactor, failures = saved.plan, program.redactor, Failures(program, plan_file)
    undo = saved.hand_edits if saved.hand_edits and saved.hand_edits.has_plan else None
    if not (plan or undo):
        raise NoPlan
    planned = {change.address: change.action for change in plan.changes} if plan else {}
    # A plan file leaves out ephemeral variables, so the apply is given them again.
    variables = program.var_files
    name = Describer(redactor, digest).address
    half_replaced: set[str] = set()

    def on_step(raw: str, step: Step) -> None:
        address = name(raw)
        # A replacement completes twice, and is only half done after the first.
        if step is Step.DONE and planned.get(address) is Action.REPLACE:
            step = Step.DONE if address in half_replaced else Step.STARTED
            half_replaced.add(address)
        journal.step(address, step)

    transcript, finished = events.Transcript(), runner.Finished(0, "", "")
    try:
        # First, as it was planned against the resources before any other change to them.
        if undo:
            transcript.on_step = undo.steps_for(journal.step, unfinished=planned)
            finished = await undo.apply(transcript, variables)
        if plan and not finished.code:
            transcript.on_step = on_step
            flags = ("-json", "-input=false", program.lock_wait, *variables, str(plan_file))
            finished = await program.run("apply", *flags, on_line=transcript.feed)
    finally:
        plan_file.unlink(missing_ok=True)
        # An apply can make secrets that no plan knew, and a provisioner can print them.
        secrets_known = not transcript.quotes_others or await failures.learn_secrets()
        journal.output(redactor.text(transcript.said()) if secrets_known else _WITHHELD)
    if finished.code:
        output = transcript.errors(details=secrets_known) or (
            finished.stderr if secrets_known else ""
        )
        if "Saved plan is stale" in output:
            raise BackendError(_STALE)
        locked = events.state_lock_message(output)
        raise (BackendError(redactor.text(locked)) if locked else failures.error("apply", output))
