"""Shortens the imports with which a program of either plane starts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keeps the garbage collector from the block's objects, during it and afterwards.

    Imports make many objects and next to no garbage, so each collection would walk them in vain.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
