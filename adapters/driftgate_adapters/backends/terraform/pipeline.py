"""Telling what follows from new code from what follows from drift."""

from dataclasses import replace

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.terraform.document import without_keys
from driftgate_adapters.backends.terraform.survey import ParsedPlan
from driftgate_core.model.plan import Cause, Change
from driftgate_core.model.survey import Survey
from driftgate_core.policy.pipeline import MAY_BE_CODE


def with_knock_ons_of_code(result: Survey, parsed: ParsedPlan, settings: TargetSettings) -> Survey:
    """Count a change that follows from code left to a pipeline as that code."""
    reports = settings.unapplied_code == "report"
    if result.plan is None or not (reports or settings.grace):
        return result
    # A grace never delays drift, so it doesn't hold back a resource that has drift too.
    left = MAY_BE_CODE if reports else (Cause.CODE,)

    def real_address(change: Change) -> str:
        return without_keys(parsed.targets.get(change.address, change.address))

    after_code = parsed.graph.downstream(
        real_address(change) for change in result.changes if change.cause in left
    )
    changes = tuple(
        replace(change, cause=Cause.CODE)
        if change.cause is Cause.KNOCK_ON and real_address(change) in after_code
        else change
        for change in result.changes
    )
    return replace(result, plan=replace(result.plan, changes=changes))
