"""Parsing a plan without blocking the event loop."""

import asyncio
from functools import partial

from driftgate_adapters.backends.terraform import survey
from driftgate_adapters.process.offload import offload
from driftgate_core.digest import Digester
from driftgate_core.redaction import Redactor

# Below this many bytes, starting a process takes longer than reading the plan.
LARGE_PLAN = 2 * 2**20


async def read(
    shown: str | bytes,
    what: str,
    context: survey.SurveyContext,
    redactor: Redactor,
    digest: Digester,
) -> survey.ParsedPlan:
    work = partial(survey.read_shown, shown, what, context, redactor, digest)
    parsed, learnt = await (offload if len(shown) > LARGE_PLAN else asyncio.to_thread)(work)
    redactor.learn_all(learnt)
    return parsed
