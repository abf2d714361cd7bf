"""People's words on the command line."""

import pytest

from tests.support.processes import cli


@pytest.mark.slow
async def test_a_synonym_works_or_gives_the_exact_command(folder):
    await cli(folder, "scan")
    unclear = await cli(folder, "LGTM", "1", "--json")
    assert unclear.code and "“approve 1”" in unclear.json["error"]["message"]
    assert "“cancel 1”" in (await cli(folder, "stop", "--json")).json["error"]["message"]
    rejected = await cli(folder, "reject", "1", "not", "tonight", "--json")
    assert (rejected.code, rejected.json["proposal"]["state"]) == (0, "declined")
    assert "revert" in (await cli(folder, "roll", "back", "--help")).out
