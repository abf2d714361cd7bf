"""The key of every digest, which is kept out of the database.

The database has a check value, which tells its key from any other. Where the key is made from a
secret in DRIFTGATE_DIGEST_KEY, it also has the salt.
"""

import hmac
import os
import re
import secrets
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters.store.database import SqlStore, SqlTransaction
from driftgate_adapters.store.location import KEY_FILE, Location
from driftgate_core.errors import Code, Refusal

_PREFIX = "driftgate-key-"
_WHOLE_KEY = re.compile(rf"{_PREFIX}((?:[0-9a-f]{{2}})+)")
_VARIABLE = "DRIFTGATE_DIGEST_KEY"
_IF_LOST = "If it is lost for good, “driftgate database new-key” makes another."


def _check_of(key: bytes) -> str:
    return hmac.new(key, b"the check value of driftgate's digest key", "sha256").hexdigest()


@dataclass(frozen=True)
class DigestKey:
    """Loads and saves the digest key, from the key file or from a secret."""

    database: Location
    state_dir: Path
    # DRIFTGATE_DIGEST_KEY: any secret, or a line of a key file.
    secret: str | None = field(default=None, repr=False)

    @property
    def file(self) -> Path:
        """The key file. It has a line for each database, so no key is ever overwritten."""
        return self.state_dir / KEY_FILE

    def _keys_in_file(self) -> list[bytes]:
        try:
            text = self.file.read_text(encoding="ascii", errors="replace")
        except FileNotFoundError:
            return []
        except OSError as error:
            advice = "Use the account that the server has, or let this one read the file."
            raise Refusal(
                Code.CONFIG, f"Can't read {self.file}: {error.strerror}. {advice}"
            ) from None
        return [bytes.fromhex(each) for each in _WHOLE_KEY.findall(text)]

    def _copy_database_owner(self, descriptor: int) -> None:
        """Give the file the SQLite database's owner and group: its writers need the key too."""
        if isinstance(self.database, Path):
            with suppress(OSError):
                status = self.database.stat()
                os.fchown(descriptor, -1 if os.geteuid() else status.st_uid, status.st_gid)
                if status.st_mode & stat.S_IWGRP:
                    os.fchmod(descriptor, 0o640)

    def save(self, key: bytes) -> None:
        """Add the key to the key file, and sync it to disk."""
        if key in self._keys_in_file():
            return
        if not isinstance(self.database, Path) and "KUBERNETES_SERVICE_HOST" in os.environ:
            raise Refusal(
                Code.CONFIG,
                f"A pod's files don't last, so the digest key can't go in {self.file}. Give every "
                f"pod the same {_VARIABLE}, as docs/how-to/back-up.md says.",
            )
        try:
            self.state_dir.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                self._copy_database_owner(descriptor)
                start = "\n" if os.fstat(descriptor).st_size else ""
                file.write(f"{start}{_PREFIX}{key.hex()}\n")
                file.flush()
                os.fsync(descriptor)
            folder = os.open(self.state_dir, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            advice = "Set state_dir to a folder that lasts, and that this account can write."
            message = f"The digest key can't be saved in {self.file}: {error.strerror}. {advice}"
            raise Refusal(Code.CONFIG, message) from None

    def _from_the_secret(self, secret: str, salt: bytes) -> tuple[bytes, bytes]:
        """Return the key for a secret, and the salt that the database stores."""
        if whole := _WHOLE_KEY.fullmatch(secret):
            return bytes.fromhex(whole[1]), b""
        return salt + secret.encode(), salt

    def _derive(self, material: bytes) -> tuple[bytes, bytes]:
        if self.secret:
            return self._from_the_secret(self.secret, material)
        self.save(material)
        return material, b""

    def _wrong_secret(self, salt: bytes) -> Refusal:
        advice = "Give it the value that the other processes have"
        if not salt:
            advice = (
                f"Unset it to use {self.file}, or set it to the line in the first machine's file"
            )
        return Refusal(Code.CONFIG, f"{_VARIABLE} isn't this database's key. {advice}. {_IF_LOST}")

    def _matching(self, salt: bytes, check: str) -> bytes:
        if self.secret:
            key, _ = self._from_the_secret(self.secret, salt)
            if _check_of(key) != check:
                raise self._wrong_secret(salt)
            return key
        for key in self._keys_in_file():
            if _check_of(key) == check:
                return key
        message = (
            f"This database's digest key isn't in {self.file}. Copy {KEY_FILE} from the machine "
            f"that has it, or from its backup, or set {_VARIABLE} to that file's line."
        )
        if salt:
            message = f"This database's digest key comes from {_VARIABLE}, which isn't set. Set it."
        raise Refusal(Code.CONFIG, f"{message} {_IF_LOST}")

    async def load(self, store: SqlStore) -> bytes:
        """Return the key. The first call for a database moves the key out of it, unchanged."""
        async with store.read() as reader:
            record = await reader.key_record.get()
        if record and record.check:
            return self._matching(record.material, record.check)
        async with store.write() as tx:
            record = await tx.key_record.get()
            assert record, "only a writer that is replacing the row hides it"
            if record.check:
                return self._matching(record.material, record.check)
            # A new database has hashed nothing yet, so its key can be one that it never held.
            is_used = await tx.key_record.has_been_used()
            key, salt = self._derive(record.material if is_used else secrets.token_bytes(32))
            if is_used and not key.startswith(record.material):
                raise self._wrong_secret(salt)
            await tx.key_record.save(salt, _check_of(key))
        if is_used and not salt:
            await store.erase_deleted()
        return key

    async def replace(self, tx: SqlTransaction) -> None:
        key, salt = self._derive(secrets.token_bytes(32))
        await tx.key_record.save(salt, _check_of(key))
