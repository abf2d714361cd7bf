"""Telling whether a certificate that is kept still serves the names that a chart asks for."""

import re
from contextlib import suppress

from cryptography import x509

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.S)


def _names(text: str) -> set[str]:
    names = set[str]()
    for pem in _CERTIFICATE.findall(text):
        with suppress(ValueError, x509.ExtensionNotFound):
            extensions = x509.load_pem_x509_certificate(pem.encode()).extensions
            listed = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            names.update(str(name.value) for name in listed)
    return names


def lacking(rendered: str, kept: str) -> list[str]:
    """Return the host names and addresses that only the newly rendered text is valid for."""
    return sorted(_names(rendered) - _names(kept))
