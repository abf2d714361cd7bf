"""The figures of docs/reference/limits.md, and a cap on the memory of the tests that try them."""

import re
import resource
from contextlib import contextmanager
from pathlib import Path

MB = 2**20
_PAGE = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
ROWS = dict(re.findall(r"^\| (?!What \|)(.+?) \| (.+?) \| .+ \|$", _PAGE, re.M))


def figures(row):
    """The numbers in a row's limit, with sizes in bytes. Asking makes a test that row's case."""
    found = re.findall(r"(\d[\d,]*)( MB)?", ROWS[row])
    return [int(number.replace(",", "")) * (MB if mb else 1) for number, mb in found]


def figure(row):
    (only,) = figures(row)
    return only


@contextmanager
def memory_cap(more):
    """Let this process, and each that it starts, have this much more than it has now."""
    before, status = resource.getrlimit(resource.RLIMIT_DATA), Path("/proc/self/status")
    # macOS neither tells the size nor enforces the cap.
    if status.exists() and before[0] == resource.RLIM_INFINITY:
        used = int(re.search(r"VmData:\s+(\d+)", status.read_text("utf-8"))[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + more, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
