"""The soak test passes, and fails for the right reason when a guard is patched out."""

import os

import pytest

from benchmarks import usage
from benchmarks.soak.faults import FAULTS
from benchmarks.soak.run import Options, soak
from tests.support.postgres import open_postgres


async def run(folder, **options):
    with open_postgres(folder) as postgres:
        return await soak(folder, postgres, Options(**options))


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_a_short_soak_breaks_no_promise(tmp_path):
    result = await run(tmp_path, proposals=20, lanes=4)
    assert not result.failed
    assert all(result.did[f"fault: {name}"] for name in FAULTS)
    assert result.did["ended verified"] and result.did["ended interrupted"]
    assert result.did["approved for later"] and result.did["approved in a batch"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("broken", "checks"),
    [
        ("double-run", {"double runs"}),
        ("lost-click", {"lost clicks"}),
        ("lost-message", {"lost messages", "votes that chat and the audit log disagree on"}),
    ],
)
async def test_the_soak_catches_a_broken_guard(tmp_path, broken, checks):
    result = await run(tmp_path, proposals=0, lanes=0, broken=broken)
    assert result.failed.keys() == checks


def test_memory_that_keeps_growing_fails_the_soak():
    kept, samples = [], []
    for _ in range(20):
        kept.append(b"x" * 2**22)
        samples.append(usage.resident_mb(os.getpid()))
    assert usage.has_grown(samples)


def test_warming_up_and_a_spike_are_not_a_leak():
    assert not usage.has_grown([*range(100, 130), *[130] * 69, 200])
