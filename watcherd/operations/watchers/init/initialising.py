"""Looks at a feed's folder, and writes a config that works."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from watcherd.config.sections.connections import ConnectionConfig, SourceConfig
from watcherd.config.sections.stores import StoreConfig
from watcherd.config.values import ZoneName
from watcherd.connections.opening import entry_for_url, open_connection
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.watchers.init.config_text import config_text
from watcherd.operations.watchers.init.findings import Finding, find_feeds

_SECRET_KEYS = ("password", "passphrase", "secret", "token", "account_key", "private_key")


@dataclass(frozen=True)
class InitRequest:
    url: str
    output: Path
    force: bool = False
    endpoint: str | None = None
    settings: Sequence[str] = ()  # KEY=VALUE, for the connection
    store: str = "lake"
    timezone: str | None = None


async def initialise(request: InitRequest) -> tuple[list[Finding], list[str]]:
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
    zone = request.timezone and _checked("--timezone", ZoneName, request.timezone, output)

    async with open_connection(settings) as connection:
        findings, notes = await find_feeds(connection, path, zone)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("w" if request.force else "x", encoding="utf-8") as file:
            file.write(config_text(entry, findings, request.store, zone))
    except OSError as error:
        raise WatcherdError(f"Cannot write {output}: {error.strerror}.") from None
    return findings, notes


def _setting(text: str) -> tuple[str, object]:
    key, has_value, value = (part.strip() for part in text.partition("="))
    if not has_value:
        raise UsageError("--set takes KEY=VALUE, such as --set tls=false.")
    if any(word in key for word in _SECRET_KEYS) and not value.startswith("${"):
        raise UsageError(
            f"Others can see a secret on a command line. Put it in a variable, "
            f"and pass --set '{key}=${{NAME}}' in single quotes."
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
