"""Errors in the configuration. Each names the file, the key and what to do."""

from pathlib import Path

from driftgate_core.errors import Code, Refusal
from driftgate_core.text import printable


class ConfigError(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")


def config_refusal(path: Path, *problems: str) -> Refusal:
    several = f" has {len(problems)} mistakes:\n" if len(problems) > 1 else ": "
    return Refusal(Code.CONFIG, printable(f"{path}{several}" + "\n".join(problems)))
