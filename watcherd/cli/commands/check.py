"""Defines the `check` command."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from watcherd.cli.context import AsJson, config_of, console, plain, print_json
from watcherd.cli.terminal import run_until_stopped

if TYPE_CHECKING:
    from watcherd.config.model import Config
    from watcherd.operations.check.installation import Finding

commands = typer.Typer()
_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


@commands.command()
def check(
    context: typer.Context,
    apps: Annotated[
        list[str] | None,
        typer.Argument(metavar="[APP]...", help="Only show these, with what they inherit."),
    ] = None,
    resolved: Annotated[
        bool, typer.Option("--resolved", help="Only show every app, with what it inherits.")
    ] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Reach nothing; for CI.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try all that the config names, Java and expressions too."""
    from watcherd.operations.check import installation

    config = config_of(context)
    if apps or resolved:
        _show_resolved(config, apps or list(config.apps), as_json)
        return
    findings = []

    async def gather() -> None:
        async for finding in installation.check(config, offline=offline):
            findings.append(finding)
            if not as_json:
                _print(finding)

    run_until_stopped(gather())
    if as_json:
        print_json(findings)
    raise typer.Exit(int(any(finding.status == "failed" for finding in findings)))


def _show_resolved(config: "Config", apps: list[str], as_json: bool) -> None:
    from watcherd.operations.check.inheritance import resolved_apps, resolved_text

    if as_json:
        print_json(resolved_apps(config, apps))
    else:
        console.print(plain(resolved_text(config, apps)), soft_wrap=True)


def _print(finding: "Finding") -> None:
    mark = Text(f"{finding.status:<8}", _STYLES[finding.status])
    console.print(Text.assemble(mark, plain(f"{finding.subject}: {finding.message}")))
    for detail in finding.details:
        console.print(plain(f"          {detail}"))
