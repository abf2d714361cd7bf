"""A large plan doesn't hold up the event loop. These count, and the benchmarks take the times."""

import asyncio
import gc
import json
import pickle
import weakref
from contextlib import suppress
from functools import partial

import pytest

from driftgate_adapters.backends.terraform import reader, survey
from driftgate_adapters.backends.terraform.look_index import LookIndex
from driftgate_adapters.process import offload, pauses
from driftgate_adapters.stored_keys import to_stored
from driftgate_core import collector
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.drift import scan
from driftgate_core.workflows.runtime.cancel_scope import CancelScope
from tests.support.world import ANA

CONTEXT, DIGEST = survey.SurveyContext("OpenTofu"), Digester(b"key", "network", "prod")


@pytest.fixture(autouse=True)
def own_thresholds(monkeypatch):
    monkeypatch.setattr(collector, "_postponements", set())
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


def shown(resources):
    """A plan whose resources all have one name."""
    entries = [
        {
            "address": f"thing.n{n}",
            "mode": "managed",
            "type": "thing",
            "name": f"n{n}",
            "change": {"actions": ["no-op"], "before": values, "after": values},
        }
        for n in range(resources)
        for values in [{"id": f"id-{n}", "name": "default"}]
    ]
    return json.dumps({"format_version": "1.2", "resource_changes": entries})


async def test_a_large_result_is_unpickled_in_pieces(monkeypatch):
    sizes, read = [], offload._Pieces.read

    def counted(self, size):
        sizes.append(size)
        return read(self, size)

    monkeypatch.setattr(offload._Pieces, "read", counted)
    numbers = await offload.offload(partial(list, range(500_000)))
    assert numbers == list(range(500_000))
    assert sum(sizes) == len(pickle.dumps(numbers))
    assert max(sizes) < 100_000


async def test_full_collections_wait_until_a_large_plan_is_freed(monkeypatch):
    monkeypatch.setattr(reader, "LARGE_PLAN", 0)
    with pytest.raises(BackendError, match="isn't JSON"):
        await reader.read("{", "The plan", CONTEXT, Redactor(), DIGEST)
    usual = gc.get_threshold()[2]
    parsed = await reader.read(shown(3), "The plan", CONTEXT, Redactor(), DIGEST)
    assert gc.get_threshold()[2] > usual
    # The thread that unpickled it keeps it until its next job.
    await offload.offload(int)
    del parsed
    assert gc.get_threshold()[2] == usual


@pytest.mark.parametrize("command", ["scan network", "fix network"])
@pytest.mark.parametrize(("many", "waits"), [(1, True), (2, False)])
async def test_full_collections_wait_while_any_backend_s_large_survey_is_in_use(
    world, monkeypatch, command, many, waits
):
    postponed, record_survey = [], scan.record_survey

    async def noting(*arguments):
        postponed.append(collector.is_postponed())
        return await record_survey(*arguments)

    monkeypatch.setattr(scan, "MANY_CHANGES", many)
    monkeypatch.setattr(scan, "record_survey", noting)
    world.network.live["a"] = "2"
    await world.ok(ANA, command)
    assert postponed == [waits]
    # The loop keeps the callback that woke this task until its next turn.
    await asyncio.sleep(0)
    assert not collector.is_postponed()


@pytest.mark.parametrize("resumes", [True, False])
def test_old_garbage_is_collected_unless_that_is_postponed_and_then_in_the_end(resumes):
    def cycle():
        pass

    cycle.itself, alive = cycle, weakref.ref(cycle)
    resume = collector.postpone_full_collections()
    # This moves it to the oldest generation.
    gc.collect(1)
    del cycle
    garbage = pauses.OldGarbage()
    for _ in range(1 if resumes else pauses._MOST_SKIPPED):
        garbage.collect()
    assert alive()
    if resumes:
        resume()
    garbage.collect()
    assert not alive()


async def test_what_failed_work_had_loaded_is_freed_without_a_collection():
    alive = []

    async def work():
        plan = {"a large plan"}
        alive.append(weakref.ref(plan))
        raise BackendError("It failed.")

    gc.set_threshold(0)
    with suppress(BackendError):
        await CancelScope(asyncio.Event()).guard(work())
    # The loop keeps the callback that woke this task until its next turn.
    await asyncio.sleep(0)
    assert not alive[0]()


@pytest.fixture
def frozen():
    yield pauses.Frozen()
    gc.unfreeze()


def test_collections_skip_what_a_reload_has_loaded(frozen):
    with frozen.adding():
        loaded = [[]]
    later = [[]]
    visited = {id(each) for each in gc.get_objects()}
    assert id(later) in visited and id(loaded) not in visited


def test_cycles_that_reloads_leave_do_not_pile_up(frozen):
    size, alive = gc.get_freeze_count() * 2 // 3, []
    for _ in range(3):
        with frozen.adding():

            def configuration():
                pass

            configuration.parts = [configuration, *([] for _ in range(size))]
        alive.append(weakref.ref(configuration))
    assert [bool(each()) for each in alive] == [False, True, True]


def test_a_name_that_many_resources_share_is_stored_once():
    parsed, _ = survey.read_shown(shown(150), "The plan", CONTEXT, Redactor(), DIGEST)
    index = LookIndex.of(parsed)
    assert index.around(["thing.n7"]) == {f"thing.n{n}" for n in range(150)}
    assert json.dumps(to_stored(index)).count('"thing.n7"') < 5
