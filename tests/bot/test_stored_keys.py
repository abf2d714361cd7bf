"""Stored records keep their keys, whatever their fields are called.

tests/formats/records.json has one of each kind that the databases there lack. Never change a key.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from driftgate_adapters import stored_keys
from driftgate_adapters.backends.ansible.compared import Mark
from driftgate_adapters.backends.ansible.undone import Undone
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.service.backup_store import Dump
from driftgate_adapters.backends.service.hosts import Release
from driftgate_adapters.backends.terraform.children import Child
from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.rpc import Question
from driftgate_adapters.stored_keys import from_stored, pin_keys, to_stored
from driftgate_core.messages.outgoing import ChannelStatus, Posted
from driftgate_core.model.alert import Listing
from driftgate_core.model.command import Command
from driftgate_core.model.estate import Stamp
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.known import KnownConfiguration, KnownTarget
from driftgate_core.model.patch import Patch
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Reading
from driftgate_core.model.target import TargetStatus

RECORDS = json.loads((Path(__file__).parents[1] / "formats" / "records.json").read_bytes())
KINDS = {
    "ChannelStatus": ChannelStatus,
    "Child": Child,
    "Command": Command,
    "Dump": Dump,
    "Edit": Edit,
    "Inventory": Inventory,
    "KnownConfiguration": KnownConfiguration,
    "KnownTarget": KnownTarget,
    "Listing": Listing,
    "Mark": Mark,
    "Patch": Patch,
    "Posted": Posted,
    "Question": Question,
    "Reading": Reading,
    "Release": Release,
    "Stamp": Stamp,
    "Survey": Survey,
    "TargetStatus": TargetStatus,
    "Undone": Undone,
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_written_as_it_was_read(name):
    kind, old = KINDS[name], RECORDS[name]
    new = stored(kind).dump_python(stored(kind).validate_python(old), mode="json")
    assert new.items() >= old.items()
    assert to_stored(from_stored(kind, old)).items() >= old.items()


@pytest.fixture
def note(monkeypatch):
    monkeypatch.setattr(stored_keys, "KEYS", {})

    @dataclass
    class Note:
        author: str
        text: str = ""

    return Note


def test_a_renamed_field_keeps_its_key(note):
    pin_keys(note, "text", author="by")
    value, record = note("ana"), {"by": "ana", "text": ""}
    assert to_stored(value) == stored(note).dump_python(value) == record
    assert from_stored(note, {"by": "ana"}) == stored(note).validate_python({"by": "ana"}) == value


def test_a_field_without_a_key_is_refused(note):
    with pytest.raises(TypeError, match="Note differ: author, by"):
        pin_keys(note, "by text")
