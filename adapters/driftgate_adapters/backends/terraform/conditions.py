"""A root's `check` blocks, which warn in a plan but change nothing in it."""

from dataclasses import replace

from driftgate_adapters.backends.terraform.changes import Describer
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, one_line


def with_checks(survey: Survey, plan: Json, describe: Describer, redactor: Redactor) -> Survey:
    failing, answered, unknown = [], set(), []
    for block in plan.get("checks") or ():
        if block["address"].get("kind") != "check":
            continue
        # A block in a module that has no instance passes.
        for check in block.get("instances") or [block]:
            address = describe.address(check["address"]["to_display"])
            status, problems = check.get("status"), check.get("problems") or ()
            if status in ("fail", "error"):
                messages = (
                    clip(one_line(redactor.text(problem["message"])), 400) for problem in problems
                )
                failing.append(Symptom(address, "failing check", tuple(messages)))
            if status in ("pass", "fail", "error"):
                answered.add(address)
            else:
                unknown.append(Gap(f"{address}, whose result is known only after an apply"))
    return replace(
        survey,
        symptoms=tuple(failing),
        health_seen=frozenset(answered),
        gaps=(*survey.gaps, *unknown),
    )
