"""Showing a script that Terraform marks as sensitive because a secret was filled into it.

Only the text that the script's template spells out is shown. Whatever was filled in stays hidden,
since it may be a secret, or made from one.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from driftgate_adapters.backends._shared.diff import Secret
from driftgate_adapters.backends.terraform import code, secrets
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.redaction import HIDDEN, Redactor

_HEREDOC = re.compile(r"<<-?(\w++)\s(.*?)(?:^[ \t]*+\1\s|\Z)", re.S | re.M)
_TEMPLATE_FILE = re.compile(r'templatefile\(\s*+"(?:\$\{path\.module\}/)?([\w./-]++)"')
_INTERPOLATION = re.compile(r"(?<!\$)\$\{|(?<!%)%\{")


def _is_script(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("#!/", "#cloud-config"))


def _templates(folder: Path) -> Iterator[str]:
    for source in code.sources_in(folder):
        text = code.text_of(source)
        yield from (body for _, body in _HEREDOC.findall(text))
        for name in _TEMPLATE_FILE.findall(text):
            with suppress(OSError):
                yield code.text_of(folder / name)


class Scripts:
    def __init__(self, plan: Json, folders: Collection[Path], redactor: Redactor) -> None:
        self._plan, self._folders, self._redactor = plan, folders, redactor

    def outlined(self, value: Any) -> Any:
        """Return a masked value in which each such script has the outline that may be shown."""
        if isinstance(value, dict):
            return {key: self.outlined(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.outlined(item) for item in value]
        is_script = isinstance(value, Secret) and _is_script(value.value)
        # With no other secret in it, the script itself is what was marked.
        if not (is_script and self._marked.has_copy_in(value.value)):
            return value
        lines = [self._line(line) for line in value.value.splitlines()]
        return Secret(value.value, tuple(self._others.lines("\n".join(lines) + "\n")))

    @cached_property
    def _marked(self) -> Redactor:
        secrets.learn_marked(marked := Redactor(), self._plan)
        return marked.without(_is_script)

    @cached_property
    def _others(self) -> Redactor:
        return self._redactor.without(_is_script)

    @cached_property
    def _template_lines(self) -> tuple[set[str], set[str]]:
        """The template lines with no interpolation, and the literal starts of the other lines."""
        whole, starts = {""}, set[str]()
        for template in (each for folder in self._folders for each in _templates(folder)):
            for line in template.splitlines() if _is_script(template) else ():
                start, *rest = _INTERPOLATION.split(line.strip(), maxsplit=1)
                (starts if rest else whole).add(start.replace("$${", "${").replace("%%{", "%{"))
        return whole, starts

    def _line(self, line: str) -> str:
        whole, starts = self._template_lines
        if line.strip() in whole:
            return line
        start = max(filter(line.lstrip().startswith, starts), key=len, default="")
        return line.removesuffix(line.lstrip()) + start + HIDDEN
