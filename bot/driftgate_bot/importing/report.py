"""The gap report, for the terminal and as a file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from driftgate_bot.importing.generate.config import EXAMPLE_ENV
from driftgate_bot.importing.generate.layout import SERVER
from driftgate_bot.importing.model import Category, Gap, Stack
from driftgate_core.messages.message import Block, bullets, code, line, strong, text
from driftgate_core.text import count, one_line, some

REPORT_FILE = "IMPORT-GAPS.md"
_HEADINGS = {
    Category.UNSUPPORTED: "Not carried over",
    Category.ASSUMPTION: "Assumed",
    Category.ACTION: "Left for you to do",
}


def _grouped(gaps: Sequence[Gap]) -> Iterator[tuple[Category, dict[str, list[str]]]]:
    """Yield each category's details, with the subjects that share each one."""
    for category in _HEADINGS:
        subjects: dict[str, list[str]] = {}
        for gap in gaps:
            if gap.category is category:
                subjects.setdefault(one_line(gap.detail), []).append(one_line(gap.subject))
        if subjects:
            yield category, subjects


def _as_markdown(words: str) -> str:
    """Keep a user's names from becoming HTML or links. Code spans in a detail stay as they are."""
    pieces = words.split("`")
    pieces[::2] = [piece.replace("<", r"\<").replace("[", r"\[") for piece in pieces[::2]]
    return "`".join(pieces)


def markdown(gaps: Sequence[Gap]) -> str:
    lines = ["# Gaps in the import from Render"]
    for category, details in _grouped(gaps):
        lines += ["", f"## {_HEADINGS[category]}", ""]
        box = "[ ] " if category is Category.ACTION else ""
        for detail, subjects in details.items():
            named = ", ".join(f"`{subject.replace('`', chr(39))}`" for subject in subjects)
            lines.append(f"- {box}{named}: {_as_markdown(detail)}")
    return "\n".join([*lines, ""] if gaps else [*lines, "", "There are none.", ""])


def summary(config: Path, stack: Stack, files: int, gaps: Sequence[Gap]) -> Iterator[Block]:
    sizes = {
        "service": len(stack.services),
        "database": len(stack.databases),
        "key-value store": len(stack.key_values),
    }
    read = ", ".join(count(size, noun) for noun, size in sizes.items() if size)
    beside = f" and {count(files - 1, 'file')} beside it."
    yield text(f"Read {read}. Wrote ", code(str(config)), beside)
    for category, details in _grouped(gaps):
        yield text(strong(_HEADINGS[category]))
        yield bullets(line(strong(some(names)), f": {detail}") for detail, names in details.items())
    yield text(strong("Next"))
    yield bullets(
        [
            line("Work through ", code(REPORT_FILE), ", which lists every gap."),
            line("Copy ", code(EXAMPLE_ENV), " to ", code(".env"), ", and fill in the secrets."),
            line("Run ", code("driftgate doctor"), " in ", code(str(config.parent)), "."),
            line("Run ", code(f"driftgate scan {SERVER}"), ", and approve its proposal."),
            line("Deploy the services and copy the data, as listed above. Change DNS last."),
        ]
    )
