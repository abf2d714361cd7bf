"""Who made a drift, on a card, in a notice and in a list."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages.message import (
    Block,
    Line,
    Message,
    ago,
    bullets,
    code,
    footnote,
    line,
    strong,
    text,
)
from driftgate_core.messages.review import security
from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import Proposal
from driftgate_core.policy import authors
from driftgate_core.text import clip, count

_CHANGED, _CODE, _FILE = "Changed", "Code changed", "File last modified"
_SEVERAL = "Several writes could explain"
_LABELS = [strong(label) for label in (_CHANGED, _CODE, _FILE, _SEVERAL)]
_UNKNOWN = "Author unknown"
_MOST_ON_A_CARD, _MOST_IN_FULL = 3, 50
_WAYS_IN = {Via.CONSOLE: "in the console", Via.CLI: "with the CLI", Via.TOOL: "with another tool"}
_QUOTES = re.compile('["“”„‟″«»\N{FULLWIDTH QUOTATION MARK}]')
# Such as "the root user" and "role Admin".
_DESCRIPTION = re.compile(r"(the|an?|another|role|instance) [\w .@+=-]+", re.A)
_Edits = Mapping[str, tuple[Edit, ...]]


def _quoted(name: str) -> str:
    return "“" + _QUOTES.sub("'", clip(name, 60)) + "”"


def _name(edit: Edit) -> str:
    """Name the writer. What could pass for a person's name is quoted, unless vouched for."""
    name = edit.name or edit.actor
    is_description = edit.via is not Via.GIT and _DESCRIPTION.fullmatch(name)
    name = edit.person or (name if name == edit.email or is_description else _quoted(name))
    return f"{name} ({edit.role})" if edit.role else name


def _program(name: str) -> str:
    """Name a program. The writer chose this too."""
    if command := re.fullmatch(r"kubectl(?:-client-side)?-([a-z]+)", name):
        return f"kubectl {command[1]}"
    return name if re.fullmatch(r"[\w.-]{1,40}", name, re.A) else _quoted(name)


def _way_in(edit: Edit) -> str:
    if edit.via is Via.CLI and edit.tool.islower():
        return f"with the {_program(edit.tool)} CLI"
    if edit.tool and edit.via is not Via.CONSOLE:
        return f"with {_program(edit.tool)}"
    return _WAYS_IN.get(edit.via, "")


def _is_field_manager(edit: Edit) -> bool:
    """Whether it is from Kubernetes, which knows the program and not who ran it."""
    return edit.action.partition(" ")[0] in ("Update", "Apply") and not edit.email


def _label(edit: Edit) -> str:
    if edit.via is Via.GIT:
        return _CODE
    return _CHANGED if edit.actor else _FILE


def _details(edit: Edit, *, in_full: bool = False) -> Line:
    """Return what follows the label: who, how and when."""
    parts: list[Line] = []
    if edit.via is Via.GIT:
        parts += [line("by ", _name(edit))] if edit.actor else []
        parts.append(line("in commit ", code(edit.action.removeprefix("commit ")[:9])))
    elif _is_field_manager(edit):
        parts.append(line("with ", _program(edit.actor)))
    elif edit.actor:
        parts += [line("by ", _name(edit)), line(_way_in(edit))]
    parts += [line(ago(edit.at), " or earlier" if edit.may_be_older else "")] if edit.at else []
    details = line(*(line(", ", part) for part in parts if part))[1:]
    if in_full and edit.actor and edit.via is not Via.GIT:
        return line(details, ": ", f"{edit.action} as " if edit.action else "", code(edit.actor))
    return details


def changed(edit: Edit, *, in_full: bool = False) -> Line:
    return line(strong(_label(edit)), " ", _details(edit, in_full=in_full))


def in_history(edit: Edit) -> str:
    """Describe a write without its time, since the audit log's text has no time zone."""
    return "".join(span.text for span in changed(replace(edit, at=None))).strip()


def _where(addresses: Sequence[str]) -> Line:
    rest = f" and {len(addresses) - 1:,} more" if addresses[1:] else ""
    return line(code(clip(addresses[0], 60)), rest)


def _has_several(edits: Sequence[Edit]) -> bool:
    return sum(edit.via is not Via.GIT for edit in edits) > 1


