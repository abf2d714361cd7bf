"""Describing a failure in text that is safe to show."""

import errno
import logging

from driftgate_core.errors import BackendError, Refusal

log = logging.getLogger(__name__)


def explain(error: Exception) -> str:
    """Return a message for the error. Only a backend's own errors have been through redaction."""
    if isinstance(error, BackendError | Refusal):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "A disk of driftgate's machine is full. Free some space there, and try again."
    log.error("unexpected failure", exc_info=error)
    return f"driftgate hit an unexpected {type(error).__name__}. Its log shows where."
