"""Hiding secrets: by value wherever they were copied to, by name, and by format.

Every pattern in this package takes time in proportion to the text, whatever the text is.
"""

from driftgate_core.redaction.fingerprints import label_hash
from driftgate_core.redaction.names import (
    is_credential_name,
    is_named_secret,
    is_one_word,
    is_secret_name,
    name_of,
)
from driftgate_core.redaction.recognition import after_flags, secrets_in
from driftgate_core.redaction.redactor import Redactor
from driftgate_core.redaction.values import HIDDEN, SHORT, is_everyday, is_readable

__all__ = [
    "HIDDEN",
    "SHORT",
    "Redactor",
    "after_flags",
    "is_credential_name",
    "is_everyday",
    "is_named_secret",
    "is_one_word",
    "is_readable",
    "is_secret_name",
    "label_hash",
    "name_of",
    "secrets_in",
]
