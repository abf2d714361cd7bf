"""What Terragrunt runs in place of `tofu` or `terraform`. It runs the real one, and keeps records.

    wrapper.py PROGRAM RECORDS INIT_LOCK ARG...

Terragrunt's own exit code and output don't say where the tool ran, with what variables, or whether
it ran at all. This runs in a bare interpreter, so it imports only the standard library.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

# Marks the command that driftgate asked for, among those that Terragrunt adds.
OWN = "-driftgate"
CALL, OUTPUTS, EXIT = "call.json", "outputs-", "exit-"
_LOCK_FILE, _HIDDEN_LOCK_FILE = Path(".terraform.lock.hcl"), Path(".terragrunt-driftgate-lock")


def restore_lock_file(folder: Path) -> None:
    if (folder / _HIDDEN_LOCK_FILE).exists():
        shutil.copyfile(folder / _HIDDEN_LOCK_FILE, folder / _LOCK_FILE)


def _init(argv: list[str], init_lock: str) -> int:
    # Two at once conflict in the provider cache.
    with Path(init_lock).open("a", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        code = subprocess.call(argv)
    # Terragrunt would now copy it into the user's folder.
    if _LOCK_FILE.exists():
        _LOCK_FILE.replace(_HIDDEN_LOCK_FILE)
    return code


def _output(argv: list[str], records: Path) -> int:
    """Keep a dependency's outputs, since only these say which values are sensitive."""
    finished = subprocess.run(argv, stdout=subprocess.PIPE, check=False)
    (records / f"{OUTPUTS}{os.getpid()}").write_bytes(finished.stdout)
    sys.stdout.buffer.write(finished.stdout)
    return finished.returncode


def main(program: str, records: Path, init_lock: str, given: list[str]) -> int:
    args = [arg for arg in given if arg != OWN]
    command, call = args[0] if args else "", records / CALL
    if OWN in given and command == "apply" and call.exists():
        print("driftgate never repeats an apply.", file=sys.stderr)
        return 1
    restore_lock_file(Path())
    if command == "init":
        code = _init([program, *args], init_lock)
    elif command == "output":
        code = _output([program, *args], records)
    else:
        code = subprocess.call([program, *args])
    if code:
        # Of every call, since Terragrunt may go on without a dependency's outputs.
        (records / f"{EXIT}{os.getpid()}").write_text(str(code), encoding="utf-8")
    code = code if code >= 0 else 128 - code
    if OWN in given:
        record = {"folder": str(Path.cwd()), "args": args, "env": dict(os.environ), "code": code}
        call.write_text(json.dumps(record), encoding="utf-8")
    return code


if __name__ == "__main__":
    # An interrupt goes to the whole group, so the tool has it already. Terragrunt sends a second
    # one later, which would make the tool quit without saving its state.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], sys.argv[4:]))
