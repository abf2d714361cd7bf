"""What a new server or SSH key must look like before it goes in anyone's code."""

import base64
import hashlib
import ipaddress
import re
from collections.abc import Mapping

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.catalog import Parameter
from driftgate_core.policy.orders import checked

_HOST = r"[a-z0-9]([a-z0-9_.-]*[a-z0-9])?"
SERVER = {
    each.name: each
    for each in (
        Parameter("name", "a name such as web3", "", rf"(?![\d.]+$){_HOST}"),
        Parameter("address", "an IP address or a host name", "", rf"{_HOST}|[0-9a-f:]+"),
        Parameter("group", "a group's name", "", r"[A-Za-z_][A-Za-z0-9_-]*", any_case=False),
        Parameter("user", "an account's name", "", r"[A-Za-z_][A-Za-z0-9_.-]*", any_case=False),
        Parameter("port", "a number from 1 to 65,535", "", range(1, 2**16)),
    )
}
# How many fields the key of each type has, after the one that names the type.
_KEY_TYPES = {
    "ssh-ed25519": 1,
    "ssh-rsa": 2,
    "ecdsa-sha2-nistp256": 2,
    "ecdsa-sha2-nistp384": 2,
    "ecdsa-sha2-nistp521": 2,
    "sk-ssh-ed25519@openssh.com": 2,
    "sk-ecdsa-sha2-nistp256@openssh.com": 3,
}
_SHORTEST_RSA = 2048


def server(given: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for name, typed in given.items():
        value = checked(SERVER[name], typed)
        if value and name == "address" and re.fullmatch(r"[\d.]+|.*:.*", value):
            try:
                value = str(ipaddress.ip_address(value))
            except ValueError:
                value = None
        if value is None:
            raise Refusal(Code.BAD_PARAMETER, f"{name} should be {SERVER[name].form}.", field=name)
        found[name] = value
    return found


def _fields(blob: bytes) -> list[bytes]:
    """None at all if the key was cut short."""
    fields = []
    while blob:
        size = int.from_bytes(blob[:4]) + 4
        if size > len(blob):
            return []
        fields.append(blob[4:size])
        blob = blob[size:]
    return fields


def ssh_key(typed: str) -> dict[str, str]:
    """No refusal quotes it, since it may be a private key."""

    def wrong(problem: str) -> Refusal:
        return Refusal(Code.BAD_PARAMETER, problem, field="key")

    if "PRIVATE KEY" in typed.upper():
        raise wrong("That is a private key. Delete your message, and replace the key.")
    kind, encoded, *comment = [*typed.strip("`\"' ").split(), "", ""]
    try:
        blob = base64.b64decode(encoded, validate=True)
    except ValueError:
        blob = b""
    fields = _fields(blob)
    if len(fields) - 1 != _KEY_TYPES.get(kind) or fields[0] != kind.encode():
        raise wrong("That isn't a whole public key. Paste the one line of its .pub file.")
    if kind == "ssh-rsa" and int.from_bytes(fields[2]).bit_length() < _SHORTEST_RSA:
        raise wrong(f"An RSA key needs {_SHORTEST_RSA:,} bits or more.")
    label = " ".join(comment).strip()
    if not re.fullmatch(r"[\w @.,+=()-]{0,100}", label):
        raise wrong("Its comment can have up to 100 letters, digits, spaces and @ . , + = ( ) -")
    fingerprint = base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
    return {"key": f"{kind} {encoded} {label}".strip(), "fingerprint": f"SHA256:{fingerprint}"}
