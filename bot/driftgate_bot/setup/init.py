"""`driftgate init`: a first configuration, from the code in the repository."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from driftgate_adapters.backends._shared.discovery import Discovery, Draft, SourceTree, quoted
from driftgate_adapters.backends.registry import KINDS
from driftgate_bot.local import local_actor
from driftgate_bot.setup.environments import DEFAULT, environments_of
from driftgate_bot.setup.target_names import by_name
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
"""
_ENVIRONMENT = """
[environments.{name}]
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


def _discover(top: Path) -> list[Discovery]:
    tree = SourceTree(top)
    return sorted(
        (KINDS[kind].discover(tree) for kind in KINDS.shipped), key=lambda found: found.order
    )


def _drafts(found: Sequence[Discovery]) -> list[Draft]:
    """Return the targets to write, with a pattern wherever all that it matches are alike."""
    replaced = {draft for each in found for draft in each.replaces}
    drafts = [draft for each in found for draft in each.drafts if draft not in replaced]
    patterns = [draft.pattern for draft in drafts if draft.pattern]
    environments = environments_of([*drafts, *patterns])
    variants = Counter((pattern.kind, pattern.place) for pattern in {*patterns})
    unfit = {pattern for pattern in patterns if variants[pattern.kind, pattern.place] > 1}
    unfit |= {
        draft.pattern
        for draft in drafts
        if draft.pattern and environments[draft] != environments[draft.pattern]
    }
    chosen = (
        each.pattern if each.pattern and each.pattern not in unfit else each for each in drafts
    )
    return list(dict.fromkeys(chosen))


def _comment(heading: str, paths: Sequence[str]) -> str:
    return f"\n# {heading}\n" + "".join(f"#   {path}\n" for path in paths) if paths else ""


def _table(name: str, draft: Draft, environment: str) -> str:
    placed = [] if environment == DEFAULT else [f"environment = {quoted(environment)}"]
    return "\n".join(["", f"[targets.{name}]", f'kind = "{draft.kind}"', *placed, *draft.lines, ""])


def _content(
    targets: Mapping[str, Draft], environments: Mapping[Draft, str], found: Sequence[Discovery]
) -> str:
    names = sorted({*environments.values()}) or [DEFAULT]
    tables = "".join(_table(name, draft, environments[draft]) for name, draft in targets.items())
    return printable(
        _HEAD.format(account=quoted(local_actor().account))
        + "".join(_ENVIRONMENT.format(name=name) for name in names)
        + (tables or _NOTHING)
        + "".join(_comment(*note) for each in found for note in each.left_out.items())
    )


def _report(
    path: Path, targets: Mapping[str, Draft], environments: Mapping[Draft, str]
) -> Iterator[Block]:
    if targets:
        yield text("Wrote ", code(str(path)), f" with {count(len(targets), 'target')}.")
        yield bullets(
            line(
                strong(name),
                f" ({draft.kind})",
                "" if environments[draft] == DEFAULT else f" in {environments[draft]}",
            )
            for name, draft in targets.items()
        )
    else:
        yield text("Wrote ", code(str(path)), ", but found no root, playbook or manifest for it.")
    private = (code(".driftgate/"), " and ", code(".env"))
    first = "Read it" if targets else "Add a target"
    yield text(f"{first}, keep ", *private, " out of git, then run ", code("driftgate doctor"), ".")


def init(path: Path) -> Reply:
    try:
        if path.exists() or path.is_symlink():
            raise Refusal(
                Code.CONFIG, f"{path} already exists, and init never overwrites. Edit it."
            )
        found = _discover(path.parent)
        drafts = _drafts(found)
        environments = environments_of(drafts)
        # Commands take either name, so only an environment's one target may share its name.
        sizes = Counter(environments.values())
        targets = by_name(drafts, reserved={name for name in sizes if sizes[name] > 1})
        with path.open("x", encoding="utf-8") as file:
            file.write(_content(targets, environments, found))
    except OSError as error:
        problem = f"Can't use {error.filename or path}: {error.strerror}."
        raise Refusal(Code.CONFIG, f"{problem} Check its folder, or give --config.") from None
    listed = [{"name": name, "kind": draft.kind} for name, draft in targets.items()]
    return Reply(
        Message(blocks=tuple(_report(path, targets, environments))),
        {"config": str(path), "targets": listed},
    )
