"""The digest key stays out of the database, and never changes unnoticed."""

import asyncio
import re
import shutil
from dataclasses import replace

import pytest

from driftgate_adapters.store.digest_key import DigestKey
from driftgate_adapters.store.location import Server, open_store
from driftgate_bot import upkeep
from driftgate_bot.config.key import digest_key
from driftgate_bot.config.load import load
from driftgate_core.errors import Refusal
from tests.bot.test_formats import FORMATS, restore
from tests.support.world import fake_estate


def stored_key(version):
    dump = (FORMATS / version / "database.sql").read_text()
    return bytes.fromhex(re.search(r"""installation" VALUES\(1,'(\w+)'""", dump)[1])


def beside(path, secret=None):
    return DigestKey(path, path.parent, secret)


async def key_of(where):
    async with open_store(where.database) as store:
        return await where.load(store)


def contains_key(files, key):
    return any(key.hex().encode() in file.read_bytes() for file in files)


@pytest.mark.parametrize("version", ["1", "2"])
async def test_an_upgrade_moves_the_key_out_unchanged(tmp_path, version):
    where, old = beside(path := restore(tmp_path, version)), stored_key(version)
    assert contains_key([path], old)
    async with open_store(path) as store:
        assert await where.load(store) == old
        assert not contains_key(path.parent.glob("state.db*"), old)
    assert await key_of(where) == old and where.file.stat().st_mode & 0o077 == 0


async def test_a_key_that_had_a_secret_in_it_stays_as_it_was(tmp_path):
    where = beside(restore(tmp_path, "2"), "hush")
    assert await key_of(where) == await key_of(where) == stored_key("2") + b"hush"
    assert not where.file.exists()
    for secret, expected in (("other", "isn't this database's key"), (None, "which isn't set")):
        with pytest.raises(Refusal, match=expected):
            await key_of(replace(where, secret=secret))


async def test_a_key_that_cannot_be_saved_stays_where_it_was(tmp_path):
    where = beside(restore(tmp_path, "2"))
    (tmp_path / "link").symlink_to("gone/folder")
    with pytest.raises(Refusal, match="can't be saved"):
        await key_of(replace(where, state_dir=tmp_path / "link"))
    assert await key_of(where) == stored_key("2")


async def test_two_databases_in_one_folder_keep_their_own(tmp_path):
    first, second = beside(tmp_path / "a.db"), beside(tmp_path / "b.db")
    keys = [await key_of(each) for each in (first, second, first, second)]
    assert keys[:2] == keys[2:] and keys[0] != keys[1]
    assert not contains_key(tmp_path.glob("a.db*"), keys[0])


async def test_a_backup_needs_its_key_and_only_a_command_makes_another(tmp_path):
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    config = load(tmp_path / "driftgate.toml")
    key = await key_of(where := digest_key(config))
    await upkeep.back_up(config, copy := tmp_path / "copy.db")
    assert not contains_key([copy], key)
    with pytest.raises(Refusal, match=r"isn't in .*Copy digest\.key"):
        await key_of(beside(copy))
    assert await key_of(beside(copy, where.file.read_text().strip())) == key
    shutil.move(where.file, tmp_path)
    assert await key_of(beside(copy)) == key

    with pytest.raises(Refusal, match="new-key"):
        await key_of(where)
    await upkeep.new_key(config)
    assert await key_of(where) != key


@pytest.mark.slow
async def test_replicas_that_start_together_agree_and_a_stranger_is_told(
    tmp_path, postgres, on_postgres, monkeypatch
):
    where = DigestKey(Server(postgres.url(on_postgres)), tmp_path / "one")
    async with open_store(where.database):
        postgres.sql(on_postgres, "UPDATE installation SET audit_seq = 1")
    old = bytes.fromhex(postgres.sql(on_postgres, "SELECT digest_key FROM installation"))
    with monkeypatch.context() as in_a_pod, pytest.raises(Refusal, match="pod's files don't last"):
        in_a_pod.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        await key_of(where)
    assert await asyncio.gather(*(key_of(where) for _ in range(3))) == [old] * 3
    assert postgres.sql(on_postgres, "SELECT length(digest_key) FROM installation") == "0"
    elsewhere = replace(where, state_dir=tmp_path / "two")
    with pytest.raises(Refusal, match="isn't in"):
        await key_of(elsewhere)
    assert await key_of(replace(elsewhere, secret=where.file.read_text().strip())) == old


@pytest.mark.slow
async def test_the_key_follows_a_move_to_postgresql(tmp_path, on_postgres):
    (tmp_path / "old").mkdir()
    path = restore(tmp_path / "old", "2")
    shutil.copy(tmp_path / "old/driftgate.toml", tmp_path)
    await upkeep.import_sqlite(config := load(tmp_path / "driftgate.toml"), path)
    assert await key_of(digest_key(config)) == stored_key("2")
    assert not contains_key(path.parent.glob("state.db*"), stored_key("2"))
