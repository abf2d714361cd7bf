"""Using a lock file that was made on another platform.

Such a file has each package's `zh:` hash, but not the `h1:` hash by which a plan checks this
platform's package once it is unpacked. The tool adds that after it has checked the `zh:` one.
"""

import hashlib
import platform
from collections.abc import Awaitable, Callable
from pathlib import Path

from driftgate_adapters.process.runner import Finished

NAME = ".terraform.lock.hcl"
READ_ONLY = "-lockfile=readonly"
_LACKS_HASHES = "Provider lock file not updated"
_NO_MATCH = "does not match any of the checksums recorded in the dependency lock file"
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64"}


def _platform() -> str:
    return f"{platform.system().lower()}_{_PROCESSORS.get(platform.machine(), platform.machine())}"


async def init_checkout(
    init: Callable[..., Awaitable[Finished]], lock: Path, cache: Path
) -> Finished:
    """Run `init`, and add this platform's hashes to a checkout's own copy of the lock file.

    The result is kept in `cache`, or every scan would download the providers again.
    """
    committed = lock.read_bytes()
    completed = cache / hashlib.sha256(_platform().encode() + committed).hexdigest()
    if completed.exists():
        _replace(lock, completed.read_bytes())
    # This fails where a plain one would choose a provider or a version that nobody locked.
    finished = await init(READ_ONLY)
    if finished.code or _LACKS_HASHES not in finished.stdout + finished.stderr:
        return finished
    _replace(lock, committed)
    finished = await init()
    if not finished.code:
        cache.mkdir(parents=True, exist_ok=True)
        _replace(completed, lock.read_bytes())
    return finished


def _replace(path: Path, content: bytes) -> None:
    """Write a file whole, and never through a link, which may lead out of the checkout."""
    new = path.with_name(f"{path.name}.new")
    new.unlink(missing_ok=True)
    new.write_bytes(content)
    new.replace(path)


def advice(output: str, program: str) -> str:
    """Return the next step, if a plan failed for want of this platform's hashes."""
    if _NO_MATCH not in " ".join(output.split()):
        return ""
    return (
        f"If {NAME} was made on another platform, run “{program} providers lock "
        f"-platform={_platform()}” and commit it, or give the target a git table."
    )
