"""The CPU time and memory of processes, from /proc."""

import os
from contextlib import suppress
from pathlib import Path
from statistics import median

# Caches fill during the first few hundred proposals, so a shorter run says nothing about leaks.
FEWEST_FOR_MEMORY = 300
MOST_GROWTH_MB = 5


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()


def cpu_seconds(pid):
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def children_cpu_seconds(pid):
    """Return the CPU time of the process's children, ended or not."""
    ticks = sum(map(int, _stat(pid)[13:15]))
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((child := _stat(path.name))[1]) == pid:
                ticks += sum(map(int, child[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def resident_mb(pid):
    return int(_stat(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def memory_levels(samples):
    """Return the median of the samples around the middle of the run, and of its last tenth."""
    tenth = len(samples) // 10
    return median(samples[4 * tenth : 5 * tenth]), median(samples[-tenth:])


def has_grown(samples):
    middle, end = memory_levels(samples)
    return end - middle > MOST_GROWTH_MB
