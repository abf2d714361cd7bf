"""Measure each row beside its baseline, and print the table of docs/reference/performance.md."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from benchmarks import (
    clicks,
    estate,
    events,
    history,
    plans,
    processes,
    queries,
    redaction,
    scans,
    storms,
    terraform,
)
from tests.support import programs

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        terraform.fix,
        terraform.scan,
        events.finding,
        events.finding_in_log_groups,
        scans.kubernetes,
        scans.ansible,
        clicks.acknowledging,
        queries.commands,
        history.year,
        history.stalls,
        storms.storm,
        storms.flapping,
        estate.resting,
        estate.replicas,
        estate.pauses,
        plans.reading,
        redaction.secrets,
        processes.idle,
        processes.starting,
    )
}


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {', '.join(unknown)}")
    programs.go_offline()
    show("Work", "driftgate", "Baseline", "Ratio", "At most", "Met")
    show(*["---"] * 6)
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            for row in asyncio.run(BENCHMARKS[name](Path(folder), options.rounds)):
                show(*row.cells())


if __name__ == "__main__":
    main()
