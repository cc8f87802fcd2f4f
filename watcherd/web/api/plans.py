"""Remembers the plans that users are looking at, so that agreeing to one does not repeat it.

A plan may have listed a source or started Spark.
"""

from hashlib import sha256
from typing import Generic, TypeVar

from cachetools import TTLCache

from watcherd.config.model import Config

T = TypeVar("T")


def key_of(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


class Shown(Generic[T]):
    """Keeps a plan for ten minutes, for one use, and only while the config stays as it was."""

    def __init__(self) -> None:
        self._plans: TTLCache[str, tuple[Config, T]] = TTLCache(maxsize=16, ttl=600)

    def keep(self, config: Config, key: str, plan: T) -> None:
        self._plans[key] = config, plan

    def take(self, config: Config, key: str) -> T | None:
        found = self._plans.pop(key, None)
        return found[1] if found and found[0] is config else None
