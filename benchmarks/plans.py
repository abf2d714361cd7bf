"""Large plans, made by repeating a resource of a real one.

`python -m benchmarks.plans FOLDER CONFIGURATION` reads one into a card, and prints the seconds.
"""

import asyncio
import json
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import Row, alternate, opened, timed
from driftgate_adapters.chat.slack import render
from driftgate_core.messages.card import card
from driftgate_core.model.proposal import State
from driftgate_core.workflows.drift.scan import scan
from tests.support.roots import Root
from tests.support.world import team

CODE = """
variable "size" { default = "small" }
resource "terraform_data" "same_N" {
  input = { name = "host-N", size = "small", ports = [80, 443], tags = { team = "web" } }
}
resource "terraform_data" "drifted_N" {
  input = { name = "host-N", size = var.size, ports = [80, 443], tags = { team = "web" } }
}
"""
# It stands in for the tool, whose own time isn't what is measured.
TOOL = """#!/bin/sh
case "$1" in
  show) cat plan.json ;;
  providers) cat schema.json ;;
esac
"""


def real_plan(folder):
    """Return a real plan, and its providers' schemas."""
    root = Root(folder / "sample").build(CODE)
    root.run("plan", "-out=p", "-var=size=large")
    return root.run("show", "-json", "p"), root.run("providers", "schema", "-json")


def large_target(folder, sample, resources):
    """A target whose plan has this many resources, and changes one in twenty."""
    shown, schemas = sample
    plan = json.loads(shown)
    modules = (plan["planned_values"], plan["prior_state"]["values"], plan["configuration"])
    for entries in (
        plan["resource_changes"],
        *(module["root_module"]["resources"] for module in modules),
    ):
        kinds = {entry["name"]: json.dumps(entry) for entry in entries}
        entries[:] = [
            json.loads(
                kinds["same_N" if n % 20 else "drifted_N"]
                .replace("_N", f"_{n}")
                .replace("-N", f"-{n}")
            )
            for n in range(resources)
        ]
    (path := folder / f"root-{resources}").mkdir()
    (path / "plan.json").write_text(json.dumps(plan))
    (path / "schema.json").write_text(schemas)
    (path / "tofu").write_text(TOOL)
    (path / "tofu").chmod(0o755)
    root = Root(path)
    root.binary = path / "tofu"
    return root.target("large", "staging")


async def _into_a_card(folder, text):
    async def read():
        await scan(app.ctx, app.ctx.estate.targets["large"])
        async with app.store.read() as reader:
            (proposal,) = await reader.proposals.in_state(State.PENDING)
        render.message(card(proposal, app.ctx.estate), {})

    async with opened(folder, text) as app:
        print("ready", flush=True)
        await asyncio.to_thread(input)
        print(await timed(read()), flush=True)


def megabytes(pid):
    """Return the memory of the process, and of any child that reads a plan for it."""
    total, home = 0, Path(f"/proc/{pid}")
    with suppress(OSError):
        total += int((home / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
        for child in (home / f"task/{pid}/children").read_text().split():
            if b"process.offload" in Path(f"/proc/{child}/cmdline").read_bytes():
                total += megabytes(child)
    return total


async def reading(folder, rounds):
    sample, memory = real_plan(folder), {10_000: [], 1_000: []}
    texts = {size: team() + large_target(folder, sample, size) for size in memory}

    async def once(size):
        (own := folder / f"{size}-{len(memory[size])}").mkdir()
        pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
        argv = (sys.executable, "-m", __name__, own, texts[size])
        process = await asyncio.create_subprocess_exec(*argv, **pipes)
        await process.stdout.readline()
        before = peak = megabytes(process.pid)
        finishing = asyncio.create_task(process.communicate(b"\n"))
        while not finishing.done():
            peak = max(peak, megabytes(process.pid))
            await asyncio.sleep(0.005)
        memory[size].append(peak - before)
        return float(finishing.result()[0])

    large, small = await alternate(rounds, *(partial(once, size) for size in memory))
    most, least = map(median, memory.values())
    work = "A plan of 10,000 resources into a card"
    return [
        Row(f"{work}: time", large, "s", 12, small),
        Row(f"{work}: memory", most, "MB", 12, least),
    ]


if __name__ == "__main__":
    asyncio.run(_into_a_card(Path(sys.argv[1]), sys.argv[2]))
