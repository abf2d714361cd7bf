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
    parameter.name: parameter
    for parameter in (
        Parameter("name", "a name such as web3", "", rf"(?![\d.]+$){_HOST}"),
        Parameter("address", "an IP address or a host name", "", rf"{_HOST}|[0-9a-f:]+"),
        Parameter("group", "a group's name", "", r"[A-Za-z_][A-Za-z0-9_-]*", any_case=False),
        Parameter("user", "an account's name", "", r"[A-Za-z_][A-Za-z0-9_.-]*", any_case=False),
        Parameter("port", "a number from 1 to 65,535", "", range(1, 2**16)),
    )
}
_KEY_TYPES = (
    "ssh-ed25519",
    "ssh-rsa",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
)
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


def ssh_key(typed: str) -> dict[str, str]:
    """Validate a public key. No refusal quotes the input, since it may be a private key."""
    # It is slow to import, and no other command needs it.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    def wrong(problem: str) -> Refusal:
        return Refusal(Code.BAD_PARAMETER, problem, field="key")

    if "PRIVATE KEY" in typed.upper():
        raise wrong("That is a private key. Delete your message, and replace the key.")
    kind, encoded, *comment = [*typed.strip("`\"' ").split(), "", ""]
    incomplete = wrong("That isn't a whole public key. Paste the one line of its .pub file.")
    if kind not in _KEY_TYPES:
        raise incomplete
    try:
        blob = base64.b64decode(encoded, validate=True)
        key = load_ssh_public_key(f"{kind} {encoded}".encode())
    except (ValueError, NotImplementedError, UnsupportedAlgorithm):
        raise incomplete from None
    if isinstance(key, RSAPublicKey) and key.key_size < _SHORTEST_RSA:
        raise wrong(f"An RSA key needs {_SHORTEST_RSA:,} bits or more.")
    label = " ".join(comment).strip()
    if not re.fullmatch(r"[\w @.,+=()-]{0,100}", label):
        raise wrong("Its comment can have up to 100 letters, digits, spaces and @ . , + = ( ) -")
    fingerprint = base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
    return {"key": f"{kind} {encoded} {label}".strip(), "fingerprint": f"SHA256:{fingerprint}"}
