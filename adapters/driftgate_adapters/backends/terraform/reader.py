"""Reading a plan without holding up the event loop."""

import asyncio
from functools import partial

from driftgate_adapters.backends.terraform import survey
from driftgate_adapters.process.offload import offload
from driftgate_core.digest import Digester
from driftgate_core.redaction import Redactor

# Below this many bytes, starting a process takes longer than reading the plan.
LARGE_PLAN = 2 * 2**20


async def read(
    shown: str | bytes, what: str, about: survey.SurveyContext, redactor: Redactor, digest: Digester
) -> survey.Reading:
    work = partial(survey.read_shown, shown, what, about, redactor, digest)
    reading, learnt = await (offload if len(shown) > LARGE_PLAN else asyncio.to_thread)(work)
    redactor.learn_all(learnt)
    return reading
