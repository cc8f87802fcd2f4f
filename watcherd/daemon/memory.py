"""Keeps the idle daemon small."""

import ctypes


def return_freed_memory() -> None:
    """Asks glibc to give back the memory that a large listing freed. Elsewhere it does nothing."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
