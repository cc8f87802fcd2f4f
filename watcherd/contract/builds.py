"""Names the built-in rules and the settings that a table's rows were built with."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.enrich import UPLOAD_FILTERS, EnrichSpec
from watcherd.contract.inventory import short_digest
from watcherd.contract.processes import RULES

UNKNOWN_RULES = 0  # older than any


class Recipe(NamedTuple):
    """The rules and settings that some rows were built with."""

    rules: int
    settings: str  # a digest, or a `BuildTime` for rows from before digests were kept

    @classmethod
    def of(cls, build: str) -> Self:
        """Reads a build's name, which is `RULES.SETTINGS.ID`."""
        rules, settings, _ = build.split(".")
        return cls(int(rules) if rules.isdecimal() else UNKNOWN_RULES, settings)


def is_outdated(recipes: Mapping[str, Iterable[tuple[int, str]]]) -> bool:
    """Says whether any process has a recipe with older rules than its own."""
    return any(rules < RULES[process] for process, own in recipes.items() for rules, _ in own)


class BuildTime(NamedTuple):
    """Says when rows of format 1 were built, so that the state can tell by which version."""

    run_id: int  # 0 if that is not known
    earliest: int  # in milliseconds
    latest: int  # 0 for any time since

    def __str__(self) -> str:
        return "@" + "-".join(map(str, self))

    @classmethod
    def of(cls, settings: str) -> Self | None:
        return cls(*map(int, settings[1:].split("-"))) if settings.startswith("@") else None


def settings_digest(
    process: EnrichSpec | ConnectorSpec | None, week_start: str, timezone: str | None
) -> str:
    """Digests the settings that change a process's rows. Stores hold it, so it must not drift.

    Defaults are left out, so that a new setting changes no digest. So are the upload filters:
    their default has changed, and a user's choice of them holds for a rebuild too.
    """
    if process is None:
        own = {}
    elif isinstance(process, ConnectorSpec):
        own = process.model_dump(exclude_defaults=True)
    else:
        own = process.model_dump(
            include={"joins", "filters", "use_unprocessed_columns"}, exclude_defaults=True
        )
        own["mapping"] = [(one.name, one.function) for one in process.mapping if one.function]
        own["default_filters_off"] = process.default_filters_off - UPLOAD_FILTERS.keys()
    text = json.dumps([own, week_start, timezone], sort_keys=True, default=sorted)
    return short_digest(text.encode())[:8]
