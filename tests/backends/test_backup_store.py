"""Retention, health and the choice of a backup. None of them opens a dump."""

import hashlib
from datetime import UTC, datetime, timedelta

import pytest

from driftgate_adapters.backends.service.backup_choice import choose
from driftgate_adapters.backends.service.backup_store import BackupStore, Dump, Schedule
from driftgate_core.errors import BackendError
from driftgate_core.model.symptom import Health

MONTH = timedelta(days=30)


@pytest.fixture
def store(tmp_path):
    return BackupStore(tmp_path)


def add(store, days, proven=False, **fields):
    at = datetime.now(UTC) - timedelta(days=days)
    data = str(at).encode()
    sha256 = hashlib.sha256(data).hexdigest()
    name = f"{at:%Y%m%d-%H%M%S}-{sha256[:8]}"
    dump = Dump(name, at, sha256, len(data), {}, at if proven else None, **fields)
    store.draft().write_bytes(data)
    store.add(dump)
    return dump


def test_retention_keeps_the_last_proven_dump_that_is_still_intact(store):
    oldest, intact, damaged, unproven = (add(store, days, days > 2) for days in (5, 4, 3, 2))
    store.file(damaged).write_bytes(b"x" * damaged.size)
    assert store.expired(1) == [unproven, oldest]
    store.file(intact).unlink()
    assert store.expired(1) == [unproven]


def test_a_safety_backup_stays_a_week_with_what_was_restored_and_displaces_nothing(store):
    chosen, regular, proven = add(store, 40), add(store, 20), add(store, 30, True)
    add(store, 6, True, is_safety=True, restored=chosen.name)
    old_safety = add(store, 9, is_safety=True)
    assert store.expired(2) == [old_safety]
    assert store.expired(1) == [old_safety, regular]
    assert store.health(MONTH * 2, None) == (
        Health.WORKING,
        f"the newest verified dump is {proven.age} old",
    )


def test_a_missed_schedule_is_reported_until_a_regular_backup_is_made(store):
    daily = Schedule("0 3 * * *", "Asia/Tokyo", timedelta(hours=1))
    add(store, 1.1, True)
    add(store, 0, is_safety=True)
    health, why = store.health(MONTH, daily)
    assert health is Health.DEGRADED and "03:00 JST is overdue" in why
    assert store.health(MONTH, Schedule("* * * * *", "UTC", timedelta(days=2)))[0] is Health.WORKING
    add(store, 0)
    assert store.health(MONTH, daily)[0] is Health.WORKING


def test_a_failed_proof_is_not_cleared_by_proving_an_older_dump(store):
    older, newer = add(store, 2), add(store, 1)
    store.record_verification(newer, "it broke")
    store.record_verification(older, "")
    assert f"{newer.name} failed: it broke" in store.health(MONTH, None)[1]
    store.record_verification(add(store, 0), "")
    assert store.health(MONTH, None)[0] is Health.WORKING


def test_a_broken_record_is_reported_and_hides_no_other(store):
    dump = add(store, 0, True)
    (store.folder / "20200101-x.json").write_text("{")
    assert store.dumps() == [dump]
    assert "20200101-x.json isn't the record" in store.health(MONTH, None)[1]


def test_a_backup_is_chosen_by_any_start_that_only_it_has(store):
    older, newer = add(store, 2), add(store, 1)
    for typed in (f"{older.made_at:%Y-%m-%d}", older.sha256[:12], f"{older.name}.dump"):
        assert choose(store.dumps(), typed, newer) == older
    for typed, why in (("2", "Several"), ("zz", "No backup starts"), ("-", "No backup starts")):
        with pytest.raises(BackendError, match=f"(?s){why}.*{newer.name}.*{older.name}"):
            choose(store.dumps(), typed, newer)
