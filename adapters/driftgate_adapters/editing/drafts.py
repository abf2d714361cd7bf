"""Edits to several YAML files, held in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from driftgate_adapters.editing import text, yaml_text

# Takes a copy of a document's value, and changes it in place.
Mutation = Callable[[Any], object]


def values_in(content: str) -> list[Any]:
    return [yaml_text.value_of(node) for node in yaml_text.documents(content)]


def mutated(content: str, number: int, mutate: Mutation) -> str:
    """Return the text with one document changed. Text with no value counts as an empty mapping."""
    values = values_in(content)
    value = values[number] if values else None
    if value is not None:
        mutate(value)
        return yaml_text.with_value(content, number, value)
    mutate(added := dict[str, Any]())
    if not added:
        return content
    gap = "" if content.endswith("\n") or content in ("", text.BOM) else "\n"
    return text.spliced(content, [(len(content), len(content), gap + yaml_text.dump(added))])


@dataclass(frozen=True)
class Drafts:
    """The files on disk, as they would be with some edits."""

    edited: Mapping[Path, str] = field(default_factory=dict, repr=False)

    def exists(self, path: Path) -> bool:
        return path in self.edited or path.exists()

    def read(self, path: Path) -> str:
        if path in self.edited:
            return self.edited[path]
        return text.read(path) if path.exists() else ""

    def documents(self, path: Path) -> list[Any]:
        return values_in(self.read(path))

    def mapping(self, path: Path) -> dict[str, Any]:
        """Return the value of a file that is one mapping, or is empty."""
        first = next(iter(self.documents(path)), None)
        return first if isinstance(first, dict) else {}

    def with_text(self, path: Path, content: str) -> "Drafts":
        return self if content == self.read(path) else Drafts({**self.edited, path: content})

    def with_change(self, path: Path, mutate: Mutation, number: int = 0) -> "Drafts":
        return self.with_text(path, mutated(self.read(path), number, mutate))

    def places_since(self, old: "Drafts", top: Path) -> list[str]:
        """Return the file and line of each place that differs from the older drafts."""
        found = []
        for path, new in self.edited.items():
            lines = SequenceMatcher(None, old.read(path).split("\n"), new.split("\n"))
            name = path.relative_to(top) if path.is_relative_to(top) else path.name
            found += [
                f"{name}:{start + 1}"
                for kind, _, _, start, _ in lines.get_opcodes()
                if kind != "equal"
            ]
        return found
