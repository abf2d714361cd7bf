"""An Ansible module for one host's releases. It has to run on Python 3.8.

    ROOT/current -> releases/NAME
    ROOT/releases/NAME/        the artifact, and the environment file
    ROOT/releases/NAME.json    its record, written last. Later versions must go on reading it

A folder with no record isn't driftgate's, and is never removed.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

_NAME = r"[\w.-]+"
# Far more than is shown, so that no secret is cut in two before it is redacted.
_OUTPUT_BYTES = 200_000
_SECONDS_A_TRY = 5
_ARGUMENTS = {
    "step": {"required": True},
    "root": {"type": "path"},
    "release": {},
    "record": {},
    "names": {"type": "list", "elements": "str"},
    "instead_of": {"type": "list", "elements": "str"},
    "env_file": {},
    "env": {"no_log": True},
    "restart": {"type": "list", "elements": "str"},
    "command": {"type": "list", "elements": "str"},
    "url": {},
    "seconds": {"type": "float"},
    "echo": {"type": "dict"},
}


class Refused(Exception):
    pass


class Releases:
    def __init__(self, root: str) -> None:
        self.root = Path(root)
        self.folder, self.current = self.root / "releases", self.root / "current"

    def live(self) -> str | None:
        if not os.path.lexists(self.current):
            return None
        real = self.current.resolve()
        ours = self.current.is_symlink() and real.parent == self.folder.resolve()
        if not ours or not re.fullmatch(_NAME, real.name):
            raise Refused(f"{self.current} isn't a link into {self.folder}. Move it away.")
        return real.name

    def records(self) -> dict[str, Any]:
        return {
            path.stem: json.loads(path.read_bytes())
            for path in self.folder.glob("*.json")
            if re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]+", path.stem) and path.with_suffix("").is_dir()
        }

    def look(self) -> dict[str, Any]:
        folders = [it.name for it in self.folder.glob("*") if re.fullmatch(_NAME, it.name)]
        return {"live": self.live(), "records": self.records(), "folders": sorted(folders)}

    def write(self, name: str, record: Any) -> None:
        draft = self.folder / f".{name}.json.part"
        draft.write_text(json.dumps(record), encoding="utf-8")
        draft.replace(self.folder / f"{name}.json")

    def discard(self, name: str) -> None:
        if name != self.live() and name in self.records():
            shutil.rmtree(self.folder / name)
            (self.folder / f"{name}.json").unlink()

    def unpack(self, given: dict[str, Any]) -> None:
        record, incoming = json.loads(base64.b64decode(given["record"])), self.root / "incoming"
        artifact, draft = incoming / f"{given['release']}.tar.gz", incoming / given["release"]
        digest = hashlib.sha256()
        try:
            with artifact.open("rb") as file:
                for chunk in iter(lambda: file.read(1 << 20), b""):
                    digest.update(chunk)
            if digest.hexdigest() != record["sha256"]:
                raise Refused("The artifact that arrived isn't the one that was built.")
            with tarfile.open(artifact) as archive:
                # The default of newer Pythons refuses links such as a virtual environment's.
                archive.extraction_filter = lambda member, _: member
                archive.extractall(draft)
            if given["env_file"]:
                _write_private(draft / given["env_file"], base64.b64decode(given["env"]))
            self.folder.mkdir(exist_ok=True)
            draft.rename(self.folder / given["release"])
            self.write(given["release"], {**record, "previous": self.live(), "served": False})
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            artifact.unlink()

    def switch(self, name: str, instead_of: list[str]) -> None:
        live = self.live()
        if (live or "") not in instead_of:
            raise Refused(f"Something else has made {live or 'no release'} live since the review.")
        if not (self.folder / name).is_dir():
            raise Refused(f"{name} is no longer in {self.folder}.")
        draft = self.root / ".current.part"
        draft.unlink(missing_ok=True)
        draft.symlink_to(Path("releases", name))
        draft.replace(self.current)
        if record := self.records().get(name):
            self.write(name, {**record, "served": True})


def _write_private(path: Path, content: bytes) -> None:
    """Whatever the artifact has there is removed first, so that no link is written through."""
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)


def _wait(name: str, attempt: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            attempt()
            return
        except Exception as error:
            if time.monotonic() >= deadline:
                raise Refused(f"{name} isn't ready after {seconds:g}s: {error}") from None
        time.sleep(0.2)


def _request(url: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(url, timeout=_SECONDS_A_TRY).close()


def _run(
    argv: list[str], folder: Path | None, env: dict[str, str], timeout: float | None = None
) -> tuple[int, str]:
    """Return a command's exit status, and the end of its output."""
    # A pipe would be held open by whatever the command leaves running.
    with tempfile.TemporaryFile() as output:
        code = subprocess.call(
            argv,
            cwd=folder,
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            timeout=timeout,
        )
        output.seek(max(0, output.tell() - _OUTPUT_BYTES))
        return code, output.read().decode(errors="replace").strip()


def _ended(code: int) -> str:
    """This runs on the host, where driftgate's own `process.signals` isn't installed."""
    if code >= 0:
        return f"exited with {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    hint = ". Check that the host has enough memory" if -code == signal.SIGKILL else ""
    return f"was killed by {name}{hint}"


def _probe(argv: list[str], folder: Path | None, seconds: float) -> None:
    code, output = _run(argv, folder, {}, max(seconds, _SECONDS_A_TRY))
    if code:
        raise Refused(f"ready_command {_ended(code)}. {output}")


def _restart(module: AnsibleModule, folder: Path | None) -> None:
    argv = module.params["restart"]
    code, out, err = module.run_command(
        argv, cwd=folder and str(folder), expand_user_and_vars=False
    )
    if code:
        raise Refused(f"The restart {_ended(code)}. {(err or out).strip()[-400:]}")


def _carry_out(module: AnsibleModule) -> Any:
    given = module.params
    step, releases = given["step"], Releases(given["root"] or "")
    current, seconds = releases.current if given["root"] else None, given["seconds"]
    if step == "command":
        env = json.loads(base64.b64decode(given["env"]))
        return _run(given["command"], releases.folder / given["release"], env)
    if step == "look":
        seen = releases.look() if given["root"] else {}
        return {"root": given["root"], **given["echo"], **seen}
    if step == "unpack":
        releases.unpack(given)
    elif step == "discard":
        for name in given["names"]:
            releases.discard(name)
    elif step == "ready":
        _wait("It", lambda: _probe(given["command"], current, seconds), seconds)
    else:
        if given["release"]:
            releases.switch(given["release"], given["instead_of"])
        if given["restart"]:
            _restart(module, current)
        if given["url"]:
            _wait(given["url"], lambda: _request(given["url"]), seconds)
    return None


def main() -> None:
    module = AnsibleModule(_ARGUMENTS)
    try:
        seen = _carry_out(module)
    except (Refused, OSError, ValueError) as error:
        module.fail_json(msg=str(error))
    else:
        module.exit_json(changed=module.params["step"] != "look", msg=json.dumps(seen))


if __name__ == "__main__":
    main()
