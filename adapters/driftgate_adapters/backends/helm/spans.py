"""Finding the generated parts of a text from two renderings, and the same parts of an older one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain

_PEM = r"-----BEGIN [A-Z ]+-----[\s\S]*?-----END [A-Z ]+-----"
_WORD = r"[A-Za-z0-9]+"
_ENCODED = r"[A-Za-z0-9+/]+=*"
_LINES = re.compile(rf"(?:{_PEM}|[^\n])*\n?")
_TOKENS = re.compile(rf"{_PEM}|{_WORD}|[\s\S]")
# Two random values can share a character or two by chance, but not this.
_FIXED_TEXT = re.compile(r"[A-Za-z0-9]{3}")


@dataclass(frozen=True)
class Pattern:
    """A text as fixed parts, with a generated part between each two."""

    fixed: tuple[str, ...]
    generated: tuple[str, ...]
    # For each generated part, the regular expression that finds it in an older text.
    shapes: tuple[str, ...] = ()

    def filled(self, parts: list[str]) -> str:
        pairs = zip(self.fixed, [*parts, ""], strict=True)
        return "".join(fixed + part for fixed, part in pairs)

    def parts_in(self, old: str) -> list[str] | None:
        """Return what an older text has for each generated part, or None if that is unclear.

        A part is known by the rest of its line, so the other lines are free to differ.
        """
        if not any(self.fixed):
            return [old]
        shapes = list(self.shapes)
        if whole := re.fullmatch(
            Pattern(tuple(map(re.escape, self.fixed)), ()).filled(shapes), old
        ):
            return list(whole.groups())
        parts: list[str] = []
        for index, shape in enumerate(shapes):
            found = self._part_in(old, index, shape)
            if found is None:
                return None
            parts.append(found)
        return parts

    def _part_in(self, old: str, index: int, shape: str) -> str | None:
        """Find one part by the text around it, using less of that until one matches."""
        before, after = self.fixed[index], self.fixed[index + 1]
        lines = before.split("\n")
        rest_of_line = re.escape(after.partition("\n")[0])
        if "\n" in after or index + 1 == len(self.generated):
            rest_of_line += "$"
        starts = ["\n".join(lines[-count:]) for count in (3, 2, 1)]
        starts += re.findall(r"[A-Za-z0-9]{3,}[^A-Za-z0-9\n]+$", lines[-1])
        ends = [rest_of_line, re.escape(after[0])] if after else [rest_of_line]
        for start in filter(_FIXED_TEXT.search, starts):
            for end in ends:
                found = re.findall(f"(?m){re.escape(start)}{shape}(?={end})", old)
                if len(found) == 1:
                    return str(found[0])
        return None


def _shape(part: str) -> str:
    return f"({_PEM})" if re.fullmatch(_PEM, part) else r"([^\n]*?)"


def _shape_of_lines(*blocks: str) -> str:
    """Match as many lines as one of the blocks has, so that no line beside them is taken along."""
    if any("-----BEGIN" in block for block in blocks):
        return r"([\s\S]*?)"
    counts = (len(_lines(block)) for block in blocks)
    return "(" + "|".join(rf"(?:[^\n]*(?:\n|\Z)){{{count}}}" for count in counts) + ")"


def _lines(text: str) -> list[str]:
    return list(filter(None, _LINES.findall(text)))


def _is_encoded(one: str, other: str) -> bool:
    """Whether both are base64, and not paths, which share a folder or a file's name."""
    ours, theirs = (text.strip("/").split("/") for text in (one, other))
    is_path = any(ours[end] == theirs[end] and _FIXED_TEXT.search(ours[end]) for end in (0, -1))
    return not is_path and all(re.fullmatch(_ENCODED, text) for text in (one, other))


def _aligned(ours: list[str], theirs: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the blocks of lines that stand for each other."""
    if len(ours) == len(theirs):
        yield ours, theirs
        return
    # Lines that start alike, as with the same key, are the same line with other values.
    one, other = ([re.split("[=:]", line)[0] for line in lines] for lines in (ours, theirs))
    for _, start, end, first, last in SequenceMatcher(
        None, one, other, autojunk=False
    ).get_opcodes():
        yield ours[start:end], theirs[first:last]


def pattern_of(one: str, other: str) -> Pattern:
    """Return the pattern of the first of two renderings of a text, which differ."""
    if _is_encoded(one, other):
        return Pattern(("", ""), (one,))
    fixed, generated, blocks = [""], list[str](), dict[int, str]()
    for ours, theirs in _aligned(_lines(one), _lines(other)):
        if len(ours) != len(theirs):
            blocks[len(generated)] = _shape_of_lines("".join(ours), "".join(theirs))
            generated.append("".join(ours))
            fixed.append("")
            continue
        for piece, is_generated in chain.from_iterable(map(_pieces, ours, theirs)):
            gap, follows_a_part = fixed[-1], generated and len(generated) - 1 not in blocks
            if not is_generated:
                fixed[-1] += piece
            elif follows_a_part and "\n" not in gap and not _FIXED_TEXT.search(gap):
                generated[-1] += gap + piece
                fixed[-1] = ""
            else:
                generated.append(piece)
                fixed.append("")
    shapes = (blocks.get(index) or _shape(part) for index, part in enumerate(generated))
    return Pattern(tuple(fixed), tuple(generated), tuple(shapes))


def _pieces(line: str, other: str) -> list[tuple[str, bool]]:
    """Split a line into pieces, each with whether the other rendering has something else there."""
    if line == other:
        return [(line, False)]
    ours, theirs = _TOKENS.findall(line), _TOKENS.findall(other)
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [("".join(ours[start:end]), tag != "equal") for tag, start, end, _, _ in blocks]
