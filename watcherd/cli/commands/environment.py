"""Defines the `environment` command."""

from typing import Annotated

import typer

from watcherd.cli.context import config_of, console
from watcherd.cli.state import recording_if_possible
from watcherd.cli.terminal import run_until_stopped

commands = typer.Typer()


@commands.command()
def environment(
    context: typer.Context,
    runtime: Annotated[str, typer.Argument(help="A runtime with a `service`.")] = "default",
    again: Annotated[bool, typer.Option("--again", help="Build it even if it is there.")] = False,
) -> None:
    """Build and upload what a managed Spark service needs."""
    from watcherd.operations.runs.environment import build_environment

    def say(text: str) -> None:
        console.print(f"{text}...", markup=False)

    config = config_of(context)
    with recording_if_possible(config, "build environment", runtime):
        built = run_until_stopped(build_environment(config, runtime, again=again, on_progress=say))
    what = "It is already at" if built.size is None else f"Uploaded {built.size / 1e6:,.1f} MB to"
    console.print(f"{what} {built.uri}", markup=False, soft_wrap=True)
    console.print("To try it, run: watcherctl check")
