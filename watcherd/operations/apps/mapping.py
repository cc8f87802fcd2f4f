"""Shows, exports and changes the mapping of one of an app's processes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from watcherd.config.file.editing import Draft
from watcherd.config.model import Config
from watcherd.config.sections.connector import ConnectorConfig
from watcherd.config.sections.enrich import EnrichConfig, MappingConfig
from watcherd.contract.access import Credentials
from watcherd.contract.reading import DefaultColumn, DefaultsReply, DefaultsRequest
from watcherd.contract.xdm import field_of, standard_leaves
from watcherd.errors import WatcherdError
from watcherd.operations.apps.expressions import check_expressions
from watcherd.operations.apps.mapping_files import FIELDS, Row, read_rows, write_csv
from watcherd.runs.spark.tools import call_tool
from watcherd.text.wording import did_you_mean

_UNFILLED = "declared in the schema, and not filled"
_known_defaults: dict[str, dict[str, DefaultColumn]] = {}  # by process; asking takes a second


@dataclass(frozen=True)
class Column:
    name: str
    label: str | None
    function: str | None  # the user's
    default: str | None  # what it holds without a function; None for a column that the user added
    in_config: bool


@dataclass(frozen=True)
class Change:
    name: str
    field: str
    old: str | None  # None stands for the default
    new: str | None


@dataclass(frozen=True)
class Proposal:
    """Holds a valid edit of the config file that is not saved yet."""

    draft: Draft
    changes: tuple[Change, ...] = ()
    unchecked: tuple[str, ...] = ()


async def show_mapping(config: Config, app: str, process: str) -> list[Column]:
    """Lists a process's columns: the user's entries in their order, then the other defaults."""
    if process == "connector":
        return _connector_columns(config.app(app).connector or ConnectorConfig())
    entries = _entries(config, app, process)
    defaults = await default_columns(process)
    return [
        _column(name, entries.get(name), defaults.get(name)) for name in {**entries, **defaults}
    ]


async def unmapped_columns(config: Config, app: str, process: str) -> list[Column]:
    """Lists the columns that a mapping may fill without adding them."""
    if process == "connector":
        fields = sorted((config.app(app).connector or ConnectorConfig()).declared_fields)
        return [Column(path, None, None, _UNFILLED, False) for path in fields]
    return [_column(name, None, one) for name, one in (await default_columns(process)).items()]


async def export_mapping(config: Config, app: str, process: str) -> bytes:
    columns = await show_mapping(config, app, process)
    rows = ([c.name, c.label, c.function, c.default] for c in columns)
    return write_csv(["name", *FIELDS, "default"], rows)


async def propose_import(
    config: Config, app: str, process: str, file: Path, encoding: str, replace_all: bool
) -> Proposal:
    """Proposes the changes to a mapping that a CSV or JSON file asks for."""
    rows = read_rows(file, encoding)
    changes = await imported_changes(config, app, process, str(file), rows, replace_all)
    return await propose(config, app, process, changes)


async def imported_changes(
    config: Config, app: str, process: str, file: str, rows: Sequence[Row], replace_all: bool
) -> list[Change]:
    """Lists what a file's rows would change in a mapping.

    Columns that the file does not name keep their entries, unless `replace_all` is set.
    """
    entries = _entries(config, app, process)
    defaults = await default_columns(process)
    changes = []
    for row in rows:
        try:
            changes += _changes_of(row, entries, defaults)
        except ValueError as error:
            raise WatcherdError(f"{file}: {row.where}: {_cause(error)}") from None
    if replace_all:
        named = {row.name.lower() for row in rows}
        for name in [name for name in entries if name not in named]:
            changes += _changes_of(Row("", name, dict.fromkeys(FIELDS, "")), entries, defaults)
    return changes


async def propose(config: Config, app: str, process: str, changes: Sequence[Change]) -> Proposal:
    draft = Draft.of(config.path)
    if not changes:
        return Proposal(draft)
    keys = ("apps", app, process, "mapping")
    if draft.value(keys[:-1]) is False:  # spell `false` out, to make room for a mapping
        draft = draft.with_value(keys[:-1], {"enabled": False})
    draft = draft.with_value(keys, _applied(draft.value(keys) or [], changes))
    candidate = draft.config()
    proposal = Proposal(draft, tuple(changes))
    if all(change.field == "label" for change in changes):
        return proposal
    check = await check_expressions(candidate, app)
    if check.problems:
        raise WatcherdError("\n".join([*check.problems, "Nothing was changed."]))
    return replace(proposal, unchecked=check.unchecked)


def _entries(config: Config, app: str, process: str) -> dict[str, MappingConfig]:
    settings: EnrichConfig = getattr(config.app(app), process)
    return {entry.name: entry for entry in settings.mapping}


async def default_columns(process: str) -> dict[str, DefaultColumn]:
    if process not in _known_defaults:
        request = DefaultsRequest(process=process)
        reply = await call_tool("default_columns", request, DefaultsReply, Credentials())
        _known_defaults[process] = {column.name: column for column in reply.columns}
    return _known_defaults[process]


def _connector_columns(connector: ConnectorConfig) -> list[Column]:
    """Lists the connector's entries, then its other custom fields, then the standard ones."""
    declared = connector.declared_fields
    mapped = {
        entry.target: Column(entry.target, None, entry.function or entry.source, None, True)
        for entry in connector.mapping
    }
    unfilled = dict.fromkeys(sorted(declared - mapped.keys()), _UNFILLED)
    standard = dict.fromkeys(map(field_of, standard_leaves()), "a standard field")
    others = (Column(path, None, None, text, False) for path, text in (unfilled | standard).items())
    return [*mapped.values(), *others]


def _column(name: str, entry: MappingConfig | None, default: DefaultColumn | None) -> Column:
    return Column(
        name=name,
        label=(entry.label if entry else None) or (default.label if default else None),
        function=entry.function if entry else None,
        default=default.description if default else None,
        in_config=entry is not None,
    )


def _changes_of(
    row: Row, entries: Mapping[str, MappingConfig], defaults: Mapping[str, DefaultColumn]
) -> list[Change]:
    name = row.name.lower()
    entry, default = entries.get(name), defaults.get(name)
    old = {field: getattr(entry, field, None) for field in FIELDS}
    new = dict(old)
    for field, cell in row.cells.items():
        if _bare(cell) != _bare(old[field] or ""):
            is_default = field == "label" and default and cell == default.label
            new[field] = None if is_default else _bare(cell) or None
    if new == old:
        return []
    if any(new.values()):
        MappingConfig.model_validate({"name": row.name, **new})
        if not (new["function"] or default):
            raise ValueError(
                f"'{row.name}' is not a default column, so it needs a function."
                + did_you_mean(name, {**defaults, **entries})
            )
    return [Change(name, f, old[f], new[f]) for f in FIELDS if old[f] != new[f]]


def _bare(text: str) -> str:
    """Strips padding and unifies line ends, both of which a spreadsheet may alter."""
    return re.sub(r"\r\n?", "\n", text).strip()


def _cause(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        return error.errors()[0]["msg"].removeprefix("Value error, ")
    return str(error)


def _applied(written: Iterable[dict[str, Any]], changes: Iterable[Change]) -> list[dict[str, Any]]:
    entries = {entry["name"].lower(): dict(entry) for entry in written}
    for change in changes:
        entry = entries.setdefault(change.name, {"name": change.name})
        if change.new is None:
            del entry[change.field]
        else:
            entry[change.field] = change.new
    return [e for e in entries.values() if any(e.get(field) is not None for field in FIELDS)]
