"""Renaming under real processes: with the command line alone, on a reload and on a restart."""

import signal

import pytest

from tests.support.processes import SOCKET_MODE, cli, logged, server
from tests.support.roots import MOTD

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_a_mute_and_a_freeze_follow_each_way_of_loading_an_edit(
    request, tmp_path, root, slack, configure, store
):
    if store == "postgres":
        request.getfixturevalue("on_postgres")
    root.write(MOTD)
    configure(target="")
    file = tmp_path / "driftgate.toml"

    def rename(*changes):
        text = file.read_text()
        for old, new in changes:
            text = text.replace(old, new)
        file.write_text(text)

    async def stored():
        (finding,) = (await cli(tmp_path, "findings", "--json")).json["findings"]
        freezes = (await cli(tmp_path, "status", "--json")).json["freezes"]
        return finding["target"], finding["state"], [*freezes]

    for words in ("scan", "mute F1", "freeze prod 2h release"):
        await cli(tmp_path, *words.split())
    rename(("targets.network", "targets.core"))
    assert await stored() == ("core", "muted", ["prod"])

    async with server(tmp_path, SOCKET_MODE) as first:
        async with server(tmp_path, None, "--worker-only", log="worker.log") as second:
            await logged(tmp_path, "watching 1 target")
            await logged(tmp_path, "watching 1 target", "worker.log")
            rename(("targets.core", "targets.edge"))
            first.send_signal(signal.SIGHUP)
            await logged(tmp_path, "nothing starts on edge")
            assert await stored() == ("core", "muted", ["prod"])
            assert (await cli(tmp_path, "fix", "edge", "--json")).json["error"]["code"] == (
                "target_changed"
            )
            second.send_signal(signal.SIGHUP)
            await slack.card("core is now called edge")
        assert await stored() == ("edge", "muted", ["prod"])

    rename(("environments.prod", "environments.live"), ('"prod"', '"live"'))
    async with server(tmp_path, SOCKET_MODE):
        await logged(tmp_path, "prod is now called live")
    assert await stored() == ("edge", "muted", ["live"])
    events = (await cli(tmp_path, "history", "edge", "--json")).json["events"]
    assert [each["event"] for each in events].count("target_renamed") == 2
