"""Which files and variables a root reads, in the tools' order of precedence."""

from collections.abc import Iterable
from pathlib import Path

from driftgate_adapters.backends.terraform.code import installed_modules
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.tracing.code import Code, Layout


def var_files(root: Path, named: Iterable[Path]) -> tuple[Path, ...]:
    """Return the files that set variables. Each one overrides those before it."""
    automatic = sorted([*root.glob("*.auto.tfvars"), *root.glob("*.auto.tfvars.json")])
    found = (root / "terraform.tfvars", root / "terraform.tfvars.json", *automatic, *named)
    return tuple(path for path in found if path.is_file())


def code_of(program: Program) -> Code:
    root = program.root
    given = (name for name in program.env if name.startswith("TF_VAR_"))
    layout = Layout(
        root,
        {module["Key"]: root / module["Dir"] for module in installed_modules(program.data_dir)},
        var_files(root, program.settings.var_files),
        frozenset(name.removeprefix("TF_VAR_") for name in given),
        reads_tofu_files=program.tool == "OpenTofu",
        workspace=program.settings.workspace,
    )
    return Code(layout)
