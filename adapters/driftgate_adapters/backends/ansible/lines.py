"""A file's changed lines, as differences."""

from collections.abc import Iterator

from driftgate_adapters.backends._shared import changed_lines
from driftgate_core.model.plan import Diff
from driftgate_core.redaction import HIDDEN, Redactor, is_named_secret, is_one_word, is_secret_name
from driftgate_core.text import one_line


def prepared(text: str, redactor: Redactor) -> Iterator[Diff]:
    """Return the lines of a `prepared` diff, which a module has formatted itself."""
    shown = redactor.lines(text, short_words=True)
    return (Diff("", None, one_line(line)) for line in shown if line.strip())


def _is_one_secret(name: str, *texts: str) -> bool:
    """Whether the whole file is one secret, like a file called `db_password`.

    `/etc/passwd` and PAM's `common-password` aren't: they have many lines.
    """
    is_short = all(len(text.strip().splitlines()) < 2 for text in texts)
    if is_short and any(is_one_word(text) and is_named_secret(name, text) for text in texts):
        return True
    return is_secret_name(name) and (is_short or not name.endswith(("passwd", "-password")))


def between(name: str, old: str, new: str, redactor: Redactor) -> Iterator[Diff]:
    if old.splitlines() == new.splitlines():
        yield Diff(name, None, "(only the line endings differ)")
        return
    is_secret = _is_one_secret(name, old, new)
    for line in changed_lines.between(old, new, redactor, short_words=True):
        text = HIDDEN if is_secret else one_line(line.text) or "(empty line)"
        path = f"{name}:{line.number}"
        yield Diff(path, None, text) if line.is_new else Diff(path, text, None)
