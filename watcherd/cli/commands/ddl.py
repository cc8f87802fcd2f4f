"""Defines the `ddl` command, which prints what another engine needs to read tables in place."""

import asyncio
from typing import Annotated

import typer

from watcherd.cli.context import config_of
from watcherd.contract.publish import Engine
from watcherd.operations.workspace import Workspace

commands = typer.Typer()


@commands.command()
def ddl(
    context: typer.Context,
    app: str,
    engine: Annotated[
        Engine, typer.Option("--for", case_sensitive=False, help="The engine that is to read.")
    ],
    schema: Annotated[
        str | None, typer.Option(help="The schema to register in; else the current one.")
    ] = None,
) -> None:
    """Print SQL or dbt sources that register an app's tables."""
    from watcherd.operations.data.query import registration

    config = Workspace.find(config_of(context)).production()
    print(asyncio.run(registration(config, app, engine, schema)))
