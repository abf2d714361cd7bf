"""Fixed keys for the dataclasses that are stored, so that renaming a field can't lose data."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ConfigDict, with_config

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")
# For each class, the key of each field.
KEYS: dict[type, dict[str, str]] = {}


def pin_keys(kind: "type[DataclassInstance]", names: str, **renamed: str) -> None:
    """Set the JSON key or column of every field, for this module's functions and for pydantic.

    Earlier releases wrote these keys, so none may change. A field in `names` has its own name as
    its key. Give a renamed field its old key, as in `new_name="key"`. A new field needs a default,
    for the records that lack it.
    """
    keys = {name: name for name in names.split()} | renamed
    if unmatched := keys.keys() ^ {field.name for field in fields(kind)}:
        raise TypeError(
            f"The fields and stored keys of {kind.__name__} differ: {', '.join(sorted(unmatched))}."
            ' Add a key for a new field. Give a renamed one its old key, as in new_name="key".'
        )
    KEYS[kind] = keys
    with_config(ConfigDict(alias_generator=keys.__getitem__, serialize_by_alias=True))(kind)


def to_stored(value: object) -> dict[str, Any]:
    """The fields of a flat dataclass, by their keys. The values aren't converted or copied."""
    return {key: getattr(value, name) for name, key in KEYS[type(value)].items()}


def from_stored(kind: type[T], record: Mapping[str, Any]) -> T:
    """The reverse of `to_stored`. A field whose key is missing gets its default."""
    return kind(**{name: record[key] for name, key in KEYS[kind].items() if key in record})
