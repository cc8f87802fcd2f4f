"""Defines the `deploy`, `rollback`, `adopt`, `versions` and `jobs` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from watcherd.cli.choosing import AppNames, Every, Tags, apps_of, choice_of
from watcherd.cli.commands.runs import follow
from watcherd.cli.context import AsJson, Yes, confirm, console, plain, print_json, print_table
from watcherd.cli.state import found_workspace, transport_of
from watcherd.cli.transports.base import Transport
from watcherd.clock import show_time
from watcherd.errors import WatcherdError
from watcherd.operations.apps.choosing import Choice
from watcherd.operations.workspace import Workspace
from watcherd.text.wording import counted, listed
from watcherd.web.api import overview

if TYPE_CHECKING:
    from watcherd.operations.apps.effects import Effect
    from watcherd.web.api.deploys import Action, Plan

commands = typer.Typer()
Rebuild = Annotated[bool, typer.Option("--rebuild", help="Then build every stored date again.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")]


@commands.command()
def deploy(
    context: typer.Context,
    names: AppNames = None,
    tags: Tags = None,
    every: Every = False,
    rebuild: Rebuild = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Put the edited app in production. It first shows what changes."""
    transport, choice = transport_of(context, Workspace.open), choice_of(names, tags, every)
    _offer(transport, "deploy", choice, rebuild=rebuild, dry_run=dry_run, yes=yes, agreed=True)


@commands.command()
def rollback(
    context: typer.Context,
    names: AppNames = None,
    tags: Tags = None,
    every: Every = False,
    rebuild: Rebuild = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    weaken_privacy: Annotated[
        bool, typer.Option("--weaken-privacy", help="Agree that it drops or hashes less.")
    ] = False,
) -> None:
    """Put production back to the app's version before. The config file stays as it is."""
    transport, choice = transport_of(context, found_workspace), choice_of(names, tags, every)
    # A person who answers the prompt has just read the privacy warning. A script that passes --yes
    # has not.
    agreed = weaken_privacy or not yes
    _offer(transport, "rollback", choice, rebuild=rebuild, dry_run=dry_run, yes=yes, agreed=agreed)


@commands.command()
def adopt(context: typer.Context, app: str, yes: Yes = False) -> None:
    """Give an app the tables in its store, as they are."""
    from watcherd.web.api import deploys

    transport = transport_of(context, Workspace.open)
    if not (causes := transport.ask(deploys.plan_adoption, app=app)):
        console.print(f"Nothing stops '{app}' from writing its tables.")
        return
    for cause in causes:
        console.print(plain(cause))
    confirm(f"Give '{app}' these tables all the same?", yes)
    console.print(transport.ask(deploys.adopt, app=app).message)


@commands.command()
def versions(context: typer.Context, app: str, as_json: AsJson = False) -> None:
    """List an app's deployed versions."""
    from watcherd.web.api import deploys

    found = transport_of(context, found_workspace).ask(deploys.list_versions, app=app)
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
    print_table(["Version", "Deployed", "Restored by a rollback", ""], rows)


@commands.command()
def jobs(context: typer.Context, as_json: AsJson = False) -> None:
    """List the jobs, including each app's implied one."""
    found = transport_of(context, Workspace.find).ask(overview.list_jobs)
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
    transport: Transport,
    action: "Action",
    choice: Choice,
    *,
    rebuild: bool,
    dry_run: bool,
    yes: bool,
    agreed: bool,
) -> None:
    """Shows one plan for the chosen apps, asks once, and changes all of them or none.

    `agreed` says whether they may drop or hash less than production does.
    """
    from watcherd.web.api import deploys

    plan, apply = (
        (deploys.plan_deploys, deploys.deploy_apps)
        if action == "deploy"
        else (deploys.plan_rollbacks, deploys.rollback_apps)
    )
    apps = apps_of(transport, choice, "deploy" if action == "deploy" else "read")
    joint = transport.ask(plan, app=apps, rebuild=rebuild)
    plans = {one.app: one for one in joint.plans}
    for app in apps:
        if app not in plans:
            console.print(f"Production already runs '{app}' as it is edited.")
    for one in joint.plans:
        _print_plan(one, has_heading=not choice.is_one)
    if joint.refusals:
        raise WatcherdError("\n".join(joint.refusals))
    if not rebuild and any(table.dates for one in joint.plans for table in one.impact.tables):
        console.print("Stored dates stay as they were built, until you run them or pass --rebuild.")
    exposing = [one for one in joint.plans if one.privacy_warning]
    for one in exposing:
        whose = "" if choice.is_one else f"{one.app}: "
        console.print(plain(f"{whose}{one.privacy_warning}"), style="bold red")
    if dry_run or not plans:
        return
    weakening = f", and weaken {'its ' * (len(plans) == 1)}privacy" if exposing else ""
    confirm(
        f"Change production's {listed([f'{app!r}' for app in plans], len(plans))}{weakening}?", yes
    )
    done = transport.ask(apply, app=apps, rebuild=rebuild, weaken_privacy=agreed, key=joint.key)
    console.print(done.message)
    if done.runs:
        follow(transport, done.runs)


def _print_plan(plan: "Plan", *, has_heading: bool) -> None:
    if has_heading:
        console.print(plan.app, style="bold")
    for line in plan.difference:
        console.print(plain(line), style={"+": "green", "-": "red"}.get(line[0]))
    for sentence in (*map(_describe, plan.effects), *plan.impact.unchecked):
        console.print(plain(sentence))
    for clash in plan.impact.clashes:
        console.print(plain(clash), style="yellow")
    if has_heading:
        console.print()


def _describe(effect: "Effect") -> str:
    dates = f" ({counted(effect.dates, 'date')})" if effect.dates else ""
    return f"{effect.table}{dates}: {'; '.join(effect.changes) or 'the same'}"
