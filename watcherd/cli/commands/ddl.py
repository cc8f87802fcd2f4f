"""Defines the `ddl` command, which prints what another engine needs to read tables in place."""

import asyncio
import sys
from typing import Annotated

import typer

from watcherd.cli.choosing import AppNames, Every, Tags, choice_of
from watcherd.cli.context import config_of
from watcherd.contract.publish import DEFAULT_VOLUME, Engine
from watcherd.operations.workspace import Workspace

commands = typer.Typer()


@commands.command()
def ddl(
    context: typer.Context,
    engine: Annotated[
        Engine, typer.Option("--for", case_sensitive=False, help="The engine that is to read.")
    ],
    apps: AppNames = None,
    tags: Tags = None,
    every: Every = False,
    schema: Annotated[
        str | None, typer.Option(help="The schema to register in; else the current one.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Include tb_raw and tb_rejects.")] = False,
    read_as: Annotated[
        str | None,
        typer.Option(help="BigQuery's connection; Snowflake's role on S3, or tenant on Azure."),
    ] = None,
    volume: Annotated[
        str | None, typer.Option(help=f"Snowflake's external volume; else {DEFAULT_VOLUME}.")
    ] = None,
) -> None:
    """Print SQL or dbt sources that register apps' tables."""
    from watcherd.operations.data.ddl import registration

    config = Workspace.find(config_of(context)).production()
    choice = choice_of(apps, tags, every)
    asking = registration(
        config, choice, engine, schema=schema, with_raw=raw, read_as=read_as, volume=volume
    )
    text, notices = asyncio.run(asking)
    print(text)
    for notice in notices:
        print(notice, file=sys.stderr)
