"""What a Terragrunt unit's files say: which they include, and what each gives to the others."""

import os
import re
from pathlib import Path

from driftgate_adapters.backends.terraform.tracing.bodies import Body
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.expressions import Entry, Expr, Literal, Object

_FILE_NAME = re.compile(r'[\w@+./-]*\.hcl(?:\.json)?(?=")')


def file_named(code: Code, expr: Expr) -> Path | None:
    """Return the file that a path means, among those that Terragrunt said the unit reads."""
    names = _FILE_NAME.findall(expr.node.text) or ["terragrunt.hcl"]
    ending = "/" + re.sub(r"^(\.*/)+", "", names[-1])
    found = (path for path in code.layout.unit_files[1:] if str(path).endswith(ending))
    # The nearest, as `find_in_parent_folders` takes.
    return min(
        found, key=lambda path: os.path.relpath(path, code.layout.root).count("/"), default=None
    )


def includes(code: Code) -> dict[str, tuple[Path, Body]]:
    """Return the file and the block of each of the unit's includes, by name."""
    own = code.file(code.layout.unit_files[0])
    found = {}
    for labels, block in (*own.blocks("include", 0), *own.blocks("include", 1)):
        if (path := block.get("path")) and (file := file_named(code, path)):
            found["".join(labels)] = file, block
    return found


def with_inputs(code: Code) -> list[Path]:
    """Return the files whose inputs the unit takes. Each one overrides those after it."""
    if not code.layout.unit_files:
        return []
    merged = [file for file, block in includes(code).values() if _is_merged(block)]
    return [code.layout.unit_files[0], *reversed(merged)]


def _is_merged(include: Body) -> bool:
    strategy = include.get("merge_strategy")
    return not (isinstance(strategy, Literal) and strategy.value == "no_merge")


def exposed(file: Body) -> Object:
    """Return a file's locals and inputs, as the object that other files see."""
    entries = [file.arguments["inputs"]] if "inputs" in file.arguments else []
    for _, block in file.blocks("locals"):
        inner = Object(block.node, tuple(block.arguments.values()))
        entries.append(Entry(block.node, Literal(block.node, "locals"), inner))
    return Object(file.node, tuple(entries))
