"""A server gives back the memory that it has freed."""

import platform
import subprocess
import sys

import pytest

# Every tenth piece stays, so that free() alone can return none of the others.
SERVER = """
import asyncio, os
from benchmarks.usage import resident_mb
from driftgate_adapters.process import pauses

async def one_round():
    pauses._COLLECT_SECONDS = 0
    collecting = asyncio.create_task(pauses.keep_collecting())
    for _ in range(3):
        await asyncio.sleep(0)
    collecting.cancel()

kept = [b"x" * 50_000 for _ in range(1000)][::-10]
before = resident_mb(os.getpid())
asyncio.run(one_round())
print(before - resident_mb(os.getpid()))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc needs it")
def test_freed_pages_between_live_ones_go_back_to_the_system(pytestconfig):
    printed = subprocess.check_output([sys.executable, "-c", SERVER], cwd=pytestconfig.rootpath)
    assert float(printed) > 30
