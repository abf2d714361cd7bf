"""`driftgate import render`: reads a stack, and writes its configuration and gap report."""

import ipaddress
import os
import re
from dataclasses import asdict
from pathlib import Path

from driftgate_bot.config.load import DEFAULT_NAME
from driftgate_bot.importing import report
from driftgate_bot.importing.blueprint import read_blueprint
from driftgate_bot.importing.generate import generate
from driftgate_bot.importing.model import Gap, Stack
from driftgate_bot.importing.services import public_repository
from driftgate_bot.importing.writing import require_free, write_all
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Message
from driftgate_core.messages.reply import Reply

_HOST_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}")


def _host(typed: str) -> str:
    host = typed.strip().lower()
    if _HOST_NAME.fullmatch(host):
        return host
    try:
        return str(ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        raise Refusal(
            Code.USAGE,
            "--host must be one host name or IP address. Set a user or a port in the inventory "
            "afterwards.",
        ) from None


def _repository(typed: str, gaps: list[Gap]) -> str:
    address = typed.strip()
    if not address or address.startswith("-") or not address.isprintable():
        raise Refusal(Code.USAGE, "--repository must be the address of a git repository.")
    if ":" not in address:
        # The files that name it are read from other folders.
        return str(Path(address).resolve())
    return public_repository(address, "--repository", gaps)


def _read(file: Path | None, workspace: str | None) -> Stack:
    if file is None:
        from driftgate_bot.importing.workspace import read_workspace

        return read_workspace(os.environ, workspace)
    if workspace:
        raise Refusal(Code.USAGE, "Give a blueprint or --workspace, not both.")
    return read_blueprint(file)


def import_render(
    config: Path, file: Path | None, host: str, repository: str, workspace: str | None
) -> Reply:
    gaps: list[Gap] = []
    host, repository = _host(host), _repository(repository, gaps)
    require_free(config.parent, config.name)
    stack = _read(file, workspace)
    generated = generate(stack, host, repository)
    # A service that gets no target matters more than a key that was left out.
    gaps = list(dict.fromkeys([*generated.gaps, *gaps, *stack.gaps]))
    files = {**generated.files, report.REPORT_FILE: report.markdown(gaps)}
    # It is written last, so that an import that is killed leaves no configuration.
    files[config.name] = files.pop(DEFAULT_NAME)
    write_all(config.parent, files)
    return Reply(
        Message(blocks=tuple(report.summary(config, stack, len(files), gaps))),
        {"config": str(config), "files": sorted(files), "gaps": [asdict(gap) for gap in gaps]},
    )
