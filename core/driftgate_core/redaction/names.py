"""Which names are given to secrets."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache

from driftgate_core.redaction.values import is_no_secret, looks_generated

_CREDENTIAL = re.compile(
    r"(pass(word|wd|phrase)|[_-]pass|secret(_?string)?|token|(api|private|secret|access)[_-]?key"
    r"|key_base)$",
    re.I,
)
# Only this much of a name's end is looked at.
_LONGEST = 100
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")
# The patterns below are for a name in lower case, with `_` between its words.
_PASSWORD = (
    r"pass_?(?:word|wd|phrase)|(?:\b|_|db|require|store|key|root|admin|user|ssh|smtp|auth)pass"
    r"|(?:_|root|bind|db|admin)pwd?|\bpw|masterauth|(?:\br[ow]|snmp_)community"
)
_OTHER = (
    r"secret(?:_?string|_value)?|token|key_base|(?:\b|_)psk|key_data|_auth_config"
    r"|(?:api|private|priv|secret|access|account|encryption|signing|license|master|auth|hmac|jwt"
    r"|shared|\bapp)_?key"
)
_ENDS_AS_PASSWORD = re.compile(rf"(?:{_PASSWORD})$")
_ENDS_AS_SECRET = re.compile(rf"(?:{_PASSWORD}|{_OTHER})$")
# `encrypt` is Consul's and Nomad's key, and a PAT is a personal access token.
_ENDS_AS_KEY = re.compile(r"(?:_key|_pat|\bencrypt)$")
_HAS_A_SECRET_WORD = re.compile(
    rf"(?:{_PASSWORD}|{_OTHER}|(?:\b|_)(?:auth|authorization|credential|cred|salt|sig|signature"
    r"|cookie|pwd))(?:e?s)?(?:_|$)"
)
# These say whether there is a secret, or which one, or aren't about secrets at all.
_NOT_ONE = re.compile(
    r"\b(?:no|ask|use|has|is|allow|enable|disable|create|generate|show|skip|update)_"
    r"(?:become_|vault_)?[a-z]+$|(?:\b|_)existing_|(?:pull|tls|cert|certificate|ca)_secret$|pull_secrets$"
    r"|(?:proxy|cgi|wsgi|grpc|memcached|first|second|single|multi)_pass$|\bnopasswd$"
    r"|(?:\b|_)checksum_"
)
_ABOUT_ONE = re.compile(
    r"_(?:file|filename|path|dir|directory|url|uri|endpoint|host|name|ref|id|arn|type|version"
    r"|policy|method|algorithm|user|username|key|checksum|fingerprint)s?$"
)
_OTHER_KEY = re.compile(
    r"(?:public|pub|host|ssh|gpg|kms|cache|partition|sort|hash|range|object|s|site|publishable"
    r"|idempotency|topology|label|tag)_key$"
)
_KEY_MATERIAL = re.compile(r"[\w+/=-]{16,}+")


class Naming(Enum):
    """What a name says about the value under it."""

    NOTHING = auto()
    # As `api_tokens` or `auth`: the value is secret if it looks generated.
    HINT = auto()
    # As `PAY_KEY`: the value is secret if all of it looks like a key.
    KEY = auto()
    SECRET = auto()
    PASSWORD = auto()


def is_credential_name(name: str) -> bool:
    """Whether the name is a credential's, by a narrow rule.

    The rule must never change: stored identities and valid settings depend on it.
    """
    return _CREDENTIAL.search(name) is not None


@lru_cache(maxsize=4096)
def _naming(name: str) -> Naming:
    words = "_".join(_WORD.findall(name)).lower()
    if _NOT_ONE.search(words):
        return Naming.NOTHING
    # `PWD` is the shell's folder, and `Pwd` a connection string's password.
    if _ENDS_AS_PASSWORD.search(words) or (words == "pwd" and name != "PWD"):
        return Naming.PASSWORD
    if _ENDS_AS_SECRET.search(words) or name == "_auth":
        return Naming.SECRET
    if _ENDS_AS_KEY.search(words) and not _OTHER_KEY.search(words):
        return Naming.KEY
    hints = _HAS_A_SECRET_WORD.search(words) and not _ABOUT_ONE.search(words)
    return Naming.HINT if hints else Naming.NOTHING


def naming(name: str) -> Naming:
    return _naming(name[-_LONGEST:])


def is_secret_name(name: str) -> bool:
    """Whether a value under this name is taken for a secret even when nothing marks it."""
    return naming(name) in (Naming.SECRET, Naming.PASSWORD)


def is_named_secret(name: str, value: object) -> bool:
    """Whether this value is a secret, going by its name and its look."""
    kind = naming(name)
    if kind is Naming.NOTHING or isinstance(value, bool) or not isinstance(value, str | int):
        return False
    text = str(value)
    if is_no_secret(text):
        return False
    if kind is Naming.KEY:
        return _KEY_MATERIAL.fullmatch(text.strip()) is not None and looks_generated(text, 13)
    return kind is not Naming.HINT or looks_generated(text)


def is_one_word(value: object) -> bool:
    return isinstance(value, str) and len(value.split(maxsplit=1)) == 1


def name_of(owner: Mapping[str, object], key: str) -> str:
    """Return an attribute's name or, for a `value` or a one-word `content`, the name beside it."""
    if key in ("value", "Value", "ParameterValue"):
        beside = (owner.get(each) for each in ("name", "Name", "key", "Key", "ParameterKey"))
        return next((each for each in beside if isinstance(each, str)), key)
    if key == "content" and is_one_word(owner.get(key)):
        beside = (owner.get(each) for each in ("filename", "path", "key"))
        return next((each.rpartition("/")[2] for each in beside if isinstance(each, str)), key)
    return str(key)
