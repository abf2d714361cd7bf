"""Passing over what a template says of its own rendering: when, where, by whom and from what path.

These differ with every checkout and every machine. A host's file that differs only in them is
right, and is left as it is. Any other file is written with the true values.
"""

from __future__ import annotations

import base64
import calendar
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ansible import constants
from ansible._internal._templating import _template_vars
from ansible.plugins.action import ActionBase

# A network share in fstab and a C directive only look like comments.
_COMMENT = re.compile(
    r"""^\s*(?:#(?!define |include)|;|//(?![\w.-]+/)|/\*|<!--|(?:--|::|%+|[!"']|(?i:rem)) )"""
    r"""|^ \* (?![*\d])|\s(?:#|//|/\*|<!--)\s"""
)
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_INCLUDE = re.compile(r"""\b(?:include|import|extends|from)\s+["']([^"'\n]+)["']""")
_FIELD = re.compile(r"(\{(?:host|uid|file)\}|%[-_^]?[A-Za-z](?:[^\w{%]{0,2}T?%[-_^]?[A-Za-z])*)")
_EXPRESSION = re.compile(r"(\{\{.*?\}\})")
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.S)
_READS_CLOCK = re.compile(r"date_time|\bnow\(|strftime|\bdate\b|template_mtime|template_run_date")
_CALENDAR = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name, *calendar.month_abbr)
_DATE_WORD = "|".join(
    [*sorted(filter(None, _CALENDAR), reverse=True), "[AP]M", "UTC", "[A-Z]{2,3}T"]
)
_DATE_PART = re.compile(rf"( +|(?<=:\d\d)\.\d+|\d+|[+-](?=\d{{4}}$)|\b(?:{_DATE_WORD})\b)")
_DATE_FORMATS = ("%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S.%f", "%c", "%F %T", "%FT%T")


class _Stamp(NamedTuple):
    # Finds it in a rendered line. Each group is a value that may differ.
    finder: re.Pattern[str]
    kinds: tuple[str, ...]
    # Outside a comment, a name may be a setting.
    only_in_comments: bool = True


def _date_pattern(date: str) -> str:
    """Return a pattern for any date that is written like this one."""

    def like(part: str) -> str:
        if part.isdigit():
            return r"\d+(?:\.\d+)?" if len(part) == 2 else r"\d+"
        others = {" ": " +", ".": "", "+": "[+-]", "-": "[+-]"}
        return others.get(part[0], f"(?:{_DATE_WORD})")

    parts = _DATE_PART.split(date)
    return "".join(like(part) if at % 2 else re.escape(part) for at, part in enumerate(parts))


def _pattern(kind: str, value: str) -> str:
    if kind == "date":
        return _date_pattern(value)
    other = rf"(?:\S*/)?{re.escape(Path(value).name)}" if kind == "path" else r"[\w.@-]+"
    return f"(?:{re.escape(value)}|{other})"


def _configured(line: str, values: Mapping[str, Any]) -> _Stamp:
    """Return the stamp of one line of `ansible_managed` in `ansible.cfg`."""
    fields = {
        "{host}": ("host", values["template_host"]),
        "{uid}": ("user", values["template_uid"]),
        "{file}": ("path", values["template_path"]),
    }
    finder, kinds = "", []
    for at, part in enumerate(_FIELD.split(line.strip())):
        if at % 2:
            kind, value = fields.get(part) or (
                "date",
                values["template_mtime"].astimezone().strftime(part),
            )
            finder += f"({re.escape(str(value))})"
            kinds.append(kind)
        else:
            finder += re.escape(part.replace("%%", "%"))
    has_words = bool(re.search(r"\w{3}", _FIELD.sub("", line)))
    return _Stamp(re.compile(finder), tuple(kinds), only_in_comments=not has_words)


def _from_variable(managed: str) -> Iterator[_Stamp]:
    """Yield the dates in an `ansible_managed` variable, which its own words lead to."""
    for line in managed.splitlines():
        parts = _EXPRESSION.split(line.strip())
        dates = [part for part in parts[1::2] if _READS_CLOCK.search(part)]
        if dates and re.search(r"\w{3}", "".join(parts[::2])):
            finder = "".join(
                (r"(\S.*)" if part in dates else ".*?") if at % 2 else re.escape(part)
                for at, part in enumerate(parts)
            )
            yield _Stamp(re.compile(finder), ("date",) * len(dates))


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return ""


def _source(template: Path) -> str:
    """Return a template's text, with that of the templates that it includes."""
    text = _text(template)
    included = (folder / name for name in _INCLUDE.findall(text) for folder in template.parents[:3])
    return text + "".join(map(_text, included))


def _any_of(texts: Iterable[str]) -> str:
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
    return rf"(?<![\w/])({choices})(?!\w)"


def _formats(tag: str, name: str) -> list[str]:
    """Return the date formats in a Jinja tag, if it uses this variable."""
    quoted = [text for text in _QUOTED.findall(tag) if "%" in text]
    return [*quoted, *(["%F"] if ".date()" in tag else [])] if name in tag else []


def _around(source: str) -> str:
    """Return a pattern for what a part of a template's line renders to."""
    return ".*".join(map(re.escape, _TAG.split(source)))


def _dates(name: str, date: datetime, source: str) -> Iterator[_Stamp]:
    """Yield the stamps of a variable that holds a date.

    A template's own format can be as short as `%d`, and a setting may have that value by chance.
    So outside a comment it counts only at the place where the template writes it.
    """
    for line in map(str.strip, source.splitlines()):
        for tag in _TAG.finditer(line) if name in line else ():
            if formats := _formats(tag[0], name):
                before, after = _around(line[: tag.start()]), _around(line[tag.end() :])
                own = _any_of(map(date.strftime, formats))
                finder = re.compile(rf"^\s*{before}{own}{after}\s*$")
                yield _Stamp(finder, ("date",), only_in_comments=False)
    formats = [each for tag in _TAG.findall(source) for each in _formats(tag, name)]
    for known, only_in_comments in (([*formats, *_DATE_FORMATS], True), (_DATE_FORMATS, False)):
        yield _Stamp(re.compile(_any_of(map(date.strftime, known))), ("date",), only_in_comments)


