import gc
import logging
import os
import signal
from contextlib import AsyncExitStack

import pytest

from tests.support import programs
from tests.support.postgres import open_postgres
from tests.support.slack import open_slack_stand_in
from tests.support.world import fake_estate, open_world

gc.set_threshold(50_000)
# Most of the real tools are written in Go, and these runs are too short to need much collecting.
os.environ.setdefault("GOGC", "400")
# A shell's background job ignores Ctrl-C, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No test inherits a token, a proxy or a provider registry, and none leaves files behind."""
    for name in filter(programs.leads_elsewhere, list(os.environ)):
        monkeypatch.delenv(name)
    for name, value in programs.OFFLINE.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)


@pytest.fixture(autouse=True)
def _log_levels():
    """A command that runs in the test's own process sets these, which would silence later tests."""
    yield
    for package in ("driftgate_core", "driftgate_adapters", "driftgate_bot"):
        logging.getLogger(package).setLevel(logging.NOTSET)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with open_postgres(tmp_path_factory.mktemp("postgres")) as running:
        yield running


@pytest.fixture
def on_postgres(postgres, monkeypatch):
    """The name of a new database, which driftgate now uses here and in the processes started."""
    monkeypatch.setenv("DRIFTGATE_DATABASE", postgres.url(name := postgres.create()))
    return name


@pytest.fixture
def database():
    """Which kind a world has."""
    return "sqlite"


@pytest.fixture
def make_world(stack, tmp_path, database):
    """With no text, a world of two fake targets, tuned by the options of `fake_estate`."""

    async def make(text=None, **options):
        world = await stack.enter_async_context(
            open_world(tmp_path, text or fake_estate(**options))
        )
        if text is None:
            world.fake_backends()
        return world

    return make


@pytest.fixture
async def world(make_world):
    return await make_world()


@pytest.fixture
async def slack():
    async with open_slack_stand_in() as stand_in:
        yield stand_in
    assert stand_in.violations == []
