"""The part of `status` about what edits to the configuration have left in force."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.messages import renames as rename_text
from driftgate_core.messages.message import Line, line
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.known import Leftovers
from driftgate_core.policy.freeze import longest
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import known


@dataclass(frozen=True)
class AfterEdits:
    removed: Sequence[Leftovers]
    # The freezes of environments that the configuration doesn't have.
    freezes: Mapping[str, Freeze]
    frozen_targets: Mapping[str, Freeze]
    mismatched: Mapping[str, str]

    def needing_a_person(self) -> Iterator[Line]:
        yield from map(line, self.mismatched.values())
        yield from map(rename_text.leftovers, self.removed)

    def frozen(self) -> Iterator[Line]:
        yield from (rename_text.environment_removed(*each) for each in self.freezes.items())
        yield from (rename_text.frozen(*each) for each in self.frozen_targets.items())

    def data(self) -> views.Json:
        return {
            "removed": [views.leftovers(each) for each in self.removed],
            "frozen_targets": {
                name: views.freeze(freeze) for name, freeze in self.frozen_targets.items()
            },
            "mismatched": [{"name": name, "reason": why} for name, why in self.mismatched.items()],
        }


async def after_edits(call: Call, reader: Reader) -> AfterEdits:
    estate, now, freeze_states = call.ctx.estate, call.ctx.clock.now(), await reader.freezes.all()
    gone = [each for each in call.absent.values() if each.removed]
    return AfterEdits(
        await known.leftovers(reader, gone),
        {
            name: freeze
            for name, freeze_state in freeze_states.items()
            if name not in estate.environments
            and (freeze := longest(now, freeze_state.ordered))
            and call.sees(name)
        },
        {
            name: freeze
            for freeze_state in freeze_states.values()
            for name, freeze in freeze_state.carried.items()
            if name in call.targets
        },
        {name: why for name, why in call.differences.mismatched.items() if name in call.targets},
    )
