import json

import pytest

from tests.support.processes import ME, cli


@pytest.mark.slow
async def test_the_json_and_exit_codes_of_a_whole_fix(folder):
    scan = await cli(folder, "scan", "--json")
    assert (scan.code, scan.json["status"], scan.err) == (3, "ok", "")
    (target,) = scan.json["targets"]
    assert target.pop("observed_at") and target.pop("policies") == []
    assert target == {"name": "network", "result": "drifted", "error": None, "unchecked": []}
    (proposal,) = scan.json["proposals"]
    expected = {
        "id": 1,
        "target": "network",
        "state": "pending",
        "tier": "approval",
        "envelope": {"reversibility": "recoverable", "impact": "one"},
        "dependents": [],
        "unchecked": [],
    }
    assert {key: proposal[key] for key in expected} == expected
    assert [(change["address"], change["action"]) for change in proposal["changes"]] == [
        ("local_file.motd", "create")
    ]
    assert (await cli(folder, "pending", "--json")).json["proposals"] == [proposal]
    (finding,) = (await cli(folder, "findings", "--json")).json["findings"]
    assert [finding[key] for key in ("id", "target", "address", "state")] == [
        1,
        "network",
        "local_file.motd",
        "open",
    ]

    config = {"DRIFTGATE_CONFIG": str(folder / "driftgate.toml")}
    approved = await cli(folder / "root", "APPROVE", "#1", env=config)
    assert approved.code == 0 and "#1 verified" in approved.out and "Planning again" in approved.err
    again = await cli(folder / "root", "--config", "../driftgate.toml", "approve", "1", "--json")
    assert (again.code, again.json["error"]["code"]) == (1, "wrong_state")
    assert (await cli(folder, "scan")).code == 0

    newest = (await cli(folder, "history", "--json")).json["events"][0]
    assert [newest[key] for key in ("actor", "event", "target", "proposal")] == [
        ME,
        "refused",
        "network",
        1,
    ]
    exported = [
        json.loads(line) for line in (await cli(folder, "audit", "export")).out.splitlines()
    ]
    head = (await cli(folder, "audit", "verify", "--json")).json
    assert (head["events"], head["head"]) == (len(exported), exported[-1]["hash"])


async def test_an_error_outranks_drift_and_keeps_the_usual_keys(folder):
    with (folder / "driftgate.toml").open("a") as config:
        config.write('[targets.gone]\nkind = "terraform"\nplan_json = "gone.json"')
    ran = await cli(folder, "scan", "--json")
    assert ran.code == 1 and [target["result"] for target in ran.json["targets"]] == [
        "drifted",
        "error",
    ]


@pytest.mark.parametrize(
    ("words", "code", "error"),
    [
        (["aprove", "1"], 2, "unknown_verb"),
        (["approve"], 2, "usage"),
        (["audit", "verify", "now"], 2, "usage"),
        (["--config", "nope.toml", "status"], 1, "bad_config"),
    ],
)
async def test_every_failure_is_one_json_object(folder, words, code, error):
    ran = await cli(folder, *words, "--json")
    assert (ran.code, ran.json["status"], ran.json["error"]["code"]) == (code, "error", error)


async def test_the_account_comes_from_the_uid(folder):
    ran = await cli(folder, "whoami", "--json", env={"USER": "ana", "LOGNAME": "ana"})
    assert ran.json["actor"] == ME


async def test_help_needs_no_configuration(tmp_path):
    assert "break-glass" in (await cli(tmp_path, "--help")).out
    assert "--confirm NAME" in (await cli(tmp_path, "break-glass", "--help")).out
    assert not (tmp_path / ".driftgate").exists()


@pytest.mark.parametrize("name", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"])
async def test_half_of_slacks_tokens_stops_the_server(folder, name):
    ran = await cli(folder, "serve", env={name: "x-token"})
    assert ran.code == 1 and "Set SLACK_" in ran.err
