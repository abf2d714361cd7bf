"""An Ansible module for one server in HAProxy's runtime API. It has to run on Python 3.8."""

from __future__ import annotations

import csv
import json
import re
import socket
import time
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

_ARGUMENTS = {
    "step": {"required": True, "choices": ["look", "wait", "drain", "put_back"]},
    "socket": {"type": "path", "required": True},
    "backend": {"required": True},
    "server": {"required": True},
    "seconds": {"type": "float"},
    "insist": {"type": "bool"},
}
# The bits of `srv_admin_state` that `set server … state` sets.
_MAINTENANCE, _DRAIN = 0x01, 0x08
_SOCKET_TIMEOUT = 30


class Refused(Exception):
    pass


def _is_serving(row: dict[str, str]) -> bool:
    """Whether it is given new requests. "UP 1/3" doesn't count, since its checks are failing."""
    return row["status"] in ("UP", "no check") and row["weight"] != "0"


def _until(done: Callable[[], bool], deadline: float) -> bool:
    while not done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True


class Server:
    def __init__(self, path: str, backend: str, name: str) -> None:
        for word in (backend, name):
            # Anything else could be read as a second command.
            if not re.fullmatch(r"[\w.:-]+", word):
                raise Refused(f"“{word}” can't be a name in HAProxy.")
        self.path, self.backend, self.name = path, backend, name

    def _ask(self, command: str) -> str:
        try:
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(_SOCKET_TIMEOUT)
                client.connect(self.path)
                client.sendall(f"{command}\n".encode())
                with client.makefile(encoding="utf-8", errors="replace") as answer:
                    return answer.read().strip()
        except OSError as error:
            raise Refused(f"Can't reach HAProxy at {self.path}: {error}.") from None

    def _backend_rows(self) -> dict[str, dict[str, str]]:
        """Return the statistics of the backend's servers, by name."""
        rows = csv.DictReader(self._ask("show stat -1 4 -1").splitlines())
        found = {row["svname"]: row for row in rows if row.get("# pxname") == self.backend}
        if self.name not in found:
            raise Refused(f"HAProxy has no server {self.name} in a backend {self.backend}.")
        return found

    def _row(self) -> dict[str, str]:
        return self._backend_rows()[self.name]

    def _admin_state(self) -> int:
        """Return the flags that a person or a run has set. The status DOWN hides a drain."""
        _, _, table = self._ask(f"show servers state {self.backend}").partition("# ")
        rows = csv.DictReader(table.splitlines(), delimiter=" ")
        states = {row["srv_name"]: int(row["srv_admin_state"]) for row in rows}
        return states[self.name]

    def _set_state(self, state: str) -> None:
        if answer := self._ask(f"set server {self.backend}/{self.name} state {state}"):
            raise Refused(f"HAProxy won't set {self.name} to {state}: {answer}")

    def _connections(self) -> int:
        row = self._row()
        return int(row["scur"]) + int(row["qcur"])

    def look(self) -> dict[str, Any]:
        if self._ask("show cli level") in ("user", "operator"):
            raise Refused(f"{self.path} needs “level admin” in HAProxy's configuration.")
        rows = self._backend_rows()
        return {
            "name": f"{self.backend}/{self.name}",
            "status": rows[self.name]["status"],
            "drained": bool(self._admin_state() & (_MAINTENANCE | _DRAIN)),
            "weightless": rows[self.name]["weight"] == "0",
            "serving": [f"{self.backend}/{name}" for name, row in rows.items() if _is_serving(row)],
        }

    def wait(self, deadline: float) -> int:
        """Wait for its connections to end, and return how many are left."""
        idle = _until(lambda: not self._connections(), deadline)
        return 0 if idle else self._connections()

    def drain(self, deadline: float, insist: bool) -> int:
        """Take it out, and return how many connections are left.

        Only maintenance keeps sticky sessions away. It comes second, since with `on-marked-down
        shutdown-sessions` it would cut the open connections.
        """
        if not self._admin_state() & _MAINTENANCE:
            self._set_state("drain")
            if (left := self.wait(deadline)) and not insist:
                return left
            self._set_state("maint")
        return self.wait(deadline)

    def put_back(self, deadline: float) -> None:
        """HAProxy takes a server that leaves maintenance to be up, so have it checked first."""
        if self._admin_state() & (_MAINTENANCE | _DRAIN):
            self._set_state("drain")
            if _until(lambda: self._row()["status"] in ("DRAIN", "no check"), deadline):
                self._set_state("ready")
        if not _until(lambda: _is_serving(self._row()), deadline):
            row = self._row()
            self._set_state("maint")
            check = (
                f", and its last check gave {row['check_status']}" if row["check_status"] else ""
            )
            raise Refused(f"HAProxy doesn't serve {self.name}. It is {row['status']}{check}.")


def _carry_out(given: dict[str, Any]) -> Any:
    server = Server(given["socket"], given["backend"], given["server"])
    if given["step"] == "look":
        return server.look()
    deadline = time.monotonic() + given["seconds"]
    if given["step"] == "wait":
        return server.wait(deadline)
    if given["step"] == "drain":
        return server.drain(deadline, given["insist"])
    server.put_back(deadline)
    return None


def main() -> None:
    module = AnsibleModule(_ARGUMENTS)
    try:
        seen = _carry_out(module.params)
    except (Refused, KeyError, ValueError) as error:
        known = isinstance(error, Refused)
        module.fail_json(msg=str(error) if known else f"Can't read HAProxy's answer: {error!r}")
    else:
        module.exit_json(changed=module.params["step"] != "look", msg=json.dumps({"answer": seen}))


if __name__ == "__main__":
    main()
