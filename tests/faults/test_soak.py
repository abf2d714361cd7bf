import pytest

from benchmarks.soak import soak
from tests.support.postgres import open_postgres


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_short_soak_breaks_no_promise(tmp_path):
    with open_postgres(tmp_path) as postgres:
        did, wrong = await soak(tmp_path, postgres, proposals=60, every=3)
    assert not +wrong
    assert did["ended verified"] and did["kills"] and did["database crashes"]
