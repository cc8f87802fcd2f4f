"""Shows, exports and changes the mapping of a process, in an app or a template."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from watcherd.config.file.editing import Draft
from watcherd.config.file.templates import Templates
from watcherd.config.model import Config
from watcherd.config.problems import Where, no_such
from watcherd.config.sections.connector import ConnectorConfig
from watcherd.config.sections.enrich import EnrichConfig, MappingConfig
from watcherd.contract.access import Credentials
from watcherd.contract.reading import DefaultColumn, DefaultsReply, DefaultsRequest
from watcherd.contract.xdm import field_of, standard_leaves
from watcherd.errors import ConfigError, UsageError, WatcherdError
from watcherd.operations.apps.expressions import check_expressions
from watcherd.operations.apps.mapping_files import FIELDS, Row, read_rows, write_csv
from watcherd.runs.spark.tools import call_tool
from watcherd.text.wording import did_you_mean, listed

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
    notes: tuple[str, ...] = ()  # what could not be checked, and which apps override it
    apps: tuple[str, ...] = ()  # those that it is for

    @property
    def next_step(self) -> str:
        if not self.apps:
            return "No app extends it yet."
        return f"To put it in production: watcherctl deploy {' '.join(self.apps)}"


async def show_mapping(config: Config, app: str, process: str) -> list[Column]:
    """Lists a process's columns: the user's entries in their order, then the other defaults."""
    if process == "connector":
        return _connector_columns(config.app(app).connector or ConnectorConfig())
    entries = mapping_of(config, app, process)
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
    config: Config,
    app: str,
    process: str,
    file: Path,
    encoding: str,
    replace_all: bool,
    template: str | None = None,
) -> Proposal:
    """Proposes the changes to a mapping that a CSV or JSON file asks for."""
    rows = read_rows(file, encoding)
    changes = await imported_changes(config, app, process, str(file), rows, replace_all, template)
    return await propose(config, app, process, changes, template)


async def imported_changes(
    config: Config,
    app: str,
    process: str,
    file: str,
    rows: Sequence[Row],
    replace_all: bool,
    template: str | None = None,
) -> list[Change]:
    """Lists what a file's rows would change in a mapping.

    Columns that the file does not name keep their entries, unless `replace_all` is set.
    """
    entries = mapping_of(config, app, process, template)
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


async def propose(
    config: Config, name: str, process: str, changes: Sequence[Change], template: str | None = None
) -> Proposal:
    """Proposes changes to the mapping of an app or a template. They are to the resolved mapping."""
    draft, owner = Draft.of(config.path), _owner(config, name, template)
    if not changes:
        return Proposal(draft)
    templates = Templates(draft.data)
    apps = templates.heirs(owner[1]) if owner[0] == "templates" else [name]
    wanted = _wanted(mapping_of(config, name, process, template), changes)
    draft = draft.with_value(owner, _applied(templates, owner, draft.value(owner), process, wanted))
    try:
        candidate, notes = draft.config(), list[str]()
    except ConfigError as error:  # such as an app's `without` that names a removed entry
        raise ConfigError(f"That would break the config:\n{error}\nNothing was changed.") from None
    for app in apps:
        entries = mapping_of(candidate, app, process)
        if own := [c.name for c in changes if getattr(entries.get(c.name), c.field, None) != c.new]:
            notes.append(f"{app} keeps its own setting of {listed(list(dict.fromkeys(own)))}.")
        if any(change.field != "label" for change in changes):
            check = await check_expressions(candidate, app)
            if check.problems:
                whose = [] if owner[0] == "apps" else [f"In {app}, which extends {owner[1]}:"]
                raise WatcherdError("\n".join([*whose, *check.problems, "Nothing was changed."]))
            notes += check.unchecked
    return Proposal(draft, tuple(changes), tuple(dict.fromkeys(notes)), tuple(apps))


def mapping_of(
    config: Config, name: str, process: str, template: str | None = None
) -> dict[str, MappingConfig]:
    """Gives the entries of an app's or a template's mapping, with those that it inherits."""
    section, owner = _owner(config, name, template)
    if section == "apps":
        settings: EnrichConfig = getattr(config.apps[owner], process)
    else:
        written = config.templates[owner].get(process)
        mapping = written.get("mapping") if isinstance(written, dict) else None
        settings = EnrichConfig.model_validate({"mapping": mapping})
    return {entry.name: entry for entry in settings.mapping}


def _owner(config: Config, name: str, template: str | None) -> tuple[str, str]:
    """Gives the section and name of what a mapping belongs to. An app goes before a template."""
    if name not in config.apps and name not in config.templates:
        raise UsageError(
            no_such(
                "app or template" if config.templates else "app",
                name,
                {**config.apps, **config.templates},
            )
        )
    if template is None:
        return ("apps" if name in config.apps else "templates"), name
    if template not in config.templates:
        raise UsageError(no_such("template", template, config.templates))
    return "templates", template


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


_Values = dict[str, str]  # an entry's label and function, where it has them


def _wanted(entries: Mapping[str, MappingConfig], changes: Iterable[Change]) -> dict[str, _Values]:
    """Gives what each column that changes is to have in the end."""
    wanted: dict[str, dict[str, str | None]] = {}
    for change in changes:
        old = {field: getattr(entries.get(change.name), field, None) for field in FIELDS}
        wanted.setdefault(change.name, old)[change.field] = change.new
    return {name: {k: v for k, v in one.items() if v} for name, one in wanted.items()}


def _applied(
    templates: Templates, owner: Where, own: Any, process: str, wanted: Mapping[str, _Values]
) -> dict[str, Any]:
    """Returns an app's or a template's settings, changed so that they resolve to `wanted`.

    Only what differs from its templates is written, and what it loses of theirs goes in `without`.
    """
    settings, start = dict(own or {}), f"{process}.mapping."
    paths = settings.get("without") or []
    paths = [paths] if isinstance(paths, str) else paths
    without = [
        p
        for p in paths
        if p.lower().removeprefix(start).partition(".")[0] not in wanted
        or not p.lower().startswith(start)
    ]
    bare = {"extends": settings.get("extends"), "without": without}
    inherited = _by_name(templates.resolve(owner, bare).plain().get(process))
    entries = _by_name(section := settings.get(process))
    for name, values in wanted.items():
        theirs, entry = inherited.get(name, {}), entries.setdefault(name, {"name": name})
        for field in FIELDS:
            if field not in values or _says(theirs, field, values[field]):
                entry.pop(field, None)
            elif not _says(entry, field, values[field]):
                entry[field] = values[field]
        lost = [
            f"{start}{name}.{f}" for f in FIELDS if theirs.get(f) is not None and f not in values
        ]
        without += lost if values or not lost else [f"{start}{name}"]
        if entry.keys() == {"name"}:
            del entries[name]
    if list(entries.values()) != list(_by_name(section).values()):
        # `false` is spelled out, to make room for a mapping.
        keeps_switch = section is False or (section is True and settings.get("extends"))
        others = (
            section if isinstance(section, dict) else {"enabled": section} if keeps_switch else {}
        )
        settings[process] = others | {"mapping": list(entries.values())}
    if without != paths:
        settings["without"] = without
    return {key: value for key, value in settings.items() if key != "without" or value}


def _by_name(section: Any) -> dict[str, dict[str, Any]]:
    mapping = section.get("mapping") if isinstance(section, dict) else None
    return {entry["name"].lower(): dict(entry) for entry in mapping or ()}


def _says(entry: Mapping[str, Any], field: str, value: str) -> bool:
    """Says whether an entry as it is written has that value, once it is read."""
    if entry.get(field) is None:
        return False
    return bool(
        getattr(MappingConfig.model_validate({"name": "x", field: entry[field]}), field) == value
    )
