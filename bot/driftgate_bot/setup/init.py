"""`driftgate init`: a first configuration, from what the repository holds."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from driftgate_bot.local import local_actor
from driftgate_bot.setup.discover import Found, discover
from driftgate_core.commands.call import Reply
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Message, bullets, code, line, strong, text
from driftgate_core.text import count, one_line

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


def _quoted(value: object) -> str:
    return json.dumps(one_line(str(value)), ensure_ascii=False)


def _binary(root: Path) -> Iterator[str]:
    """The lock file says which program the team uses. Without one, nothing is guessed."""
    lock = root / ".terraform.lock.hcl"
    if lock.is_file():
        tofu = "opentofu" in lock.read_text(errors="replace").lower()
        yield f'binary = "{"tofu" if tofu else "terraform"}"'
    elif shutil.which("tofu") and shutil.which("terraform"):
        yield '# binary = "tofu"   # or "terraform": both are installed, so choose one'


def _targets(top: Path, found: Found) -> Iterator[tuple[Path, str, list[str]]]:
    """What to name each after, its kind, and its other lines."""
    for root in found.roots:
        lines = [f"path = {_quoted(root.relative_to(top))}", *_binary(root), 'every = "1h"']
        yield root, "terraform", lines
    for each in found.playbooks:
        lines = [
            f"path = {_quoted(each.folder.relative_to(top))}",
            f"playbook = {_quoted(each.file)}",
        ]
        hashed = "# " if len(each.inventories) > 1 else ""
        lines += [f"{hashed}inventory = {_quoted(it)}" for it in each.inventories]
        # Check mode connects to real hosts, and some playbooks are for one-off jobs.
        lines.append('# every = "1h"   # once you have seen that its check mode is harmless')
        yield each.folder / each.file.with_suffix(""), "ansible", lines


def _name(path: Path, taken: set[str]) -> str:
    """The last part of the path, or as many parts as it takes to be the only one."""
    words = [re.sub(r"[^a-z0-9_.]+", "-", part.lower()).strip("-_.") for part in path.parts]
    tails = ("-".join(filter(None, words[-size:]))[-40:].lstrip("-_.") for size in (1, 2, 3))
    numbered = (f"target-{number}" for number in range(1, len(taken) + 2))
    return next(name for names in (tails, numbered) for name in names if name and name not in taken)


def init(path: Path) -> Reply:
    top = path.parent
    if path.exists() or path.is_symlink():
        raise Refusal(Code.CONFIG, f"{path} already exists, and init never overwrites. Edit it.")
    try:
        found = discover(top)
        content, kinds = _HEAD.format(account=_quoted(local_actor().account)), dict[str, str]()
        for source, kind, lines in _targets(top, found):
            name = _name(source, set(kinds))
            kinds[name] = kind
            heading = _quoted(name) if "." in name else name
            content += "\n".join(["", f"[targets.{heading}]", f'kind = "{kind}"', *lines, ""])
        manifests = [one_line(str(each.relative_to(top))) for each in found.manifests]
        content += "" if kinds else _NOTHING
        if manifests:
            content += "\n# Kubernetes manifests, which this version can't watch:\n"
            content += "".join(f"#   {each}\n" for each in manifests)
        with path.open("x", encoding="utf-8") as file:
            file.write(content)
    except OSError as error:
        raise Refusal(Code.CONFIG, f"Can't use {error.filename}: {error.strerror}.") from None
    message = Message(
        blocks=(
            text("Wrote ", code(str(path)), f" with {count(len(kinds), 'target')}."),
            bullets(line(strong(name), f" {kind}") for name, kind in kinds.items()),
            text(
                "Read it, keep ",
                code(".driftgate/"),
                " and ",
                code(".env"),
                " out of git, then run ",
                code("driftgate doctor"),
                ".",
            ),
        )
    )
    targets = [{"name": name, "kind": kind} for name, kind in kinds.items()]
    return Reply(message, {"config": str(path), "targets": targets, "manifests": manifests})
