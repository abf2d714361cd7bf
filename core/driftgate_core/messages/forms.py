"""The forms that a button opens before its command goes ahead."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.messages import plan_text, waits
from driftgate_core.messages.message import Block, Field, Form, strong, text, verbatim
from driftgate_core.messages.review import security
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.model.envelope import Tier
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.restoration import NOT_UNTIL_APPLIED, is_by_patch
from driftgate_core.model.severity import is_critical
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import Target
from driftgate_core.text import some


def _subject(proposal: Proposal) -> Block:
    where = f"{proposal.target} ({proposal.environment}): "
    return text(strong(where), f"{plan_text.counts(proposal.plan.changes)}.")


def decline(proposal: Proposal) -> Form:
    after = (
        [] if proposal.plan.order else [text("This plan won't be offered again until it changes.")]
    )
    return Form(
        title=f"Decline #{proposal.id}",
        submit="Decline",
        command=f"decline {proposal.id}",
        blocks=(_subject(proposal), *after),
        fields=(Field("reason", "Reason", required=False, long=True),),
    )


def cancel(proposal: Proposal) -> Form:
    return Form(
        title=f"Cancel #{proposal.id}",
        submit="Stop it",
        command=f"cancel {proposal.id}",
        blocks=(_subject(proposal), *waits.stays_done(proposal)),
        fields=(),
    )


def revert(proposal: Proposal) -> Form:
    how = "The revert gets a card of its own, and goes through the same gate."
    said = f"This undoes #{proposal.id} on {proposal.target}. {how}"
    if proposal.receipt and is_by_patch(proposal.receipt.inverse):
        said = (
            f"This makes a patch that puts what #{proposal.id} overwrote into the code of "
            f"{proposal.target}. {NOT_UNTIL_APPLIED}"
        )
    return Form(
        title=f"Revert #{proposal.id}",
        submit="Revert",
        command=f"revert {proposal.id}",
        blocks=(text(said),),
        fields=(),
    )


def suppress(verb: str, finding_list: str, findings: Sequence[Finding]) -> Form:
    how_long = [Field("duration", "For how long?", example="2d")] if verb == "snooze" else []
    changes = [
        replace(finding.subject, fix_weakens=())
        for finding in findings
        if isinstance(finding.subject, Change)
    ]
    tally = Counter(each.name for each in findings)
    names = [f"{number:,} × {name}" if number > 1 else name for name, number in tally.items()]
    critical = {
        finding.name: None
        for finding in findings
        if isinstance(finding.subject, Symptom) and is_critical(finding.subject)
    }
    warning = [text(strong("Critical: "), some(list(critical), 12))] if critical else []
    what = "It gets no new card, and is kept out of fixes: "
    return Form(
        title=verb.capitalize(),
        submit=verb.capitalize(),
        command=f"{verb} {finding_list}",
        blocks=(text(what, some(names, 8)), *warning, *security(changes)),
        fields=(*how_long, Field("reason", "Reason", required=False, long=True)),
    )


def action(target: Target, offered: CatalogAction, takes: str) -> Form:
    return Form(
        title=f"Run {offered.name}",
        submit="Run",
        command=f"run {offered.name} {target.name}",
        blocks=(text(strong(f"{target.where}: "), f"{offered.summary} {takes}"),),
        fields=tuple(
            Field(
                parameter.name,
                parameter.name.capitalize(),
                parameter.required,
                example=parameter.example,
            )
            for parameter in offered.parameters
        ),
    )


def break_glass(proposal: Proposal, tier: Tier) -> Form:
    fields = [Field("reason", "Why is this needed now?", long=True)]
    if tier is Tier.BREAK_GLASS:
        fields.append(Field("confirm", f"Type “{proposal.name_to_type}” to confirm"))
    return Form(
        title=f"Break glass on #{proposal.id}",
        submit="Break glass",
        command=f"break-glass {proposal.id}",
        blocks=(
            _subject(proposal),
            verbatim(plan_text.short(proposal.plan.changes)),
            text("Your name and reason are announced in the environment's channels."),
        ),
        fields=tuple(fields),
    )
