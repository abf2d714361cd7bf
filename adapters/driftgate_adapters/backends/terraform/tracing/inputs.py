"""Which files and variables a root reads, in the tools' order of precedence."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from driftgate_adapters.backends.terraform.code import installed_modules, sources_in
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.tracing.code import FETCHED, Code, Layout

_OVERRIDE = re.compile(r"(^|_)override\.(tf|tofu)(\.json)?$")


def sources(folder: Path, *, reads_tofu_files: bool) -> list[Path]:
    """Return the files that the tool reads, with overrides last. x.tofu takes the place of x.tf."""
    found = set(sources_in(folder))
    for path in list(found):
        if (plain := re.sub(r"\.tofu(\.json)?$", r".tf\1", path.name)) != path.name:
            found.discard(path.with_name(plain) if reads_tofu_files else path)
    return sorted(found, key=lambda path: (bool(_OVERRIDE.search(path.name)), path.name))


def var_files(root: Path, named: Iterable[Path]) -> tuple[Path, ...]:
    """Return the files that set variables. Each one overrides those before it."""
    automatic = sorted([*root.glob("*.auto.tfvars"), *root.glob("*.auto.tfvars.json")])
    found = (root / "terraform.tfvars", root / "terraform.tfvars.json", *automatic, *named)
    return tuple(path for path in found if path.is_file())


def code_of(program: Program) -> Code:
    """Read all that the program's root reads, under the names that its authors know."""
    working, texts = program.root, dict[Path, str]()
    root = _normal(program.input_files[0].parent if program.input_files else working)

    def read(path: Path) -> Path:
        inside = os.path.relpath(path, working).replace("../", "")
        known_as = _normal(program.origin_of(_normal(path)) or root / FETCHED / inside)
        texts[known_as] = path.read_bytes().decode("utf-8", errors="replace")
        return known_as

    installed = installed_modules(program.data_dir)
    folders = {module["Key"]: working / module["Dir"] for module in installed} | {"": working}
    is_tofu = program.tool == "OpenTofu"
    # A copy of the root is given every variable, also those that Terragrunt adds by itself.
    flags = (flag.partition("=") for flag in program.moved_to(working, program.data_dir).var_files)
    named = [working / value for flag, _, value in flags if flag.endswith("-var-file")]
    given = (name for name in program.env if name.startswith("TF_VAR_"))
    layout = Layout(
        root,
        texts,
        {
            key: [read(path) for path in sources(folder, reads_tofu_files=is_tofu)]
            for key, folder in folders.items()
        },
        tuple(map(read, var_files(working, named))),
        tuple(map(read, program.input_files)),
        frozenset(name.removeprefix("TF_VAR_") for name in given),
        program.settings.workspace,
    )
    return Code(layout)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
