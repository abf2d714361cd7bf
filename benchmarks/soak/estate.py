"""The configuration, and the files in which its runbook records what really ran."""

from contextlib import contextmanager

LEASE_SECONDS = 4
APPROVERS, ASKER, STRANGER = ("UANA", "UBOB", "UCY"), "UOLGA", "UEVE"
_STEP = (
    "echo $SOAK_REPLICA >> $SOAK_FOLDER/runs/$1; "
    "while [ -e $SOAK_FOLDER/holds/$1 ]; do sleep 0.1; done"
)
_TOP = """
lease = "{lease}s"
concurrency = {lanes}
commands_per_minute = 100000
slack.api_url = "{url}/api/"
roles.approvers = {approvers}

[runbooks.note]
description = "Note a mark"
targets = {targets}
reversibility = "recoverable"
impact = "one"
params.mark.pattern = "k[0-9]+"
steps = [{{ run = ["sh", "-c", "{step}", "sh", "{{mark}}"] }}]
verify = [{{ run = ["sh", "-c", "test -s $SOAK_FOLDER/runs/$1", "sh", "{{mark}}"] }}]
"""
_LANE = """
[environments.e{lane}]
approvals = 2
channels = ["slack:C{lane}"]

[targets.t{lane}]
kind = "service"
environment = "e{lane}"
"""


def configure(folder, url, lanes):
    """Write the configuration. Each lane has a target, an environment and a channel of its own."""
    top = _TOP.format(
        lease=LEASE_SECONDS,
        lanes=lanes,
        url=url,
        approvers=[f"slack:{user}" for user in (*APPROVERS, ASKER)],
        targets=[f"t{lane}" for lane in range(lanes)],
        step=_STEP,
    )
    # A runbook's digest covers its folder, so nothing that changes may be in there.
    (folder / "config").mkdir()
    text = top + "".join(_LANE.format(lane=lane) for lane in range(lanes))
    (folder / "config/driftgate.toml").write_text(text, encoding="utf-8")


class Runs:
    """Each run adds its replica's number to a file that is named after the proposal's mark."""

    def __init__(self, folder):
        self._runs, self._holds = folder / "runs", folder / "holds"
        self._runs.mkdir()
        self._holds.mkdir()

    def marks(self):
        return [path.name for path in self._runs.iterdir()]

    def replicas(self, mark):
        path = self._runs / mark
        return list(map(int, path.read_text(encoding="utf-8").split())) if path.exists() else []

    def time(self, mark):
        return (self._runs / mark).stat().st_mtime

    @contextmanager
    def held(self, mark):
        """Keep the mark's run in the middle of its step."""
        (self._holds / mark).touch()
        try:
            yield
        finally:
            (self._holds / mark).unlink()
