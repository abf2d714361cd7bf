"""Timing two things in turn, so that whatever else the machine is doing weighs on both."""

import asyncio
import time
from dataclasses import dataclass
from statistics import median

from driftgate_bot.config.load import load
from driftgate_bot.wiring import open_app
from driftgate_core.workflows.drift.scan import scan


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    unit: str
    # The most that the ratio may be or, with no baseline, the figure itself.
    most: float
    baseline: float | None = None

    @property
    def figure(self):
        return self.ours / self.baseline if self.baseline else self.ours

    def cells(self):
        def shown(value):
            return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {self.unit}"

        against = (shown(self.baseline), f"{self.figure:.2f}×") if self.baseline else ("", "")
        target = f"{self.most:g}" + ("×" if self.baseline else f" {self.unit}")
        return (
            self.work,
            shown(self.ours),
            *against,
            target,
            "yes" if self.figure <= self.most else "NO",
        )


async def alternate(rounds, *sides):
    """Return each side's median. A side returns its own figure, so it can leave out its set-up."""
    figures = [[] for _ in sides]
    # The first round only warms up. After it, they take turns to go first.
    for number in range(rounds + 1):
        pairs = list(zip(sides, figures, strict=True))
        for side, found in pairs[:: 1 if number % 2 else -1]:
            found.append(await side())
    return [median(each[1:]) for each in figures]


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def tool(*argv, cwd=None, env=None, codes=(0,)):
    """Return the command's standard output, read as a shell would for a person."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*argv, cwd=cwd, env=env, **pipes)
    out, err = await process.communicate()
    assert process.returncode in codes, err.decode()
    return out


def opened(folder, text):
    (folder / "driftgate.toml").write_text(text)
    return open_app(load(folder / "driftgate.toml"), chat=False)


async def scanned(app, changes):
    """The seconds of one scan as a server makes it, from the lease to the stored proposal."""
    began = time.perf_counter()
    found = await scan(app.ctx, app.ctx.estate.targets["network"])
    seconds = time.perf_counter() - began
    assert found.survey and len(found.survey.changes) == changes, found.error
    return seconds
