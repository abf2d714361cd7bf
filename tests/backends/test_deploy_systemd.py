"""The systemd unit."""

import re
import shlex
import signal
import subprocess
from pathlib import Path

from driftgate_bot.config.load import load
from driftgate_bot.config.platforms import reveal
from driftgate_bot.config.secrets import Secrets
from tests.support.processes import DRIFTGATE, LONGEST_STOP
from tests.support.programs import program
from tests.support.world import fake_estate

UNIT = Path(__file__).parents[2] / "manifests/driftgate.service"


def unit(key):
    return re.findall(rf"^{key}=(.*)", UNIT.read_text(), re.M)


def test_the_unit_waits_for_the_longest_stop_and_signals_only_driftgate():
    assert int(*unit("TimeoutStopSec")) > LONGEST_STOP
    assert unit("KillMode") == ["control-group"] and unit("KillSignal") == ["SIGCONT"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as main:
        stop = shlex.split(unit("ExecStop")[0].replace("$$", "$"))
        subprocess.run(stop, env={"MAINPID": str(main.pid)}, check=True)
        assert main.wait() == -signal.SIGTERM
    assert subprocess.run(stop, env={}).returncode == 0


def test_every_secret_is_read_from_the_units_credentials(tmp_path, monkeypatch):
    (folder := tmp_path / "credentials").mkdir()
    value = "sqlite:///given.db"
    for line in unit("LoadCredential"):
        (folder / line.partition(":")[0]).write_text(f"{value}\n")
    (variable,) = (it.removesuffix("=%d") for it in unit("Environment") if it.endswith("=%d"))
    monkeypatch.setenv(variable, str(folder))
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    secrets = load(tmp_path / "driftgate.toml").secrets
    read = {name: it if isinstance(it, str) else reveal(it) for name, it in secrets}
    assert read == dict.fromkeys(Secrets.model_fields, value)


def analyze(*words):
    return subprocess.run(
        [program("systemd-analyze", "debian"), *words], capture_output=True, text=True
    )


def complaints(folder, text):
    """What systemd says of the unit, once its program is there."""
    (path := folder / UNIT.name).write_text(text.replace("/opt/driftgate/bin/driftgate", DRIFTGATE))
    done = analyze("verify", "--man=no", "--generators=no", path)
    # It only warns of a line that it ignores, and also reads this machine's own units.
    said = [line for line in done.stderr.splitlines() if UNIT.name in line]
    return said or done.returncode


def test_systemd_understands_every_line(tmp_path):
    assert not complaints(tmp_path, UNIT.read_text())
    misspelt = UNIT.read_text().replace("ProtectHome=", "ProtectHouse=")
    assert "ProtectHouse" in str(complaints(tmp_path, misspelt))


def test_systemd_rates_its_exposure_at_no_more_than_2_of_10():
    done = analyze("security", "--offline=true", "--threshold=20", UNIT)
    assert done.returncode == 0 and "Overall exposure level" in done.stdout, (
        done.stdout + done.stderr
    )