def _authors(changes: Sequence[Change], edits: _Edits, show: str, in_full: bool) -> list[Line]:
    """Return a line for each writer, and one for the drift that none explains.

    A card has room for few, so those who may have weakened security come first, then the newest.
    """
    drifted = [each.address for each in changes if authors.can_have_author(each)]
    writes: dict[object, list[Edit]] = {}
    addresses: dict[object, list[str]] = {}
    for address in drifted:
        for edit in edits.get(address, ()):
            writes.setdefault(authors.writer(edit), []).append(edit)
            addresses.setdefault(authors.writer(edit), []).append(address)
    latest = [authors.newest(each)[0] for each in writes.values()]
    latest.sort(key=lambda edit: edit.at or authors.LONG_AGO, reverse=True)
    weakened = {each.address for each in changes if each.weakens}
    latest.sort(key=lambda edit: weakened.isdisjoint(addresses[authors.writer(edit)]))
    most = _MOST_IN_FULL if in_full else _MOST_ON_A_CARD
    rows = []
    for edit in latest[:most]:
        at = addresses[authors.writer(edit)]
        where = line(" · ", _where(at)) if len(at) < len(drifted) else ()
        rows.append(line(changed(edit, in_full=in_full), where))
    if left_out := len(latest[most:]):
        rest = line(": see ", code(show)) if not in_full else ()
        rows.append(line(f"And {count(left_out, 'more author')}", rest))
    if rows and (unknown := [address for address in drifted if not edits.get(address)]):
        rows.append(line(f"{_UNKNOWN} · ", _where(unknown)))
    # Any of several writes to one thing may be the cause, so none is stated as a fact.
    if in_doubt := [address for address in drifted if _has_several(edits.get(address, ()))]:
        what = _where(in_doubt) if len(in_doubt) < len(drifted) else "this"
        rows.insert(0, line(strong(_SEVERAL), " ", what, ":"))
    return rows


def _blocks(rows: Sequence[Line]) -> list[Block]:
    """Return one line as it is and more as a list. Each block starts with one of the labels."""
    if len(rows) <= 1:
        return [text(row) for row in rows]
    if rows[0][0] == strong(_SEVERAL):
        return [text(rows[0]), bullets(rows[1:])]
    return [bullets(rows)]


def on_card(proposal: Proposal, *, in_full: bool = False) -> list[Block]:
    if proposal.plan.order:
        return []
    edits = authors.by_address(proposal.changed_by)
    return _blocks(_authors(proposal.plan.changes, edits, f"show {proposal.id}", in_full))


def in_footnote(proposal: Proposal) -> str:
    """Say that no author is known, in small print: many targets have no source of authors."""
    plan = proposal.plan
    unknown = not (plan.order or proposal.changed_by)
    return (
        f" · {_UNKNOWN.lower()}"
        if unknown and any(map(authors.can_have_author, plan.changes))
        else ""
    )


def on_notice(findings: Sequence[Finding], notice: Message) -> Message:
    """Return the notice with the findings' authors, in place of any that it had."""
    changes = [each.subject for each in findings if isinstance(each.subject, Change)]
    unknown = footnote(_UNKNOWN)
    blocks = [
        block
        for block in notice.blocks
        if block != unknown and not any(row and row[0] in _LABELS for row in block.lines[:1])
    ]
    edits = {each.address: each.changed_by for each in findings}
    if rows := _authors(changes, edits, "findings", in_full=False):
        after_warnings = len(list(security(changes)))
        blocks[after_warnings:after_warnings] = _blocks(rows)
    elif any(map(authors.can_have_author, changes)):
        blocks.append(unknown)
    return replace(notice, blocks=tuple(blocks))


def in_row(finding: Finding) -> Line:
    if not finding.changed_by:
        return ()
    latest, *others = finding.changed_by
    rest = f", or by {count(len(others), 'other')}" if others else ""
    return line(f"; {_label(latest).lower()} ", _details(latest), rest)


def of_finding(finding: Finding) -> list[Block]:
    """Return all of a finding's authors, or why it has none."""
    if not (isinstance(finding.subject, Change) and authors.can_have_author(finding.subject)):
        return []
    if not finding.changed_by:
        why = "no recorded write or commit explains this. If an event comes late, it is added."
        return [text(strong(f"{_UNKNOWN}: "), why)]
    edits = {finding.address: finding.changed_by}
    return _blocks(_authors([finding.subject], edits, "", in_full=True))
