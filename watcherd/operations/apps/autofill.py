"""Fills in from Adobe an app's labels, its channels' names, and its variables' types."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from watcherd.config.model import Config
from watcherd.config.sections.apps import AppConfig
from watcherd.config.sections.connections import AdobeConfig
from watcherd.config.sections.enrich import MAX_LABEL_LENGTH
from watcherd.connections.adobe.client import AdobeError, open_adobe
from watcherd.connections.adobe.replies import Variable
from watcherd.connections.adobe.suites import fetch_channels, fetch_variables
from watcherd.contract.spec import Weekday
from watcherd.errors import UsageError
from watcherd.operations.apps.mapping import Change, Proposal, default_columns, mapping_of, propose

# What Adobe calls a variable that no one has named.
_UNNAMED = re.compile(
    r"((custom (conversion|insight|traffic|event)|evar|prop|event|list( ?var(iable)?)?) ?\d+)?",
    re.I,
)
_METRIC_TYPES = {"int": "counter", "decimal": "numeric", "currency": "currency"}  # by Adobe's word


@dataclass(frozen=True)
class Filling:
    labels: list[Change]
    settings: dict[str, object]  # by key of the app: its new value, or the entries to add to it
    setting_changes: list[Change]  # the same, for people
    functions: dict[str, str]  # by column: what it holds
    kept: dict[str, str]  # by column that has the user's own entry: Adobe's name for its variable
    notes: list[str]  # what could not be fetched

    @property
    def remarks(self) -> list[str]:
        kept = self.kept.items()
        own = (
            f"{column} keeps your entry. Adobe calls its variable: {name}" for column, name in kept
        )
        return [*own, *self.notes]


async def fetch_filling(
    config: Config,
    app: str,
    process: str,
    connection: str | None,
    week_start: Weekday | None,
    template: str | None = None,
) -> Filling:
    """Fetches labels for a process's custom columns, and the app's settings that Adobe knows.

    Each variable has a fixed column, so only labels change: the built-in function is faster than a
    mapped one.
    """
    if app in config.templates and app not in config.apps:
        raise UsageError(f"Name an app whose suite has the labels, and add --template {app}.")
    settings, entries = config.app(app), mapping_of(config, app, process, template)
    if not settings.watcher:
        raise UsageError(f"'{app}' only audits, so it has no columns to label.")
    async with open_adobe(_connection(config, app, connection)) as adobe:
        variables, notes = await fetch_variables(adobe, config.audited_suite(app)), []
        try:
            channels = await fetch_channels(adobe, config.audited_suite(app))
        except AdobeError as error:  # it needs a right of its own
            channels, notes = {}, [f"The channels' names were not fetched. {error}"]
    names = {key: one.name or one.title or "" for key, one in variables.items()}
    homes = await _columns_by_variable(process)
    changes, functions, kept = [], {}, {}
    for variable, column in homes.items():
        label, entry = _label(names.get(variable, "")), entries.get(column)
        if label is None or (entry and entry.label == label):
            continue
        if entry and (entry.label or not _reads_only(entry.function or "", variable)):
            kept[column] = label
            continue
        changes.append(Change(column, "label", None, label))
        built_in = variable if variable.startswith("event") else f"post_{variable}"
        functions[column] = (entry and entry.function) or built_in
    found = list(_settings(settings, variables, channels, week_start))
    values = {key: value for key, value, _ in found}
    return Filling(changes, values, [c for *_, own in found for c in own], functions, kept, notes)


async def propose_autofill(
    config: Config, app: str, process: str, filling: Filling, template: str | None = None
) -> Proposal:
    """Proposes the filling. A template takes only the labels: the rest are facts of one suite."""
    proposal = await propose(config, app, process, filling.labels, template)
    draft, apps = proposal.draft, (*proposal.apps, *([app] if filling.settings else []))
    for key, value in filling.settings.items():
        keys = ("apps", app, key)
        if isinstance(value, dict):
            value = (draft.value(keys) or {}) | value
        draft = draft.with_value(keys, value)
    changes = (*proposal.changes, *filling.setting_changes)
    return replace(proposal, draft=draft, changes=changes, apps=tuple(dict.fromkeys(apps)))


def _settings(
    app: AppConfig,
    variables: Mapping[str, Variable],
    channels: Mapping[int, str],
    week_start: Weekday | None,
) -> Iterator[tuple[str, object, list[Change]]]:
    """Yields each setting that changes, with its new value or entries, and the changes.

    A channel that the user has named keeps that name, and an eVar that Adobe does not list stays
    as it is set.
    """
    named = {key: label for key, name in sorted(channels.items()) if (label := _label(name))}
    added = {key: name for key, name in named.items() if key not in app.marketing_channels}
    if added and app.enrich:
        own = [Change(f"channel {key}", "value", None, name) for key, name in added.items()]
        yield "marketing_channels", added, own
    evars = {int(key[4:]): one for key, one in variables.items() if key.startswith("evar")}
    old = sorted(set(app.merchandising_evars))
    new = sorted({*old} - evars.keys() | {n for n in evars if evars[n].merchandising_syntax})
    if new != old:
        key = "merchandising_evars"
        yield key, new, [Change(key, "value", str(old), str(new))]
    types = {
        key: kind
        for key, one in variables.items()
        if key.startswith("event") and _label(one.name or one.title or "")
        if (kind := _METRIC_TYPES.get((one.type or "").lower())) and key not in app.metric_types
    }
    if types:
        yield "metric_types", types, [Change(key, "type", None, one) for key, one in types.items()]
    if week_start and week_start != app.week_start:
        yield "week_start", week_start, [Change("week_start", "value", app.week_start, week_start)]


async def _columns_by_variable(process: str) -> dict[str, str]:
    """Maps each variable to its column, by the label that a default column has."""
    defaults = await default_columns(process)
    homes = {column.label: name for name, column in defaults.items() if column.label}
    lists = (name for name in defaults if name.startswith("list_var"))
    return homes | {name.replace("list_var", "mvvar"): name for name in lists}


def _connection(config: Config, app: str, name: str | None) -> AdobeConfig:
    own = config.apps[app].audit or config.watchers[config.apps[app].watcher].adobe
    if name := name or (own.connection if own else None):
        return config.adobe(name)
    known = [one for one in config.connections.values() if isinstance(one, AdobeConfig)]
    if len(known) == 1:
        return known[0]
    raise UsageError(
        "Choose an adobe_api connection with --connection."
        if known
        else "Add a connection of type adobe_api to the config, to fetch the names with."
    )


def _label(name: str) -> str | None:
    label = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", name).split())[:MAX_LABEL_LENGTH]
    return None if _UNNAMED.fullmatch(label) else label


def _reads_only(function: str, variable: str) -> bool:
    """Says whether a user's function reads only that variable, so that Adobe's name still fits."""
    text = re.sub(r"(?:cust_metric|event_value\(\s*)(\d+)", r"event\1", function.lower())
    text = text.replace("list_var", "mvvar")
    return set(re.findall(r"(?:evar|prop|mvvar|event)\d+", text)) == {variable}
