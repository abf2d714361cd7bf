"""The `{name}` that stands for a parameter in a step."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

# Not the shell's ${name}, curl's %{name} or a template's {{name}}.
_PLACE = re.compile(r"(?<![$%{])\{([A-Za-z_][\w-]*)\}(?!\})")
_INTERPRETER = re.compile(
    r"(a|ba|da|z|k|c|tc|fi|pw)?sh|su|(python|perl|ruby|node|php|lua)[\d.]*|psql|mysql"
)
_TAKES_CODE = re.compile(r"-[a-z]*[cer][a-z]*|--?(command|eval|execute)(=.*)?", re.I | re.S)
# These hand all that follows them to a shell.
_JOINS_ITS_ARGUMENTS = ("ssh", "eval", "watch")


def names_in(value: Any) -> set[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return {name for item in value for name in names_in(item)}
    return set(map(str.lower, _PLACE.findall(value))) if isinstance(value, str) else set()


def filled(value: Any, args: Mapping[str, str], encode: Callable[[str], str] = str) -> Any:
    """In one pass, so that a value which looks like a placeholder stays as it is."""
    if isinstance(value, Mapping):
        return {key: filled(item, args) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, args) for item in value]
    return (
        _PLACE.sub(lambda it: encode(args[it[1].lower()]), value)
        if isinstance(value, str)
        else value
    )


def reaches_code(argv: Sequence[str]) -> bool:
    """Whether a parameter would choose the program, or be read as part of a script."""
    interpreter = in_code = False
    for before, word in zip(("", *argv), argv, strict=False):
        takes_code = interpreter and any(_TAKES_CODE.fullmatch(it) for it in (before, word))
        if names_in(word) and (not before or in_code or takes_code):
            return True
        name = PurePath(word).name
        # Once a script has been named, what follows is that script's own arguments.
        is_script = re.search(r"\.(sh|py|pl|rb|js|php|lua)$", name) and not takes_code
        interpreter = (interpreter and not is_script) or bool(_INTERPRETER.fullmatch(name))
        in_code = in_code or name in _JOINS_ITS_ARGUMENTS
    return False
