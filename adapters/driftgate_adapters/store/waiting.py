"""Saying that a transaction is waiting for a locked database."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)
NOTICE_AFTER_SECONDS = 2.0


class WaitNotice:
    """Logs a long wait once, however many transactions are in it."""

    def __init__(self) -> None:
        self._long_waits = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        is_long = False

        def notice() -> None:
            nonlocal is_long
            if not self._long_waits:
                log.warning("waiting for the database, which another writer has locked")
            is_long = True
            self._long_waits += 1

        timer = asyncio.get_running_loop().call_later(NOTICE_AFTER_SECONDS, notice)
        try:
            yield
        finally:
            timer.cancel()
            if is_long:
                self._long_waits -= 1
