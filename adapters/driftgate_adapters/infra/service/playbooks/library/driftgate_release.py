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
import tarfile
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.urls import open_url

_NAME = r"[\w.-]+"
_ARGUMENTS = {
    "step": {"required": True},
    "root": {"type": "path"},
    "release": {},
    "record": {},
    "keep": {"type": "int"},
    "instead_of": {"type": "list", "elements": "str"},
    "env_file": {},
    "env": {"no_log": True},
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

    def make_room(self, keep: int) -> None:
        """For one more. The one before the live release is the last to go, however old it is."""
        records, live = self.records(), self.live()
        served = sorted((name for name, it in records.items() if it["served"]), reverse=True)
        previous = records.get(live or "", {}).get("previous")
        others = sorted((it for it in served if it != live), key=lambda it: it != previous)
        for name in set(records) - set(others[: keep - 2]):
            self.discard(name)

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
            self.make_room(given["keep"])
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


def _wait(url: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            open_url(url, timeout=5, use_proxy=False, use_netrc=False).close()
            return
        except Exception as error:
            if time.monotonic() >= deadline:
                raise Refused(f"{url} isn't ready after {seconds:g}s: {error}") from None
        time.sleep(0.2)


def _carry_out(given: dict[str, Any]) -> Any:
    step, releases = given["step"], Releases(given["root"] or "")
    if step == "look":
        seen = releases.look() if given["root"] else {}
        return {"root": given["root"], **given["echo"], **seen}
    if step == "unpack":
        releases.unpack(given)
    elif step == "switch":
        releases.switch(given["release"], given["instead_of"])
    elif step == "discard":
        releases.discard(given["release"])
    else:
        _wait(given["url"], given["seconds"])
    return None


def main() -> None:
    module = AnsibleModule(_ARGUMENTS)
    try:
        seen = _carry_out(module.params)
    except (Refused, OSError, ValueError) as error:
        module.fail_json(msg=str(error))
    else:
        module.exit_json(
            changed=module.params["step"] not in ("look", "wait"), msg=json.dumps(seen)
        )


if __name__ == "__main__":
    main()
