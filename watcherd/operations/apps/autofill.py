"""Labels an app's custom columns with the names that their variables have in Adobe."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from watcherd.config.model import Config
from watcherd.config.sections.connections import AdobeConfig
from watcherd.config.sections.enrich import MAX_LABEL_LENGTH
from watcherd.connections.adobe.client import open_adobe
from watcherd.connections.adobe.suites import fetch_names
from watcherd.contract.access import Credentials
from watcherd.contract.reading import DefaultsReply, DefaultsRequest
from watcherd.contract.spec import Weekday
from watcherd.errors import UsageError
from watcherd.operations.apps.mapping import Change, Proposal, propose
from watcherd.runs.spark.tools import call_tool

# What Adobe calls a variable that no one has named.
_UNNAMED = re.compile(r"((custom (conversion|insight|traffic|event)|evar|prop|event) ?\d+)?", re.I)


@dataclass(frozen=True)
class Filling:
    proposal: Proposal
    functions: dict[str, str]  # by column: what it holds
    kept: dict[str, str]  # by column that has the user's own entry: Adobe's name for its variable


async def propose_autofill(
    config: Config, app: str, process: str, connection: str | None, week_start: Weekday | None
) -> Filling:
    """Proposes labels for a process's custom columns, from their variables' names in Adobe.

    Each variable has a fixed column, so only labels change: the built-in function is faster than a
    mapped one.
    """
    settings = config.app(app)
    entries = {entry.name: entry for entry in getattr(settings, process).mapping}
    if not settings.watcher:
        raise UsageError(f"'{app}' only audits, so it has no columns to label.")
    async with open_adobe(_connection(config, app, connection)) as adobe:
        names = await fetch_names(adobe, config.audited_suite(app))
    homes = await _columns_by_variable(process, names)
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
    proposal = await propose(config, app, process, changes)
    if week_start and week_start != settings.week_start:
        proposal = replace(
            proposal,
            draft=proposal.draft.with_value(("apps", app, "week_start"), week_start),
            changes=(
                *proposal.changes,
                Change("week_start", "value", settings.week_start, week_start),
            ),
        )
    return Filling(proposal, functions, kept)


async def _columns_by_variable(process: str, named: Iterable[str]) -> dict[str, str]:
    """Maps each variable to its column, by the label that a default column has."""
    request = DefaultsRequest(process=process)
    defaults = await call_tool("default_columns", request, DefaultsReply, Credentials())
    homes = {column.label: column.name for column in defaults.columns if column.label}
    if "event1" in homes:  # those past the default columns come when they are labelled
        events = (name for name in named if re.fullmatch(r"event(\d{1,3}|1000)", name))
        homes |= {name: name.replace("event", "cust_metric") for name in events}
    return homes


def _connection(config: Config, app: str, name: str | None) -> AdobeConfig:
    audit = config.apps[app].audit
    if name := name or (audit.connection if audit else None):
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
    return set(re.findall(r"(?:evar|prop|event)\d+", text)) == {variable}
