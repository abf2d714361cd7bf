"""Recognising secrets that another process has, from keyed hashes of them."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from driftgate_core.digest import Digester
from driftgate_core.redaction.forms import counts_at, encodable
from driftgate_core.redaction.values import SHORT, Span

# No alert's label or annotation is read further than this.
LONGEST = 2000
# Few enough that a secret's bucket says next to nothing about it.
_BUCKETS = 256

# A form's length, the bucket of its first characters, and its hash.
Fingerprint = tuple[int, int, str]


@lru_cache(maxsize=4096)
def label_hash(digest: Digester, name: str, value: str) -> str:
    return digest.for_any_target()("label", name, value)[:32]


class Fingerprints:
    def __init__(self, digest: Digester, known: Iterable[Fingerprint] = ()) -> None:
        self.digest = digest
        self._key = bytes.fromhex(digest.for_any_target()("fingerprints of secrets"))
        self._seed = int.from_bytes(hashlib.sha256(self._key).digest()[:4])
        self._hashes: set[str] = set()
        self._lengths: defaultdict[int, set[int]] = defaultdict(set)
        for length, bucket, hashed in known:
            self._hashes.add(hashed)
            self._lengths[bucket].add(length)
        # A storm of alerts repeats the same labels.
        self._seen: dict[str, list[Span]] = {}

    def _bucket(self, form: str) -> int:
        return zlib.crc32(form[:SHORT].encode(), self._seed) % _BUCKETS

    def _hash(self, form: str) -> str:
        return hashlib.blake2b(form.encode(), key=self._key, digest_size=8).hexdigest()

    def of(self, forms: Iterable[str]) -> list[Fingerprint]:
        """Return the forms' fingerprints.

        A short form has none: with the key, it could be guessed.
        """
        fitting = (encodable(form) for form in forms if SHORT <= len(form) <= LONGEST)
        return sorted((len(form), self._bucket(form), self._hash(form)) for form in fitting)

    def spans(self, text: str) -> list[Span]:
        if self._hashes and text not in self._seen:
            self._seen[text] = list(self._search(encodable(text)))
        return self._seen.get(text, [])

    def _search(self, text: str) -> Iterator[Span]:
        for start in range(len(text) - SHORT + 1):
            for length in self._lengths.get(self._bucket(text[start : start + SHORT]), ()):
                end = start + length
                matches = end <= len(text) and self._hash(text[start:end]) in self._hashes
                if matches and counts_at(text, start, end):
                    yield start, end
