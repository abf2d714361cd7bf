"""Finding the roots in a repository, for `driftgate init`."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from driftgate_adapters.backends._shared.discovery import (
    Discovery,
    Draft,
    SourceTree,
    quoted_path,
    small_text,
)

_TERRAFORM = (".tf", ".tofu", ".tf.json", ".tofu.json")
_LOCAL_MODULE = re.compile(r'^[^#\n]*\bsource"?\s*[=:]\s*"(\.\.?/[^"]*)"', re.M)


def _roots(code: list[Path]) -> list[Path]:
    called = {
        (path.parent / name).resolve()
        for path in code
        for name in _LOCAL_MODULE.findall(small_text(path))
    }
    return sorted({path.parent for path in code if path.parent.resolve() not in called})


def binary_line(root: Path) -> Iterator[str]:
    """Yield the `binary` line if the root's files say which program it uses. Never guess."""
    lock = root / ".terraform.lock.hcl"
    if any(root.glob("*.tofu")):
        yield 'binary = "tofu"'
    elif lock.is_file():
        tofu = "tofu" in lock.read_text(encoding="utf-8", errors="replace").lower()
        yield f'binary = "{"tofu" if tofu else "terraform"}"'
    elif shutil.which("tofu") and shutil.which("terraform"):
        yield '# binary = "tofu"   # or "terraform": both are installed, so choose one'


def _draft(top: Path, root: Path) -> Draft:
    # The tool reads the others by itself.
    var_files = [
        f"# var_files = [{quoted_path(top, file)}]"
        for file in sorted(root.glob("*.tfvars"))
        if file.name != "terraform.tfvars" and not file.name.endswith(".auto.tfvars")
    ]
    path = root.relative_to(top)
    lines = (f"path = {quoted_path(top, root)}", *binary_line(root), *var_files, 'every = "1h"')
    return Draft("terraform", path.parts or (top.name,), lines, path.parts)


def discover(tree: SourceTree) -> Discovery:
    code = [path for path in tree.files if path.name.endswith(_TERRAFORM)]
    return Discovery([_draft(tree.top, root) for root in _roots(code)], order=10)
