"""Defines the `deploy`, `rollback`, `adopt`, `versions` and `jobs` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from watcherd.cli.commands.runs import follow
from watcherd.cli.context import (
    AsJson,
    Yes,
    config_of,
    confirm,
    console,
    found_workspace_of,
    plain,
    print_json,
    print_table,
    workspace_of,
)
from watcherd.cli.terminal import run_until_stopped
from watcherd.clock import show_time
from watcherd.operations.workspace import Workspace
from watcherd.text.wording import counted

if TYPE_CHECKING:
    from watcherd.operations.apps.deploying import Change
    from watcherd.operations.apps.effects import Effect

commands = typer.Typer()
Rebuild = Annotated[bool, typer.Option("--rebuild", help="Then build every stored date again.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")]


@commands.command()
def deploy(
    context: typer.Context,
    app: str,
    rebuild: Rebuild = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Put the edited app in production. It first shows what changes."""
    from watcherd.operations.apps.deploying import plan_deploy

    workspace = workspace_of(context)
    if change := run_until_stopped(plan_deploy(workspace, app)):
        _offer(workspace, change, rebuild=rebuild, dry_run=dry_run, yes=yes, weaken_privacy=True)
    else:
        console.print(f"Production already runs '{app}' as it is edited.")


@commands.command()
def rollback(
    context: typer.Context,
    app: str,
    rebuild: Rebuild = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    weaken_privacy: Annotated[
        bool, typer.Option("--weaken-privacy", help="Agree that it drops or hashes less.")
    ] = False,
) -> None:
    """Put production back to the app's version before. The config file stays as it is."""
    from watcherd.operations.apps.deploying import plan_rollback

    workspace = found_workspace_of(context)
    change = run_until_stopped(plan_rollback(workspace, app))
    # A person who answers the prompt has just read the privacy warning. A script that passes --yes
    # has not.
    agreed = weaken_privacy or not yes
    _offer(workspace, change, rebuild=rebuild, dry_run=dry_run, yes=yes, weaken_privacy=agreed)


@commands.command()
def adopt(context: typer.Context, app: str, yes: Yes = False) -> None:
    """Give an app the tables in its store, as they are."""
    from watcherd.operations.apps import adopting

    workspace = workspace_of(context)
    if not (causes := run_until_stopped(adopting.what_stops(workspace, app))):
        console.print(f"Nothing stops '{app}' from writing its tables.")
        return
    for cause in causes:
        console.print(plain(cause))
    confirm(f"Give '{app}' these tables all the same?", yes)
    run_until_stopped(adopting.adopt(workspace, app))
    console.print(f"'{app}' owns its tables, and its runs go on.")


@commands.command()
def versions(context: typer.Context, app: str, as_json: AsJson = False) -> None:
    """List an app's deployed versions."""
    from watcherd.operations.apps import deploying

    found = deploying.versions(found_workspace_of(context), app)
    if as_json:
        print_json(found)
        return
    rows = [
        (
            v.version,
            show_time(v.created_at),
            show_time(v.restored_at),
            "production" if v.live else "",
        )
        for v in found
    ]
    print_table(["Version", "Deployed", "Rolled back to", ""], rows)


@commands.command()
def jobs(context: typer.Context, as_json: AsJson = False) -> None:
    """List the jobs, including each app's implied one."""
    from watcherd.operations.runs.jobs import list_jobs

    found = list_jobs(config_of(context))
    if as_json:
        print_json(found)
        return
    print_table(
        ["Job", "App", "Runs", "Triggers", "Runtime", "Tags", "Description"],
        [
            (
                j.name,
                j.app,
                ", ".join(j.runs),
                "; ".join(j.triggers),
                j.runtime,
                ", ".join(j.tags),
                j.description,
            )
            for j in found
        ],
    )


def _offer(
    workspace: Workspace,
    change: "Change",
    *,
    rebuild: bool,
    dry_run: bool,
    yes: bool,
    weaken_privacy: bool,
) -> None:
    from watcherd.operations.apps.deploying import apply, refuse_unsafe

    for line in change.difference:
        console.print(plain(line), style={"+": "green", "-": "red"}.get(line[0]))
    for sentence in (*map(_describe, change.effects), *change.impact.unchecked):
        console.print(plain(sentence))
    for clash in change.impact.clashes:
        console.print(plain(clash), style="yellow")
    refuse_unsafe(change, rebuild=rebuild)
    if not rebuild and any(table.dates for table in change.impact.tables):
        console.print("Stored dates stay as they were built, until you run them or pass --rebuild.")
    if change.exposes:
        console.print(plain(change.privacy_warning), style="bold red")
    if dry_run:
        return
    weakening = ", and weaken its privacy" if change.exposes else ""
    confirm(f"Change production's '{change.app}'{weakening}?", yes)
    with workspace.state.writing() as session:
        version, run_ids = apply(
            session, workspace.config, change, rebuild=rebuild, weaken_privacy=weaken_privacy
        )
    console.print(change.outcome(version))
    if run_ids:
        follow(workspace, run_ids)


def _describe(effect: "Effect") -> str:
    dates = f" ({counted(effect.dates, 'date')})" if effect.dates else ""
    return f"{effect.table}{dates}: {'; '.join(effect.changes) or 'the same'}"
