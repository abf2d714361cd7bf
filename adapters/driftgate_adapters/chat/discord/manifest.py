"""The slash commands and the invite link."""

from typing import Any

from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.verbs import VERBS, Verb
from driftgate_core.text import clip

Json = dict[str, Any]
_SUBCOMMAND, GROUP, _STRING, _BOOLEAN = 1, 2, 3, 5
_IN_GUILDS, _IN_DIRECT_MESSAGES = 0, 1
# By discord.py's name for each, with its bit.
PERMISSIONS = {
    "view_channel": 10,
    "send_messages": 11,
    "embed_links": 14,
    "attach_files": 15,
    "read_message_history": 16,
    "create_public_threads": 35,
    "send_messages_in_threads": 38,
}
# The menu is full. Any other verb is under “more”.
_MENU = {
    "status", "targets", "findings", "pending", "show", "history", "actions", "health", "whoami",
    "help", "scan", "fix", "approve", "decline", "break-glass", "accept", "mute", "snooze", "run",
    "revert", "resume", "freeze", "cancel", "unlock",
}  # fmt: skip


def _option(param: Param) -> Json:
    return {
        "type": _BOOLEAN if param.shape is Shape.FLAG else _STRING,
        "name": param.name,
        "description": clip(param.help, 100),
        "required": param.required,
        **({"autocomplete": True} if param.subject else {}),
    }


def _subcommand(verb: Verb) -> Json:
    return {
        "type": _SUBCOMMAND,
        "name": verb.name,
        "description": clip(verb.summary, 100),
        "options": [
            _option(each) for each in sorted(verb.params, key=lambda param: not param.required)
        ],
    }


def commands() -> list[Json]:
    """Return the slash command. It can have 25 subcommands, so rarer verbs share one group."""
    subcommands = [_subcommand(verb) for verb in VERBS.values() if verb.name in _MENU]
    rare = [_subcommand(verb) for verb in VERBS.values() if verb.name not in _MENU]
    subcommands.append({"type": GROUP, "name": "more", "description": "The rest", "options": rare})
    return [
        {
            "type": 1,
            "name": "driftgate",
            "description": "Review and fix infrastructure drift",
            "contexts": [_IN_GUILDS, _IN_DIRECT_MESSAGES],
            "options": subcommands,
        }
    ]


def invite(application: object) -> str:
    bits = sum(1 << bit for bit in PERMISSIONS.values())
    return (
        f"https://discord.com/oauth2/authorize?client_id={application}"
        f"&scope=bot+applications.commands&permissions={bits}"
    )


def manifest(application: int | None = None) -> Json:
    return {"invite": invite(application or "APPLICATION_ID"), "commands": commands()}
