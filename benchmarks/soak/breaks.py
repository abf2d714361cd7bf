"""driftgate with one guard patched out, to show that the soak test can fail.

python benchmarks/soak/breaks.py NAME serve
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from unittest.mock import patch

from driftgate_bot.cli import main
from driftgate_core.commands.intake import DurableIntake
from driftgate_core.model.proposal import State
from driftgate_core.workflows.notify.deliver import _ChannelSender
from driftgate_core.workflows.runtime.ledger import Ledger

_move = Ledger.move


async def _run_again(ledger, proposal, state, note=""):
    """Put a dead worker's run back in the queue, as a job queue would."""
    if state is not State.INTERRUPTED:
        return await _move(ledger, proposal, state, note)
    queued = replace(proposal, state=State.APPROVED, worker=None, receipt=None)
    await ledger.tx.proposals.save(queued, was=proposal.state)
    return queued


async def _drop_command(_intake, _stored):
    """Close a dead replica's command without carrying it out."""
    return True


async def _drop_message(_sender, delivery, _outage, tx):
    """Count a message that chat didn't take as sent."""
    await tx.outbox.save_delivery(delivery, done=True)


@dataclass(frozen=True)
class Break:
    owner: type
    method: str
    replacement: Callable
    # The fault that is certain to expose it.
    fault: str


BREAKS = {
    "double-run": Break(Ledger, "move", _run_again, "kill-during-a-run"),
    "lost-click": Break(DurableIntake, "_answer_late", _drop_command, "kill-after-a-click"),
    "lost-message": Break(_ChannelSender, "_defer", _drop_message, "refused-message"),
}

if __name__ == "__main__":
    chosen = BREAKS[sys.argv.pop(1)]
    with patch.object(chosen.owner, chosen.method, chosen.replacement):
        main()
