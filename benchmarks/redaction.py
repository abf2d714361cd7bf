"""Checks that redaction takes time in proportion to the secrets and the text."""

import asyncio
import base64
import json
import time
from functools import partial
from random import Random

from benchmarks.measure import Row, alternate, timed
from driftgate_core.redaction import Redactor
from tests.support.processes import DRIFTGATE, ME

# Each is repeated, so that a pattern starts to match again and again and never ends.
HOSTILE = ("token=", ",token:/", 'password="\\', "x://a:", "-eyJ", "<token>", "mysql ", "A", " ")


def captured(folder, size):
    secret = base64.b64encode(Random(size).randbytes(size)).decode()
    change = {"actions": ["update"], "before": {"v": "x"}, "after": {"v": secret}}
    entry = {"address": "a_b.c", "mode": "managed", "type": "a_b", "name": "c"}
    entry["change"] = change | {"after_sensitive": {"v": True}}
    plan = {"format_version": "1.2", "terraform_version": "1.11.5", "resource_changes": [entry]}
    (own := folder / str(size)).mkdir()
    (own / "plan.json").write_text(json.dumps(plan))
    target = '[targets.t]\nkind = "terraform"\nplan_json = "plan.json"\n'
    (own / "driftgate.toml").write_text(f'[roles]\noperators = ["{ME}"]\n{target}')
    return own


async def scan(folder):
    process = await asyncio.create_subprocess_exec(
        DRIFTGATE, "scan", "--json", cwd=folder, stdout=asyncio.subprocess.PIPE
    )
    assert b"drifted" in (await process.communicate())[0]


async def slowest(length):
    def seconds(text):
        began = time.process_time()
        Redactor(["a known secret"]).text(text)
        return time.process_time() - began

    return max(seconds(each * (length // len(each))) for each in HOSTILE)


async def secrets(folder, rounds):
    async def seconds(own):
        return await timed(scan(own))

    folders = (captured(folder, size) for size in (100_000, 1_000))
    long, short = await alternate(rounds, *(partial(seconds, each) for each in folders))
    much, little = await alternate(rounds, partial(slowest, 500_000), partial(slowest, 50_000))
    return [
        Row("A long secret: a scan with one of 100 kB", long, "s", 2, short),
        Row("Hostile text: 500 kB", much, "s", 12, little),
    ]
