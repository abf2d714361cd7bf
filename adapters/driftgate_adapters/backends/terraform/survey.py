"""Reading a whole plan into a survey."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.terraform import (
    code,
    conditions,
    document,
    narrow,
    resources,
    risk,
    secrets,
    security,
)
from driftgate_adapters.backends.terraform.changes import Describer, action_of
from driftgate_adapters.backends.terraform.document import Json, without_keys
from driftgate_adapters.backends.terraform.graph import Graph
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.scripts import Scripts
from driftgate_adapters.backends.terraform.uses import Uses, uses_of
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Survey
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, one_line

_STATE_ONLY = (Action.MOVE, Action.IMPORT, Action.FORGET)
_ADDRESSES = ("address", "previous_address")
_PLAN_TIME = "(the time of the plan)"


@dataclass(frozen=True)
class SurveyContext:
    """What is known about a plan besides its JSON."""

    tool: str
    replaceable: Collection[str] = ()
    only: tuple[str, ...] = ()
    files: Sequence[code.Files] = ()
    # The settings that decide which infrastructure the plan is for.
    where: Any = None
    security: Rules = field(default_factory=Rules)
    may_narrow: bool = False


@dataclass(frozen=True)
class ParsedPlan:
    """Everything that was read from one plan. Its survey has only what the plan itself shows."""

    survey: Survey
    resources: list[Resource] = field(repr=False)
    graph: Graph
    # What decides which infrastructure its providers reach.
    where: Any = field(repr=False)
    timestamp: str | None
    snapshot: dict[str, str] = field(default_factory=dict)
    # What to give `-target` for each address as shown.
    targets: dict[str, str] = field(default_factory=dict)
    # The plan's own entry for each of them.
    entries: dict[str, Json] = field(default_factory=dict, repr=False)
    # For each change that triggers a `replace_triggered_by`, the resources that it may replace.
    triggers: dict[str, list[str]] = field(default_factory=dict)
    uses: Uses = field(default_factory=Uses)
    # Both addresses of each resource that waits to move. The tool plans no part without them.
    moves: tuple[str, ...] = ()
    # A digest of the code, the settings, the variables and the secrets that it was made with.
    basis: str = ""
    # Everything that it has an action for, outputs and deferred reads included.
    pending: frozenset[str] = frozenset()
    secret_holders: frozenset[str] = frozenset()
    data_sources: frozenset[str] = frozenset()


def read_shown(
    shown: str | bytes, what: str, context: SurveyContext, redactor: Redactor, digest: Digester
) -> tuple[ParsedPlan, Redactor]:
    """Parse and read a plan. Also return the redactor, which has learnt the plan's secrets."""
    plan = document.parse(shown, what)
    return read(plan, context, redactor, digest), redactor


def read(plan: Json, context: SurveyContext, redactor: Redactor, digest: Digester) -> ParsedPlan:
    try:
        holders = secrets.learn_from(found := Redactor(), plan)
        redactor.learn_all(found)
        if plan.get("errored"):
            raise BackendError("The plan ended in an error, so it is incomplete. Make it again.")
        if plan.get("deferred_changes"):
            raise BackendError(
                "The plan defers some changes, so it can't be fully reviewed. Apply it by hand."
            )
        if "planned_values" not in plan and "resource_changes" not in plan:
            raise BackendError("This is a state, not a plan. Give “show -json” a plan file.")
        planned = document.resources(plan.get("planned_values"))
        managed = sum(resource.get("mode") != "data" for resource in planned)
        if managed > len(plan.get("resource_changes") or ()):
            raise BackendError(
                "The plan has resources that its resource_changes leave out, so it is incomplete. "
                "Make it again."
            )
        return _Reader(plan, context, redactor, digest).read(found, holders)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise BackendError(
            f"The plan isn't shaped like the output of “show -json” ({type(error).__name__})."
        ) from None


