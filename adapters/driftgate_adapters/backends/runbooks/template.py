"""The `{name}` that stands for a parameter in a step."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

# Not the shell's ${name}, curl's %{name} or a template's {{name}}.
_PLACEHOLDER = re.compile(r"(?<![$%{])\{([A-Za-z_][\w-]*)\}(?!\})")
_LANGUAGES = r"(a|ba|da|z|k|c|tc|fi|pw)?sh|(python|perl|ruby|node|php|lua)[\d.]*"
_INTERPRETER = re.compile(rf"{_LANGUAGES}|su|psql|mysql")
_RUNS_ITS_OPERAND = re.compile(rf"{_LANGUAGES}|[gmn]?awk|sed")
_WRAPPERS = ("sudo", "doas", "env", "timeout", "nice", "ionice", "nohup", "setsid", "time", "xargs")
# An option, a variable's value, or a wrapper's number or duration.
_NO_OPERAND = re.compile(r"-.*|\w+=[^\s;]*|[\d.]+[smhd]?", re.S)
_TAKES_CODE = re.compile(r"-[a-z]*[cer].*|--?(command|eval|execute)(=.*)?", re.I | re.S)
# These hand all that follows them to a shell.
_JOINS_ITS_ARGUMENTS = ("ssh", "eval", "watch")


def names_in(value: Any) -> set[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return {name for item in value for name in names_in(item)}
    return set(map(str.lower, _PLACEHOLDER.findall(value))) if isinstance(value, str) else set()


def filled(value: Any, args: Mapping[str, str], encode: Callable[[str], str] = str) -> Any:
    """Fill in the placeholders, in one pass so that a value that looks like one stays as it is."""
    if isinstance(value, Mapping):
        return {key: filled(item, args) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, args) for item in value]
    return (
        _PLACEHOLDER.sub(lambda match: encode(args[match[1].lower()]), value)
        if isinstance(value, str)
        else value
    )


def words_in(argv: Sequence[str]) -> set[str]:
    """Each argument, and its parts as a shell might split it. Any may be a file's name."""
    words = {word for arg in argv for word in (arg, *re.split(r"""[\s=;&|"'()<>]+""", arg))}
    return {word for word in words if 0 < len(word) < 250}


def code_in(argv: Sequence[str]) -> list[str]:
    """The words that name the program or its script, or that are read as code."""
    return [*_programs(argv), *_inline_code(argv)]


def _programs(argv: Sequence[str]) -> Iterator[str]:
    """The program, and what it starts in turn, as in `sudo -u app sh script`."""
    starts, last = True, ""
    for before, word in zip(("", *argv), argv, strict=False):
        name = PurePath(word).name
        is_account = last in ("sudo", "doas") and before in ("-u", "-g", "--user", "--group")
        if starts and not is_account and not _NO_OPERAND.fullmatch(word):
            yield word
            last = name
            starts = name in _WRAPPERS or bool(_RUNS_ITS_OPERAND.fullmatch(name))
        elif before == "--" and _RUNS_ITS_OPERAND.fullmatch(name):
            starts = True


def _inline_code(argv: Sequence[str]) -> Iterator[str]:
    interpreter = code_is_next = joined = False
    for word in argv:
        takes_code = interpreter and bool(_TAKES_CODE.fullmatch(word))
        if joined or code_is_next or takes_code:
            yield word
        name = PurePath(word).name
        # Once a script has been named, what follows is that script's own arguments.
        is_script = re.search(r"\.(sh|py|pl|rb|js|php|lua)$", name) and not code_is_next
        interpreter = (interpreter and not is_script) or bool(_INTERPRETER.fullmatch(name))
        code_is_next = takes_code or (code_is_next and word.startswith("-"))
        joined = joined or name in _JOINS_ITS_ARGUMENTS
