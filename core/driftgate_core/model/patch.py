"""A change to a target's code, rather than to its running infrastructure."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_core.model.plan import Action, Diff
from driftgate_core.redaction import Redactor


@dataclass(frozen=True)
class Rewrite:
    """A backend's proposed edit to its files. Only `files` can contain a secret."""

    # The whole new text of each file that changes.
    files: Mapping[Path, str] = field(repr=False)
    # For each accepted address: what is done to its code, and what that does to the state.
    done: Mapping[str, str]
    # For each address that is left out: why, and where to look.
    left: Mapping[str, str]
    # It knows the secrets that the patch mustn't show.
    redactor: Redactor = field(default_factory=Redactor, repr=False)
    # The changes that a plan of the patched code is meant to have, such as an import.
    expected: Mapping[str, Action] = field(default_factory=dict)
    # For each accepted address: the files and lines that are edited.
    places: Mapping[str, str] = field(default_factory=dict)
    # The addresses whose edits will probably fail their proof, and so are tried one by one.
    doubtful: Collection[str] = ()
    # Makes it again for only these addresses, skipping that many candidate edits of each.
    # None where the backend knows only one edit.
    redraft: Callable[[Mapping[str, int]], "Rewrite"] | None = field(default=None, repr=False)
    # The addresses in `expected` that the next fix really changes, rather than only records.
    next_fix: Collection[str] = ()

    @property
    def renamed(self) -> list[str]:
        """The addresses that the patched code gives a new name, and so no longer compares."""
        return [address for address in self.next_fix if self.expected[address] is Action.DELETE]


@dataclass(frozen=True)
class Patch:
    """A change that has been tried on a copy of the code. It holds no secret."""

    title: str
    # What `git apply` takes.
    diff: str
    done: Mapping[str, str]
    # What the trial showed.
    proof: str
    # Whether it showed all that was hoped for.
    proved: bool = True
    left: Mapping[str, str] = field(default_factory=dict)
    # What it would make the code say, that weakens security.
    weakens: tuple[str, ...] = ()
    # The drift that it accepts, by address.
    taken: Mapping[str, tuple[Diff, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Sent:
    """Where a patch now waits to be merged."""

    # Such as "pull request 12".
    label: str
    url: str
    # What its delivery needs in order to find it again.
    ticket: str
