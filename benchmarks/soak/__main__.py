"""Send proposals through three replicas while things go wrong, and check that no promise broke.

The seed fixes the order of the faults. It can't fix how the processes interleave.
"""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.soak.breaks import BREAKS
from benchmarks.soak.faults import FAULTS
from benchmarks.soak.run import Options, soak
from tests.support.postgres import open_postgres
from tests.support.programs import go_offline


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--proposals", type=int, default=Options.proposals)
    parser.add_argument("--seed", type=int, default=Options.seed)
    parser.add_argument("--lanes", type=int, default=Options.lanes, help="proposals at once")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--faults", nargs="+", choices=FAULTS, default=Options.faults)
    either.add_argument(
        "--break",
        dest="broken",
        choices=BREAKS,
        help="patch out a guard, and cause only the fault that it guards against",
    )
    options = Options(**vars(parser.parse_args()))
    if min(options.proposals, options.lanes) < 1:
        parser.error("--proposals and --lanes must be 1 or more")
    return options


def report(result, seconds):
    print("\nDone:")
    for name, number in (*sorted(result.did.items()), ("seconds", round(seconds))):
        print(f"{number:>8,}  {name}")
    print("\nCPU seconds for each proposal:")
    for name, used in (*sorted(result.cpu.items()), ("in all", sum(result.cpu.values()))):
        print(f"{used / max(1, result.did['proposals']):>8.3f}  {name}")
    print("\nWrong:")
    for check, found in result.wrong.items():
        print(f"{len(found):>8,}  {check}" + (f": {', '.join(found[:10])}" if found else ""))


def main():
    options, began = read_options(), time.monotonic()
    go_offline()
    # A shell's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"The logs are in {folder}, which is kept if the soak fails.", flush=True)
    with open_postgres(folder, durable=True) as postgres:
        result = asyncio.run(soak(folder, postgres, options, partial(print, flush=True)))
    report(result, time.monotonic() - began)
    if result.failed:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
