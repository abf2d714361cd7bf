"""`why` names the symptoms that a look at workloads can't see."""

from contextlib import asynccontextmanager
from dataclasses import replace

from driftgate_core.model.diagnosis import Diagnosis, Verdict
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import PlanResult
from tests.support.diagnoses import diagnosing
from tests.support.fakes import words
from tests.support.world import ANA


class StuckRelease:
    def __init__(self, backend):
        self.backend = backend

    async def plan(self, _only=()):
        seen, symptom = frozenset({"release/shop"}), Symptom("release/shop", "stuck release", ())
        return PlanResult(Survey(None, seen, symptoms=(symptom,), health_seen=seen))

    @asynccontextmanager
    async def session(self):
        async with self.backend.session() as session:
            yield replace(session, plan=self.plan)


async def test_a_stuck_release_is_never_left_out(world):
    world.use("network", backend=StuckRelease(world.ctx.tools["network"].backend))
    diagnoser = diagnosing(world)
    await world.scan()
    message = (await world.ok(ANA, "why network")).message
    assert "keeps crashing" in words(message) and "stuck release" in words(message)
    assert "why F1" in [button.command for button in message.buttons]

    diagnoser.found = Diagnosis("", Verdict.HEALTHY, "Seen healthy in shop: 1 deployment.")
    answer = words((await world.ok(ANA, "why network")).message)
    assert "stuck release" in answer and "Healthy" not in answer
