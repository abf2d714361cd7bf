"""Asking Terragrunt for values that it doesn't print, through a small unit made for the purpose."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from driftgate_adapters.backends._shared.discovery import small_text
from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terragrunt.cli import Terragrunt
from driftgate_adapters.backends.terragrunt.settings import UNIT_FILES
from driftgate_adapters.files import in_thread

# The mock that stands for no outputs. No real output can have this name.
_NONE = {"no outputs": True}
_UNREAD = "Failed to read outputs"
_ENCRYPTED = "ENC[AES256_GCM,"


async def _evaluate(terragrunt: Terragrunt, blocks: Sequence[str], values: Sequence[str]) -> Any:
    folder = terragrunt.folders.records / "lookup"
    text = "\n".join([*blocks, f"inputs = {{ values = [{', '.join(values)}] }}", ""])
    await in_thread(folder.mkdir, 0o700, True, True)
    await in_thread((folder / UNIT_FILES[0]).write_bytes, text.encode())
    rendered, result = await terragrunt.render(folder)
    # A render goes on after an error, with mocks or with empty inputs.
    if unread := [each for each in result.warnings if each.startswith(_UNREAD)]:
        reasons = (each.partition("Error: ")[2] or each for each in unread)
        raise terragrunt.failure(
            "output, in a dependency,", replace(result, errors="\n".join(reasons))
        )
    if not isinstance(found := (rendered.get("inputs") or {}).get("values"), list):
        raise terragrunt.failure("render", result)
    return found


async def real_outputs(terragrunt: Terragrunt, units: Sequence[Path]) -> dict[Path, Json]:
    """Return what each of these units has as outputs in its state."""
    if not units:
        return {}
    blocks = [
        f'dependency "d{number}" {{\nconfig_path = {hcl.written(str(unit))}\n'
        f"mock_outputs = {hcl.written(_NONE)}\n}}"
        for number, unit in enumerate(units)
    ]
    names = [f"dependency.d{number}.outputs" for number in range(len(units))]
    found = await _evaluate(terragrunt, blocks, names)
    return {unit: {} if each == _NONE else each for unit, each in zip(units, found, strict=True)}


def _were_encrypted(stored: Any, plain: Any) -> Iterator[Any]:
    if isinstance(stored, dict) and isinstance(plain, dict):
        for key, value in plain.items():
            yield from _were_encrypted(stored.get(key), value)
    elif _ENCRYPTED in str(stored):
        yield plain


async def decrypted_values(terragrunt: Terragrunt, files: Sequence[Path]) -> list[Any]:
    """Return the secrets in those of the files that sops has encrypted."""
    texts = {path: await in_thread(small_text, path) for path in files}
    encrypted = {path: text for path, text in texts.items() if _ENCRYPTED in text}
    if not encrypted:
        return []
    calls = [f'try(sops_decrypt_file({hcl.written(str(path))}), "")' for path in encrypted]
    values: list[Any] = []
    for stored, plain in zip(
        encrypted.values(), await _evaluate(terragrunt, (), calls), strict=True
    ):
        found: list[Any] = []
        with suppress(yaml.YAMLError):
            found += _were_encrypted(yaml.safe_load(stored), yaml.safe_load(plain))
        # The other formats have one value in the file, or one on each line.
        values += found or [plain, *(line.partition("=")[2].strip() for line in plain.splitlines())]
    return values
