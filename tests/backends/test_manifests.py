"""The alerting rules in `manifests/`."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.programs import program
from tests.support.world import PROD

MANIFESTS = Path(__file__).parents[2] / "manifests"


def run(*argv, given=None):
    return subprocess.run(argv, input=given, capture_output=True, text=True)


def output(*argv, given=None):
    done = run(*argv, given=given)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


ALERTS = MANIFESTS / "alerts.yml"
RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]
}
A, B = ({"job": "driftgate", "instance": name} for name in "ab")
SHOP = {"environment": "prod", "target": "shop"}


def series(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def both(name, labels, values):
    return {series(name, {**process, **labels}): values for process in (A, B)}


WELL = {
    **both("up", {}, "1x120"),
    **both("driftgate_ready", {"check": "database"}, "1x120"),
    **both("driftgate_ready", {"check": "slack"}, "1x120"),
    **both("driftgate_reload_failed", {}, "0x120"),
    **both("driftgate_queue_failing", {"queue": "main"}, "0x120"),
    **both("driftgate_workers", {"environment": "prod"}, "1x120"),
    **both("driftgate_event_lag_seconds", {"environment": "prod"}, "800x120"),
    **both("driftgate_scan_overdue_seconds", SHOP, "800x120"),
    **both("driftgate_scans_overdue", {"environment": "prod"}, "9x120"),
    **both("driftgate_scan_failing", SHOP, "0x120"),
    **both("driftgate_target_held", SHOP, "0x120"),
    **both("driftgate_runs_total", {"environment": "prod", "outcome": "verified"}, "0+1x120"),
    # Old failures, on both sides of a time when the database was down.
    **both("driftgate_runs_total", {"environment": "prod", "outcome": "failed"}, "3x9 _x10 3x100"),
    **both("driftgate_outbox_lag_seconds", {"channel": PROD}, "500x120"),
}
FAILED = {"environment": "prod", "outcome": "failed"}
# A sample a minute. Each trouble lasts from minute 10 to minute 60. With it go the labels of its
# alert, and the first minute at which that fires.
TROUBLES = {
    "DriftgateMissing": (both("up", {}, "1x9 0x49 1x60"), {}, 15),
    "DriftgateProcessDown": ({series("up", A): "1x9 0x49 1x60"}, A, 15),
    "DriftgateDatabaseUnreachable": (
        {series("driftgate_ready", {**A, "check": "database"}): "1x9 0x49 1x60"},
        {**A, "check": "database"},
        12,
    ),
    "DriftgateChatDisconnected": (
        {series("driftgate_ready", {**A, "check": "slack"}): "1x9 0x49 1x60"},
        {**A, "check": "slack"},
        15,
    ),
    "DriftgateReloadFailed": ({series("driftgate_reload_failed", A): "0x9 1x49 0x60"}, A, 15),
    "DriftgateQueueFailing": (
        {series("driftgate_queue_failing", {**A, "queue": "main"}): "0x9 1x49 0x60"},
        {**A, "queue": "main"},
        15,
    ),
    "DriftgateEventsWaiting": (
        both("driftgate_event_lag_seconds", {"environment": "prod"}, "0x9 901+60x49 0x60"),
        {"environment": "prod"},
        15,
    ),
    "DriftgateNoWorker": (
        both("driftgate_workers", {"environment": "prod"}, "1x9 0x49 1x60"),
        {"environment": "prod"},
        15,
    ),
    "DriftgateScansBehind": (
        both("driftgate_scans_overdue", {"environment": "prod"}, "0x9 10x49 0x60")
        | both("driftgate_scan_overdue_seconds", SHOP, "0x9 901+60x49 0x60"),
        {"environment": "prod"},
        15,
    ),
    "DriftgateScanOverdue": (
        both("driftgate_scan_overdue_seconds", SHOP, "0x9 901+60x49 0x60"),
        SHOP,
        15,
    ),
    "DriftgateScanFailing": (both("driftgate_scan_failing", SHOP, "0x9 1x49 0x60"), SHOP, 55),
    "DriftgateTargetHeld": (both("driftgate_target_held", SHOP, "0x9 1x49 0x60"), SHOP, 10),
    # No one process sees the count rise.
    "DriftgateRunUnsuccessful": (
        {
            series("driftgate_runs_total", {**A, **FAILED}): "3x9 stale",
            series("driftgate_runs_total", {**B, **FAILED}): "_x10 4x110",
        },
        FAILED,
        10,
    ),
    "DriftgateMessagesStuck": (
        both("driftgate_outbox_lag_seconds", {"channel": PROD}, "0x9 601+60x49 0x60"),
        {"channel": PROD},
        15,
    ),
}


def test_promtool_accepts_the_rules():
    assert f"{len(TROUBLES)} rules" in output(
        program("promtool", "debian"), "check", "rules", ALERTS
    )


@pytest.mark.parametrize("name", RULES)
def test_an_alert_is_quiet_then_fires_alone_and_once_then_clears(name, tmp_path):
    (trouble, labels, minute), rule = TROUBLES[name], RULES[name]
    assert set(rule["annotations"]) == {"summary", "next_step"}
    assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= set(labels)

    fired = series("ALERTS", {"alertname": name, "alertstate": "firing"} | labels | rule["labels"])
    expected = {minute - 1: [], minute: [{"labels": fired, "value": 1}], 61: []}
    case = {
        "interval": "1m",
        "input_series": [{"series": key, "values": it} for key, it in (WELL | trouble).items()],
        "promql_expr_test": [
            {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{at}m", "exp_samples": samples}
            for at, samples in expected.items()
        ],
    }
    path = tmp_path / "case.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    assert "SUCCESS" in output(program("promtool", "debian"), "test", "rules", path)
