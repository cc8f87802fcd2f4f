"""Defines the `profile` command."""

import asyncio
import json
from typing import Annotated, Any

import typer

from watcherd.cli.context import AsJson, config_of, console, print_json, print_table
from watcherd.errors import WatcherdError
from watcherd.text.wording import counted

commands = typer.Typer()


@commands.command()
def profile(
    context: typer.Context,
    namespace: Annotated[str, typer.Argument(help="ECID, AAID, or one of your own.")],
    id_: Annotated[str, typer.Argument(metavar="ID", help="The identity's value.")],
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most events to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show what the profile store has under an identity."""
    from watcherd.operations.data.query import look_up

    found = asyncio.run(look_up(config_of(context), namespace, id_, limit))
    if not found.events_found:
        raise WatcherdError(f"The profile store has no event under {namespace} {id_}.")
    if as_json:
        print_json(found)
        return
    print_table(("namespace", "id"), ((one.namespace, one.id) for one in found.identities))
    console.print("\nLatest attributes")
    print_table(
        ("field", "value", "seen, UTC"),
        ((a.path, _as_text(a.value), f"{a.seen_at:%Y-%m-%d %H:%M:%S}") for a in found.attributes),
    )
    console.print(f"\nThe latest {len(found.events):,} of {counted(found.events_found, 'event')}")
    print_table(("timestamp", "suite", "page or link", "commerce", "_id"), map(_row, found.events))


def _row(event: dict[str, Any]) -> tuple[object, ...]:
    web = event.get("web", {})
    place = web.get("webPageDetails", {}).get("name") or web.get("webInteraction", {}).get("name")
    measures = ", ".join(name for name, one in event.get("commerce", {}).items() if "value" in one)
    return event["timestamp"], event["report_suite"], place, measures, event["_id"]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
