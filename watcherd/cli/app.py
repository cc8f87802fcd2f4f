"""Assembles the watcherctl program from its commands."""

import gc
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from watcherd.cli.terminal import Version, program, run_program
from watcherd.errors import UsageError

# By module of `commands/`, in the order of the help.
COMMANDS = {
    "demo": ["demo"],
    "init": ["init"],
    "load": ["load"],
    "check": ["check"],
    "environment": ["environment"],
    "notify": ["notify"],
    "status": ["status", "rebuild"],
    "console": ["console"],
    "access": ["actions", "token"],
    "backup": ["backup"],
    "watchers": ["list", "pause", "resume", "poll", "reset"],
    "days": ["days", "skip", "resend", "accept"],
    "backfill": ["run"],
    "runs": ["runs", "logs", "retry", "cancel"],
    "wait": ["wait"],
    "deploy": ["deploy", "rollback", "adopt", "versions", "jobs"],
    "erase": ["erase", "scrub"],
    "report": ["report"],
    "query": ["query"],
    "tables": ["tables"],
    "ddl": ["ddl"],
    "mapping": ["mapping"],
    "classifications": ["classifications"],
    "audit": ["audit"],
    "dataflows": ["dataflows"],
    "profile": ["profile"],
}
# These reach the state only through `transport_of`.
REMOTE_COMMANDS = (
    *("status", "list", "pause", "resume", "poll", "reset", "days", "skip", "resend", "accept"),
    *("jobs", "run", "runs", "logs", "retry", "cancel", "rebuild", "wait"),
    *("deploy", "rollback", "versions", "adopt", "audit", "report", "dataflows", "actions"),
)
_WITHOUT_LOGS = ("query", "tables")  # they log nothing, and structlog is slow to import
_SHARED_OPTIONS = ("--config", "-c", "--url", "--ca-file")
_YOUNG_OBJECTS = 100_000  # at Python's 700, the garbage collector slows every import


@cache
def commands_in(module: str) -> Mapping[str, Any]:
    part = program()
    part.add_typer(import_module(f"watcherd.cli.commands.{module}").commands)
    return typer.main.get_group(part).commands


class _LazyCommands(Mapping[str, Any]):
    """Imports a command when it is asked for, so that none pays for the others' imports."""

    def __init__(self) -> None:
        self._modules = {name: module for module, names in COMMANDS.items() for name in names}

    def __getitem__(self, name: str) -> Any:
        return commands_in(self._modules[name])[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _LazyCommands()
        super().__init__(**settings)


app = program()


@app.callback(cls=_Group)
def watcherctl(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", envvar="WATCHERD_CONFIG", help="The config file."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Ask this daemon, with WATCHERD_TOKEN."),
    ] = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(envvar="WATCHERD_CA_FILE", metavar="FILE", help="A private CA, for --url."),
    ] = None,
    _: Version = False,
) -> None:
    """Look at and steer watcherd. It works on the state, with the daemon up or down."""
    context.obj = config
    if context.invoked_subcommand not in _WITHOUT_LOGS:
        from watcherd.logs import configure_logging

        configure_logging(logging.WARNING)
    if url is None:
        return
    if context.invoked_subcommand not in REMOTE_COMMANDS:
        raise UsageError(
            f"`{context.invoked_subcommand}` needs the daemon's machine, so it does not work with"
            f" --url. These do: {', '.join(REMOTE_COMMANDS)}."
        )
    from watcherd.cli.transports.remote import Remote

    context.meta["remote"] = partial(Remote, url, os.environ.get("WATCHERD_TOKEN"), ca_file)


def _shared_options_first(arguments: list[str]) -> list[str]:
    """Moves `--config` and `--url` to the front, since people as often write them last."""
    shared, rest, words = [], [], iter(arguments)
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word in _SHARED_OPTIONS:
            shared += [word, next(words, "")]
        elif word.startswith("--") and word.partition("=")[0] in _SHARED_OPTIONS:
            shared.append(word)
        else:
            rest.append(word)
    return shared + rest


def main() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    run_program(app, _shared_options_first(sys.argv[1:]))
