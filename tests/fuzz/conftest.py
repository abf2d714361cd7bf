import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.fuzz.bench import Bench
from tests.fuzz.limits import MB, memory_cap
from tests.support.world import fake_estate, open_world


@pytest.fixture
def bench(tmp_path):
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        opening = open_world(tmp_path, fake_estate(network='alerts = { team = "api" }'))
        yield Bench(runner.run(stack.enter_async_context(opening)), runner.run)
        runner.run(stack.aclose())


@pytest.fixture
def capped():
    """A cap on memory. Every test has one on time."""
    with memory_cap(1024 * MB):
        yield
