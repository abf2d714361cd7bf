"""Giving freed memory back to the system."""

import ctypes


def trim() -> None:
    """Return the free pages of glibc's heap, which takes a few milliseconds.

    glibc keeps those that lie below anything still in use. In a busy server they add up to tens of
    megabytes, and go on growing. Other C libraries have no such call.
    """
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
