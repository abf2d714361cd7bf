"""The tags and hosts that someone typed, as names that the playbook and its inventory have."""

from collections.abc import Collection, Sequence

from driftgate_adapters.backends.ansible import plays
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Report
from driftgate_adapters.process.signals import Killed
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.text import clip, one_line, some, suggestion

# To Ansible these are rules for selecting, and not names.
_SPECIAL_TAGS = {"all", "always", "never", "tagged", "untagged"}
_MOST_LISTED = 20


def typed(value: str) -> list[str]:
    return sorted(set(value.replace(",", " ").split()))


def _known(word: str, names: Collection[str], key: str, what: str) -> str:
    """Return the name that was meant, whatever its case, or refuse with those that would work."""
    alike = [name for name in names if name.casefold() == word.casefold()]
    if word in names or len(alike) == 1:
        return word if word in names else alike[0]
    choices = f"It has {some(sorted(names), _MOST_LISTED)}." if names else "It has none."
    problem = f"This target has no {what} “{clip(word, 60)}”.{suggestion(word, names)} {choices}"
    raise Refusal(Code.BAD_PARAMETER, one_line(problem), field=key)


def tags(words: Sequence[str], report: Report) -> list[str]:
    """Return the tags as the playbook spells them. `report` is of a check with these words."""
    names = report.tags - _SPECIAL_TAGS
    return sorted({_known(word, names, "tags", "task with the tag") for word in words})


async def outline(program: Program) -> Report:
    """Return the inventory and the plays. With every tag skipped, Ansible runs no task."""
    report, limit = Report(program.redactor), program.settings.limit or ()
    try:
        await program.play(
            "--check", "--skip-tags=all,always", limit=limit, files=(), report=report
        )
    except Killed:
        raise
    except BackendError:
        # A play whose hosts come from an earlier task can't be resolved this way.
        if not report.plays:
            raise
    return report


async def hosts(words: Sequence[str], program: Program) -> dict[str, set[str]]:
    """Return the hosts within the target's limit that each word names.

    Under "" are the names of localhost, if it has a play: a choice of servers doesn't drop those.
    """
    report = await outline(program)
    named = {group: set(members) for group, members in report.members.items() if members}
    named |= {host: {host} for host in report.candidates}
    found = {word: named[_known(word, named, "hosts", "host or group")] for word in words}
    local = {host for play in report.plays if play.hosts <= plays.LOCALHOST for host in play.hosts}
    return {**found, "": report.implicit | (local & report.candidates)}
