"""A target's `env_command`: variables that are fetched for one session and never stored."""

import json
from dataclasses import replace
from datetime import timedelta

from driftgate_adapters import env_file, nesting
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import command_line
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, duration

_TIMEOUT = timedelta(minutes=2)
_LARGEST = 2**20


def _variables(output: str) -> dict[str, str]:
    """Parse the command's output. No error quotes it, as it may have secrets."""
    found = {}
    if output.lstrip().startswith("{"):
        try:
            document = nesting.load_json(output, "What env_command printed")
        except ValueError:
            raise BackendError("env_command printed JSON that isn't valid.") from None
        for name, value in document.items():
            if value is None or isinstance(value, dict | list):
                raise BackendError("env_command's JSON must be one flat object of values.")
            found[name] = value if isinstance(value, str) else json.dumps(value)
    else:
        for entry in env_file.entries(output):
            if entry.error or (entry.key and entry.value is None):
                raise BackendError(
                    f"Line {entry.original.line} of what env_command printed isn't NAME=VALUE."
                )
            raw = env_file.written_value(entry)
            # Some tools print a value as it is, and others escape it. Nothing tells which.
            if entry.key and raw[:1] not in ("'", '"') and (raw != entry.value or "\\n" in raw):
                raise BackendError(
                    f"The value of {clip(entry.key, 60)} has a space, # or \\n that can be read "
                    "in two ways. Have env_command print JSON."
                )
            if entry.key:
                found[entry.key] = entry.value or ""
    if not found:
        raise BackendError("env_command printed no variables. It should print NAME=VALUE or JSON.")
    if any(not name or "=" in name or "\0" in name + value for name, value in found.items()):
        raise BackendError("env_command printed an invalid variable name or value.")
    return found


async def fetch(target: TargetSettings, provisions: Provisions) -> Provisions:
    if not target.env_command:
        return provisions
    env, redactor = target.tool_environment(provisions)
    result = await runner.run(
        command_line(target.env_command, provisions.folder, env),
        cwd=provisions.folder,
        env=env,
        timeout=min(_TIMEOUT, target.timeout),
        grace=timedelta(seconds=5),
        largest=_LARGEST,
        encoding="utf-8-sig",
        if_late=f"env_command gets the target's timeout, but {duration(_TIMEOUT)} at most.",
    )
    if result.code:
        redactor.learn([line.partition("=")[2].strip("\"'") for line in result.stdout.splitlines()])
        stderr = clip(redactor.text(result.stderr).strip(), 600)
        raise BackendError(f"env_command exited with {result.code}.\n{stderr}".strip())
    provisions = replace(provisions, fetched=_variables(result.stdout))
    if provisions.publish_secrets:
        fetched = Redactor()
        fetched.learn(
            {name: value for name, value in provisions.fetched.items() if env.get(name) != value}
        )
        await provisions.publish_secrets(fetched)
    return provisions
