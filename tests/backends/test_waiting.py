"""Waiting for a file lock, and for infrastructure."""

import asyncio
from contextlib import ExitStack
from datetime import timedelta

import pytest

from driftgate_adapters import locks
from driftgate_adapters.backends._shared.polling import until
from driftgate_core.errors import BackendError, Unsettled

MINUTE = timedelta(minutes=1)


async def test_a_lock_has_one_holder_even_within_a_process(tmp_path):
    path = tmp_path / "new" / "lock"
    with ExitStack() as stack:
        async with locks.held(path):
            assert not locks.take(path, stack)
        assert locks.take(path, stack)


def test_a_lock_that_cant_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with ExitStack() as stack, pytest.raises(BackendError, match=r"Can't lock .*file/lock: \w"):
        locks.take(tmp_path / "file" / "lock", stack)


async def answer(value):
    if isinstance(value, BaseException):
        raise value
    return value


async def test_polling_goes_on_until_nothing_is_in_the_way():
    answers = ["starting", None]
    await until(lambda: answer(answers.pop(0)), MINUTE)
    assert answers == []


async def test_polling_that_gives_up_says_what_is_in_the_way():
    with pytest.raises(Unsettled, match=r"After .*: starting"):
        await until(lambda: answer("starting"), timedelta(0))


@pytest.mark.parametrize("error", [BackendError("broken"), asyncio.CancelledError()])
async def test_polling_ends_at_an_error_or_a_cancellation(error):
    with pytest.raises(type(error)):
        await until(lambda: answer(error), MINUTE)