class _Reader:
    def __init__(
        self, plan: Json, context: SurveyContext, redactor: Redactor, digest: Digester
    ) -> None:
        self.plan, self.context, self.redactor, self.digest = plan, context, redactor, digest
        folders = {folder for each in context.files for folder in each.folders}
        self.describe = Describer(redactor, digest, Scripts(plan, folders, redactor))
        self.entries: list[Json] = plan.get("resource_changes") or []
        self.changing = self._with_actions(self.entries)
        self.reads = [entry for entry in self.entries if entry["change"]["actions"] == ["read"]]
        self.outputs = self._with_actions(self._output_entries())
        self.invocations: list[Json] = plan.get("action_invocations") or []
        self.drift = {
            entry["address"]: entry
            for entry in plan.get("resource_drift") or ()
            if not entry.get("deposed") and entry.get("mode") != "data"
        }
        self.moved = [
            entry
            for entry in (*self.entries, *self.drift.values())
            if entry.get("previous_address", entry["address"]) != entry["address"]
        ]
        self.graph = Graph(plan, self.describe.address)
        self.declared = document.declarations(plan)

    @cached_property
    def triggers(self) -> dict[str, list[str]]:
        """The resources that each change may replace through `replace_triggered_by`.

        The JSON doesn't name the trigger, so any change that a resource depends on counts.
        """
        changed = [entry for entry, _ in self.changing]
        triggered = [
            entry for entry in changed if entry.get("action_reason") == "replace_by_triggers"
        ]
        name, found = self.describe.address_of, defaultdict(list)
        reach = {
            name(entry): self.graph.downstream([entry["address"]]) for entry in changed if triggered
        }
        for entry in triggered:
            causes = [
                address for address in reach if without_keys(entry["address"]) in reach[address]
            ]
            for cause in causes or reach:
                found[cause].append(name(entry))
        return dict(found)

    def _with_actions(self, entries: Sequence[Json]) -> list[tuple[Json, Action]]:
        return [
            (self._without_timestamp(each), action)
            for each in entries
            if (action := action_of(each))
        ]

    def _without_timestamp(self, entry: Json) -> Json:
        """Replace the plan's time in an entry, or `plantimestamp()` would make all plans differ."""
        time, after = self.plan.get("timestamp"), json.dumps(entry["change"].get("after"))
        if not time or time not in after:
            return entry
        change = {**entry["change"], "after": json.loads(after.replace(time, _PLAN_TIME))}
        return {**entry, "change": change}

    def _output_entries(self) -> list[Json]:
        return [
            {"address": f"output.{name}", "mode": "output", "change": change}
            for name, change in (self.plan.get("output_changes") or {}).items()
        ]

    def read(self, secrets_found: Redactor, secret_holders: Collection[str]) -> ParsedPlan:
        name = self.describe.address_of
        seen = frozenset(map(name, [*self.entries, *self._output_entries()]))
        plan = self._plan() if self.changing or self.outputs or self.invocations else None
        changed = [entry for entry, _ in self.changing]
        narrow_digest = narrow.of_code(self.context.files, self.digest) + narrow.of_values(
            self.plan, secrets_found, self.digest
        )
        if plan and self.context.may_narrow and narrow.is_safe(self.plan, plan, changed):
            plan = replace(plan, narrow_digest=narrow_digest)
        data = [each for each in document.prior_resources(self.plan) if each.get("mode") == "data"]
        unsettled = [*self.reads, *(entry for entry, _ in self.outputs)]
        survey = Survey(plan, seen, complete=not self.context.only)
        files = self.context.files
        provisioners = [
            provisioner
            for each in changed
            for provisioner in code.provisioners(each, self._block(each), files)
        ]
        return ParsedPlan(
            conditions.with_checks(survey, self.plan, self.describe, self.redactor),
            resources=resources.of_plan(self.plan, self.describe),
            graph=self.graph,
            where=(self.context.where, code.facts(self.plan, (), self.context.files)),
            timestamp=self.plan.get("timestamp"),
            snapshot={
                name(entry): self.describe.current_state(entry)
                for entry, _ in [*self.changing, *self.outputs]
                if entry["change"].get("before") is not None
            },
            targets={name(entry): entry["address"] for entry, _ in self.changing},
            entries={name(entry): entry for entry, _ in self.changing},
            triggers=self.triggers,
            moves=tuple(each[key] for each in self.moved for key in _ADDRESSES),
            uses=uses_of(self.plan, changed, provisioners),
            basis=narrow_digest + self.digest(self.context.where),
            pending=frozenset([*(plan.addresses if plan else ()), *map(name, unsettled)]),
            secret_holders=frozenset(map(self.describe.address, secret_holders)),
            data_sources=frozenset(map(name, [*data, *self.reads])),
        )

    def _plan(self) -> Plan:
        real = [entry for entry, action in self.changing if action not in _STATE_ONLY]
        touched = [entry[key] for entry in real for key in _ADDRESSES if key in entry]
        affected = self.graph.downstream(touched)
        changes = [
            self.describe.change(
                entry,
                action,
                self.drift.get(entry["address"]),
                undecided=code.undecided(entry, self._block(entry)),
                follows=without_keys(entry["address"]) in affected,
            )
            for entry, action in self.changing
        ]
        pairs = zip(self.changing, changes, strict=True)
        rules, hide = self.context.security, self.redactor.text
        changes = [
            security.flagged(change, entry, self.drift.get(entry["address"]), rules, hide)
            for (entry, _), change in pairs
        ]
        changes += map(self._invocation, self.invocations)
        outputs = [self.describe.change(each, action, None) for each, action in self.outputs]
        dependents = self.graph.dependents(
            touched, excluding={entry["address"] for entry, _ in self.changing}
        )
        lost = [
            entry["address"]
            for entry, action in self.changing
            if action.destroys and entry.get("type") not in self.context.replaceable
        ]
        code_runs = list(self._code_that_runs())
        reads = self.reads
        counted = [entry for entry, _ in self.changing]
        envelope = risk.envelope(len(changes or outputs) + len(dependents), bool(lost))
        return Plan(
            changes=tuple(changes or outputs),
            side_effects=tuple(outputs if changes else ()),
            envelope=envelope,
            digest=self.digest(
                self.context.where,
                sorted(counted, key=lambda entry: (entry["address"], entry.get("deposed") or "")),
                [entry for entry, _ in self.outputs],
                self.invocations,
                reads,
                (envelope.reversibility, envelope.impact, dependents),
                code.facts(self.plan, [*counted, *reads], self.context.files),
            ),
            tool=self.context.tool,
            revert=tuple(risk.revert_notes(changes or outputs, lost, bool(code_runs))),
            dependents=tuple(dependents),
            unchecked=(
                *code_runs,
                *(f"{self.describe.address_of(each)} is read during the apply" for each in reads),
            ),
            only=self.context.only,
            safe=self._safe(),
        )

    def _block(self, entry: Json) -> Json:
        return self.declared.get(without_keys(entry["address"]), ("", {}))[1]

    def _invocation(self, invocation: Json) -> Change:
        address = self.describe.address(invocation["address"])
        return Change(address, Action.INVOKE, Cause.CODE, self.digest(invocation))

    def _code_that_runs(self) -> Iterator[str]:
        for invocation in self.invocations:
            yield self.describe.address(invocation["address"])
        for entry, _ in self.changing:
            block = self._block(entry)
            for provisioner in code.provisioners(entry, block, self.context.files):
                arguments = provisioner.get("expressions") or {}
                command = (arguments.get("command") or {}).get("constant_value")
                shown = f": {clip(self.redactor.text(str(command)), 300)}" if command else ""
                yield f"{one_line(provisioner['type'])} on {self.describe.address_of(entry)}{shown}"

    def _safe(self) -> tuple[str, ...]:
        """Return the addresses that can be applied without any destroy, replaceable or not.

        `-target` pulls in dependencies, so whatever depends on a destroy isn't safe either.
        """
        gone = {entry["address"] for entry, action in self.changing if action.destroys}
        tied = self.graph.downstream(gone)
        # Every partial plan includes the resources that wait to move.
        moving = (entry["address"] for entry in self.moved)
        if not gone or any(each in gone or without_keys(each) in tied for each in moving):
            return ()
        return tuple(
            self.describe.address_of(entry)
            for entry, _ in self.changing
            if entry["address"] not in gone
            and self.describe.address_of(entry) not in self.triggers
            and without_keys(entry["address"]) not in tied
            # What an unknown value waits for can't be followed through a local.
            and not any(
                name.startswith("local.")
                for name in document.references(code.undecided(entry, self._block(entry)))
            )
        )
