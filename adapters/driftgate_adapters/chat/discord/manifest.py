"""The slash commands and the invite link."""

from collections.abc import Iterable
from typing import Any

from driftgate_adapters.chat.discord.markup import fit, width
from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.verbs import VERBS, Verb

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
_MOST_OPTIONS, _LONGEST_COMMAND = 25, 8000
# The menu is full. People know where these are, so they never move.
_MENU = {
    "status", "targets", "findings", "pending", "show", "history", "actions", "health", "whoami",
    "help", "scan", "fix", "approve", "decline", "break-glass", "accept", "mute", "snooze", "run",
    "revert", "resume", "freeze", "cancel", "unlock",
}  # fmt: skip
_ALWAYS_IN_MORE = {
    "inventory", "report", "autonomy", "unmute", "dismiss", "add-server", "add-ssh-key", "unfreeze",
    "take", "assign", "note", "handover",
}  # fmt: skip


def _option(param: Param) -> Json:
    return {
        "type": _BOOLEAN if param.shape is Shape.FLAG else _STRING,
        "name": param.name,
        "description": fit(param.help, 100),
        "required": param.required,
        **({"autocomplete": True} if param.subject else {}),
    }


def _subcommand(verb: Verb) -> Json:
    return {
        "type": _SUBCOMMAND,
        "name": verb.name,
        "description": fit(verb.summary, 100),
        "options": [
            _option(each) for each in sorted(verb.params, key=lambda param: not param.required)
        ],
    }


def _size(part: Json) -> int:
    """Count the characters of a command or an option, as Discord does."""
    inside = sum(_size(option) for option in part.get("options", ()))
    return width(part["name"] + part["description"]) + inside


def _command(name: str, options: list[Json]) -> Json:
    return {
        "type": 1,
        "name": name,
        "description": "Review and fix infrastructure drift",
        "contexts": [_IN_GUILDS, _IN_DIRECT_MESSAGES],
        "options": options,
    }


def commands(verbs: Iterable[Verb] | None = None) -> list[Json]:
    """Return the slash commands.

    A verb that isn't in the menu is under `/driftgate more`. Once that is full, by count or by
    characters, the rest go in `/driftgate-2`, and so on.
    """
    subcommands = {verb.name: _subcommand(verb) for verb in verbs or VERBS.values()}
    menu = [subcommands.pop(name) for name in list(subcommands) if name in _MENU]
    more = [subcommands.pop(name) for name in list(subcommands) if name in _ALWAYS_IN_MORE]
    group = {"type": GROUP, "name": "more", "description": "The rest", "options": more}
    made, filling = [_command("driftgate", [*menu, group])], more
    for subcommand in subcommands.values():
        if len(filling) >= _MOST_OPTIONS or _size(made[-1]) + _size(subcommand) > _LONGEST_COMMAND:
            filling = []
            made.append(_command(f"driftgate-{len(made) + 1}", filling))
        filling.append(subcommand)
    return made


def invite(application: object) -> str:
    bits = sum(1 << bit for bit in PERMISSIONS.values())
    return (
        f"https://discord.com/oauth2/authorize?client_id={application}"
        f"&scope=bot+applications.commands&permissions={bits}"
    )


def manifest(application: int | None = None) -> Json:
    return {"invite": invite(application or "APPLICATION_ID"), "commands": commands()}
