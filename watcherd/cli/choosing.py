"""Declares the arguments by which a command takes several apps: names, `--tag` and `--all`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from watcherd.cli.transports.base import Transport
from watcherd.operations.apps.choosing import Choice
from watcherd.web.api.overview import Purpose, choose_apps

AppNames = Annotated[list[str] | None, typer.Argument(metavar="APP", help="Or --tag, or --all.")]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="Each app with this tag.")
]
Every = Annotated[bool, typer.Option("--all", help="Every app.")]


def choice_of(names: list[str] | None, tags: list[str] | None, every: bool) -> Choice:
    """Reads the three arguments. Names may also be parted by commas, which no name can hold."""
    parts = (part.strip() for name in names or () for part in name.split(","))
    return Choice(_each_once(parts), _each_once(tags or ()), every)


def apps_of(transport: Transport, choice: Choice, purpose: Purpose) -> list[str]:
    names, tags = choice.names, choice.tags
    return transport.ask(choose_apps, name=names, tag=tags, every=choice.every, purpose=purpose)


def _each_once(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, words)))
