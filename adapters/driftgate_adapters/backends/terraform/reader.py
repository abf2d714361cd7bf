"""Parsing a plan without blocking the event loop."""

import asyncio
import weakref
from collections.abc import Callable
from functools import partial

from driftgate_adapters.backends.terraform import survey
from driftgate_adapters.process.offload import offload
from driftgate_core import collector
from driftgate_core.digest import Digester
from driftgate_core.redaction import Redactor

# Below this many bytes, starting a process takes longer than reading the plan.
LARGE_PLAN = 2 * 2**20


async def _read_large(
    work: Callable[[], tuple[survey.ParsedPlan, Redactor]],
) -> tuple[survey.ParsedPlan, Redactor]:
    resume = collector.postpone_full_collections()
    try:
        parsed, learnt = await offload(work)
    except BaseException:
        resume()
        raise
    # Each copy of the plan has the same graph.
    weakref.finalize(parsed.graph, resume)
    return parsed, learnt


async def read(
    shown: str | bytes,
    what: str,
    context: survey.SurveyContext,
    redactor: Redactor,
    digest: Digester,
) -> survey.ParsedPlan:
    work = partial(survey.read_shown, shown, what, context, redactor, digest)
    parsed, learnt = await (_read_large if len(shown) > LARGE_PLAN else asyncio.to_thread)(work)
    redactor.learn_all(learnt)
    return parsed