def _stamps(values: Mapping[str, Any], managed: str) -> Iterator[_Stamp]:
    """Yield the stamps that a template may have. `managed` is the variable, if one is set."""
    source = _source(Path(values["template_fullpath"]))
    if "ansible_managed" in values:
        managed = str(constants.config.get_config_value("DEFAULT_MANAGED_STR"))
        yield from (
            _configured(line, values) for line in managed.splitlines() if _FIELD.search(line)
        )
    else:
        yield from _from_variable(managed)
    source += managed
    kinds = {"fullpath": "path", "path": "path", "host": "host", "uid": "user"}
    for name, kind in kinds.items():
        if f"template_{name}" in source:
            finder = re.compile(_any_of([str(values[f"template_{name}"])]))
            yield _Stamp(finder, (kind,), only_in_comments=name != "fullpath")
    for name in ("template_run_date", "template_mtime"):
        if name in source:
            yield from _dates(name, values[name], source)


class _Line(NamedTuple):
    """A rendered line that has stamps."""

    pattern: re.Pattern[str]
    # With a word in place of each value.
    shown: str


def _stamped(line: str, stamps: list[_Stamp]) -> _Line | None:
    comment, spans = _COMMENT.search(line), list[tuple[int, int, str]]()
    for stamp in stamps:
        if stamp.only_in_comments and not comment:
            continue
        start = comment.end() if comment and stamp.only_in_comments else 0
        for match in stamp.finder.finditer(line, start):
            for group, kind in enumerate(stamp.kinds, 1):
                first, last = match.span(group)
                if all(last <= other[0] or other[1] <= first for other in spans):
                    spans.append((first, last, kind))
    pattern, shown, at = "", "", 0
    for first, last, kind in sorted(spans):
        pattern += re.escape(line[at:first]) + _pattern(kind, line[first:last])
        shown += f"{line[at:first]}({kind})"
        at = last
    return _Line(re.compile(pattern + re.escape(line[at:])), shown + line[at:]) if spans else None


def _masked(text: str, lines: list[_Line]) -> str:
    return "\n".join(
        next((each.shown for each in lines if each.pattern.fullmatch(line)), line)
        for line in text.split("\n")
    )


def _decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _differs_only_in_stamps(found: str, wanted: str, lines: Mapping[str, _Line]) -> bool:
    old, new = found.split("\n"), wanted.split("\n")
    return len(old) == len(new) and all(
        was == line or (line in lines and lines[line].pattern.fullmatch(was))
        for was, line in zip(old, new, strict=True)
    )


def _on_host(action: Any, dest: str, name: str, task_vars: Any) -> bytes | None:
    """Return the content of the file on the host. `dest` may be its folder."""
    for path in (dest, action._connection._shell.join_path(dest, name)):
        result = action._execute_module(
            "ansible.legacy.slurp", {"path": path}, task_vars=task_vars, persist_files=True
        )
        if "content" in result:
            return base64.b64decode(result["content"])
        if "directory" not in str(result.get("msg")):
            break
    return None


def _passing_over_stamps(action: Any, rendered: list[Mapping[str, Any]]) -> Callable[..., Any]:
    copy_file = action._copy_file

    @functools.wraps(copy_file)
    def copy(source: str, name: str, content: Any, temporary: Any, *rest: Any) -> Any:
        (dest, task_vars, *_), file = rest, Path(source)
        lines: dict[str, _Line] = {}
        # Only what a template or `content` was written to, and never a file of the project.
        if rendered and file.is_relative_to(constants.DEFAULT_LOCAL_TMP):
            managed = str(task_vars.get("ansible_managed", ""))
            stamps = [stamp for values in rendered for stamp in _stamps(values, managed)]
            wanted = _decoded(file.read_bytes())
            lines = {line: each for line in wanted.split("\n") if (each := _stamped(line, stamps))}
            rendered.clear()
        found = _on_host(action, dest, name, task_vars) if lines else None
        if found and _differs_only_in_stamps(_decoded(found), wanted, lines):
            # Ansible then finds the content right, and goes on to the mode and the owner.
            file.write_bytes(found)
        result = copy_file(source, name, content, temporary, *rest)
        diffs = result.get("diff") if result and lines else None
        for diff in diffs if isinstance(diffs, list) else ():
            sides = {side: diff.get(side) for side in ("before", "after")}
            diff |= {
                side: _masked(text, list(lines.values()))
                for side, text in sides.items()
                if isinstance(text, str)
            }
        return result

    return copy


def install() -> None:
    """Patch Ansible's `copy`, which writes what `template` and the `template` lookup render."""
    generate, init = _template_vars.generate_ansible_template_vars, ActionBase.__init__
    rendered: list[Mapping[str, Any]] = []

    def generate_and_record(*args: Any, **kwargs: Any) -> Any:
        rendered.append(values := generate(*args, **kwargs))
        return values

    def init_and_patch(self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        if type(self).__module__.startswith(
            ("ansible.", "ansible_collections.ansible.builtin.")
        ) and hasattr(self, "_copy_file"):
            self._copy_file = _passing_over_stamps(self, rendered)

    _template_vars.generate_ansible_template_vars = generate_and_record
    ActionBase.__init__ = init_and_patch
