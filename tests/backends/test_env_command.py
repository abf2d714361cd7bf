"""A target's variables, fetched by a command."""

import json
import os
import subprocess

import pytest

from tests.support.programs import program
from tests.support.world import OLGA, team

SHOW = 'printf "%s" "$DB" > got; echo "using $DB and $HOME"; echo "$DB" | cut -d: -f3 | cut -d@ -f1'


def config(command):
    return f"""{team()}
[targets.network]
kind = "service"
environment = "prod"
env_command = {json.dumps(command)}

[runbooks.show]
description = "Use the secret"
targets = "network"
reversibility = "lossless"
impact = "one"
steps = [{{ run = {json.dumps(["sh", "-c", SHOW])} }}]
verify = [{{ run = ["true"] }}]
"""


async def test_sops_is_asked_at_each_run_and_its_values_show_nowhere(
    tmp_path, make_world, monkeypatch
):
    keygen, sops = program("age-keygen"), program("sops")
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.setenv("HOME", str(tmp_path))

    def seal(value):
        (tmp_path / "prod.env").write_text(f"DB={value}\n")
        (tmp_path / "key").unlink(missing_ok=True)
        made = subprocess.run([keygen, "-o", tmp_path / "key"], capture_output=True, text=True)
        encrypt = [sops, "-e", "-i", "--age", made.stderr.split()[-1], tmp_path / "prod.env"]
        subprocess.run(encrypt, check=True)

    world = await make_world(config([str(sops), "--decrypt", "--output-type=json", "prod.env"]))
    for value in ("postgres://app:first-SECRET@db/x", "postgres://app:second-SECRET@db/x #'y'"):
        seal(value)
        ran = await world.run("run show network")
        assert ran.state == "verified" and (tmp_path / "got").read_text() == value
        assert "using (sensitive)" in ran.receipt.output
    assert b"SECRET" not in world.stored_bytes() and "SECRET" not in world.chat.said()


@pytest.mark.parametrize(
    "printed",
    [
        "DB=a b${HOME}\n",
        "\ufeff# comment\r\nexport DB = 'a b${HOME}'\r\n\r\nEMPTY=\r\n",
        '\n{"DB": "a b${HOME}", "PORT": 5432}',
    ],
)
async def test_the_forms_that_such_commands_print(tmp_path, make_world, printed):
    (tmp_path / "printed").write_bytes(printed.encode())
    world = await make_world(config(["cat", "printed"]))
    await world.run("run show network")
    assert (tmp_path / "got").read_text() == "a b${HOME}"


async def test_what_the_command_only_inherited_is_no_secret(make_world):
    world = await make_world(config(["sh", "-c", "echo HOME=$HOME; echo DB=SECRET-value"]))
    ran = await world.run("run show network")
    assert f"using (sensitive) and {os.environ['HOME']}" in ran.receipt.output


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo A=SECRET-1; echo no key for SECRET-1 >&2; exit 3", "exited with 3.\nno key for"),
        ("echo A=1; echo SECRET-1", "Line 2"),
        ('echo \'{"data": {"A": "SECRET-1"}}\'', "flat object"),
        ("echo '{SECRET-1'", "isn't valid"),
        ("echo 'A=SECRET-1 #more'", "The value of A"),
        ("printf '%s' 'A=SECRET-1\\nmore'", "print JSON"),
        ("true", "printed no variables"),
    ],
)
async def test_a_failed_fetch_runs_nothing_and_quotes_nothing(make_world, tmp_path, script, why):
    world = await make_world(config(["sh", "-c", script]))
    said = str((await world.say(OLGA, "run show network")).refusal)
    assert why in said and "SECRET" not in said and not (tmp_path / "got").exists()
