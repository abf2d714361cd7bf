"""`driftgate init`: a first configuration, from what the repository holds."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from driftgate_bot.local import local_actor
from driftgate_bot.setup.discover import discover
from driftgate_bot.setup.drafts import Draft, drafts, main_playbooks, quoted
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Block, Message, bullets, code, line, strong, text
from driftgate_core.messages.reply import Reply
from driftgate_core.text import count, printable

_HEAD = """\
# “driftgate doctor” checks this file, and “driftgate scan” looks for drift.

[roles]
# Add people as "slack:U01ABC" or "discord:1234", and groups as "slack-group:S01ABC"
# or "discord-role:1234".
approvers = [{account}]
# Who may run a plan that destroys something. An empty list is nobody.
break_glass = []

[environments.default]
# Where cards are posted, such as "slack:C01ABC" or "discord:1234".
channels = []
"""
_NOTHING = """
# Nothing to watch was found. A target looks like this:
# [targets.network]
# kind = "terraform"
# path = "infra/network"
[targets]
"""


def _comment(heading: str, paths: list[str]) -> str:
    return f"\n# {heading}\n" + "".join(f"#   {path}\n" for path in paths) if paths else ""


def _content(targets: Mapping[str, Draft], jobs: list[str]) -> str:
    tables = "".join(
        "\n".join(["", f"[targets.{name}]", f'kind = "{draft.kind}"', *draft.lines, ""])
        for name, draft in targets.items()
    )
    return printable(
        _HEAD.format(account=quoted(local_actor().account))
        + (tables or _NOTHING)
        + _comment("Other playbooks, which may be one-off jobs:", jobs)
    )


def _report(path: Path, targets: Mapping[str, Draft]) -> Iterator[Block]:
    if targets:
        yield text("Wrote ", code(str(path)), f" with {count(len(targets), 'target')}.")
        yield bullets(line(strong(name), f" ({it.kind})") for name, it in targets.items())
    else:
        yield text("Wrote ", code(str(path)), ", but found no root, playbook or manifest for it.")
    private = (code(".driftgate/"), " and ", code(".env"))
    first = "Read it" if targets else "Add a target"
    yield text(f"{first}, keep ", *private, " out of git, then run ", code("driftgate doctor"), ".")


def init(path: Path) -> Reply:
    top = path.parent
    try:
        if path.exists() or path.is_symlink():
            raise Refusal(
                Code.CONFIG, f"{path} already exists, and init never overwrites. Edit it."
            )
        found = discover(top)
        targets = drafts(top, found)
        jobs = [
            str((project.folder / playbook).relative_to(top))
            for project in found.projects
            for playbook in project.playbooks
            if playbook not in main_playbooks(project)
        ]
        with path.open("x", encoding="utf-8") as file:
            file.write(_content(targets, jobs))
    except OSError as error:
        problem = f"Can't use {error.filename or path}: {error.strerror}."
        raise Refusal(Code.CONFIG, f"{problem} Check its folder, or give --config.") from None
    listed = [{"name": name, "kind": draft.kind} for name, draft in targets.items()]
    return Reply(
        Message(blocks=tuple(_report(path, targets))),
        {"config": str(path), "targets": listed},
    )
