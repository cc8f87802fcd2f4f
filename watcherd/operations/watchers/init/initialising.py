"""Looks at a feed's folder, and writes a config that works."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from watcherd.config.file.editing import Draft
from watcherd.config.file.loading import load_config
from watcherd.config.sections.connections import AdobeConfig, ConnectionConfig, SourceConfig
from watcherd.config.sections.stores import StoreConfig
from watcherd.config.values import Currency, ZoneName
from watcherd.connections.opening import entry_for_url, open_connection
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.watchers.init.company import Company, fetch_company
from watcherd.operations.watchers.init.config_text import config_text
from watcherd.operations.watchers.init.findings import Finding, find_feeds
from watcherd.text.wording import listed

_SECRET_KEYS = ("password", "passphrase", "secret", "token", "account_key", "private_key")
_EVERY_SUITE = ""
_FROM_ENVIRONMENT = {"client_id": "${ADOBE_CLIENT_ID}", "client_secret": "${ADOBE_CLIENT_SECRET}"}


@dataclass(frozen=True)
class InitRequest:
    url: str
    output: Path
    force: bool = False
    endpoint: str | None = None
    settings: Sequence[str] = ()  # KEY=VALUE, for the connection
    store: str = "lake"
    timezones: Sequence[str] = ()  # each for all suites, or as SUITE=VALUE for one
    feeds: Sequence[int] = ()  # the ids of those chosen in Adobe
    currencies: Sequence[str] = ()  # as `timezones`


@dataclass(frozen=True)
class Account:
    """Holds what Adobe lists, and the entry under `connections` that reached it."""

    company: Company
    entry: dict[str, object]
    rows: list[tuple[str, ...]]  # the listing, with the watchers that already use each feed


async def open_account(existing: Path, settings: Sequence[str]) -> Account:
    """Lists the company's suites and feeds, and marks those that the config `existing` uses.

    It signs in with that config's `adobe_api` connection, if it has just one, or else with the
    credential in the environment. `settings`, as KEY=VALUE, override either.
    """
    config = load_config(existing) if existing.is_file() else None
    connections = config.connections if config else {}
    known = [name for name, one in connections.items() if isinstance(one, AdobeConfig)]
    entry: dict[str, object] = {"type": "adobe_api", **_FROM_ENVIRONMENT}
    if len(known) == 1:
        entry = dict(Draft.of(existing).value(("connections", known[0])))
    entry |= dict(_setting(text, "--adobe-set") for text in settings)
    connection = _checked("Adobe's connection", ConnectionConfig, entry, existing)
    company = await fetch_company(connection)
    if not str(entry["client_secret"]).startswith("${"):  # a new file must not spread it
        entry["client_secret"] = _FROM_ENVIRONMENT["client_secret"]
    return Account(company, entry, company.rows(config.watchers if config else {}))


async def initialise(
    request: InitRequest, account: Account | None = None
) -> tuple[list[Finding], list[str]]:
    """Finds the feeds at `request.url`, and writes a config for them to `request.output`.

    Returns a finding for each feed, and a sentence for each that was left out. It refuses to
    overwrite a file without `request.force`.
    """
    output = request.output
    if output.exists() and not request.force:
        raise UsageError(f"{output} exists. Name another file with --output, or pass --force.")
    entry, path = entry_for_url(request.url, request.endpoint)
    entry |= dict(map(_setting, request.settings))
    settings: SourceConfig = _checked("The connection", ConnectionConfig, entry, output)
    _checked("--store", StoreConfig, {"location": request.store}, output)
    zones = _by_suite("--timezone", ZoneName, request.timezones, output)
    currencies = _by_suite("--currency", Currency, request.currencies, output)

    async with open_connection(settings) as connection:
        findings, notes = await find_feeds(connection, path, zones.get(_EVERY_SUITE))
    if account:
        findings = _with_feeds(findings, account.company, request.feeds)
        notes += [
            f"Adobe lists no {one.frequency} feed of {one.suite}, so its watcher has no `adobe`."
            for one in findings
            if not one.feed
        ]
    findings = _with_settings(findings, zones, currencies, account.company if account else None)
    connections = {"feeds": entry} | ({"adobe": account.entry} if account else {})
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("w" if request.force else "x", encoding="utf-8") as file:
            file.write(config_text(connections, findings, request.store))
    except OSError as error:
        raise WatcherdError(f"Cannot write {output}: {error.strerror}.") from None
    return findings, notes


def _with_feeds(findings: list[Finding], company: Company, chosen: Sequence[int]) -> list[Finding]:
    """Gives each finding its feed in Adobe. If some feeds are chosen, it keeps only theirs."""
    found = [
        replace(one, feed=company.feed_for(one.suite, one.frequency, chosen)) for one in findings
    ]
    if unmatched := sorted(set(chosen) - {one.feed.id for one in found if one.feed}):
        there = listed([f"{one.suite} ({one.frequency})" for one in findings])
        raise UsageError(f"--feed {unmatched[0]} is not a feed of the deliveries there: {there}.")
    return [one for one in found if one.feed or not chosen]


def _by_suite(option: str, kind: Any, texts: Sequence[str], output: Path) -> dict[str, str]:
    """Reads an option's values, by suite in lower case. One without a suite is for all the rest."""
    values: dict[str, str] = {}
    for text in texts:
        suite, _, given = (part.strip() for part in text.rpartition("="))
        value = _checked(option, kind, given, output)
        if values.setdefault(suite.lower(), value) != value:
            raise UsageError(f"{option} has two values. Give each suite's as SUITE={value}.")
    return values


def _with_settings(
    findings: Sequence[Finding],
    zones: Mapping[str, str],
    currencies: Mapping[str, str],
    company: Company | None,
) -> list[Finding]:
    """Gives each finding the zone and the currency that the user named, or else Adobe's."""
    suites = [one.suite.lower() for one in findings]
    if unknown := sorted({*zones, *currencies} - {*suites, _EVERY_SUITE}):
        raise UsageError(f"There is no suite '{unknown[0]}' among those found: {listed(suites)}.")
    found = []
    for one, suite in zip(findings, suites, strict=True):
        given = currencies.get(suite) or currencies.get(_EVERY_SUITE)
        adobes = company.currency_of(suite) if company else None
        if given and adobes and given != adobes.upper():
            raise UsageError(f"Adobe keeps {one.suite} in {adobes}, not {given}. Omit --currency.")
        zone = zones.get(suite) or zones.get(_EVERY_SUITE)
        found.append(replace(one, given_zone=zone, currency=given or adobes))
    return found


def _setting(text: str, option: str = "--set") -> tuple[str, object]:
    key, has_value, value = (part.strip() for part in text.partition("="))
    if not has_value:
        raise UsageError(f"{option} takes KEY=VALUE, such as {option} timeout=90s.")
    if (
        key != "token_url"
        and any(word in key for word in _SECRET_KEYS)
        and not value.startswith("${")
    ):
        raise UsageError(
            f"Others can see a secret on a command line. Put it in a variable, "
            f"and pass {option} '{key}=${{NAME}}' in single quotes."
        )
    return key, {"true": True, "false": False}.get(value.lower(), value)


def _checked(what: str, kind: Any, value: object, output: Path) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value, context={"folder": output.parent})
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        key = "".join(f"{part}: " for part in first["loc"][1:])
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise UsageError(f"{what}: {key}{reason}.") from None
