from datetime import timedelta

from aiohttp.test_utils import TestClient, TestServer
from sqlalchemy import event

from benchmarks.history import build_history
from watcherd.clock import utc_now
from watcherd.operations.overview.console import read_token
from watcherd.operations.overview.standings import yesterdays
from watcherd.operations.watchers.day_details import day_details
from watcherd.state.tables import DeliveryRow, LoadRow, StoredDayRow
from watcherd.web.server import build_app


async def sqlite_steps(workspace):
    """The work that SQLite does for the overview and /status, in tens of instructions."""
    steps = []
    workspace.state.engine.dispose()
    event.listen(
        workspace.state.engine,
        "connect",
        lambda connection, _: connection.set_progress_handler(lambda: steps.append(1), 10),
    )
    headers = {"Authorization": f"Bearer {read_token(workspace)}"}
    server = TestServer(build_app(workspace, lambda: None))
    async with TestClient(server, headers=headers, raise_for_status=True) as client:
        assert "all built" in await (await client.get("/")).text()
        await client.get("/status")
    return len(steps)


async def test_a_longer_history_makes_no_more_work(tmp_path):
    short = await sqlite_steps(build_history(tmp_path / "short", 3, 8))
    long = await sqlite_steps(build_history(tmp_path / "long", 3, 200))
    assert long < 1.1 * short


def test_a_day_is_built_only_while_every_delivery_is_in_every_table(tmp_path):
    workspace, day = build_history(tmp_path, 4, 2), utc_now().date() - timedelta(days=1)
    period = f"{day}T05"
    with workspace.state.writing() as session:
        session.get(DeliveryRow, ("suite001", period)).fingerprint = "resent"
        session.get(LoadRow, ("suite002", period)).event_counts = None
        copy = session.get(StoredDayRow, ("suite002", day))
        copy.stored = copy.stored | {"behind": ["event"]}
        session.get(LoadRow, ("suite003", period)).status = "damaged"

    found = yesterdays(workspace, workspace.config)
    states = [one.tables[name] for name, one in found.items()]
    assert states == ["built", "unbuilt", "unbuilt", "set_aside"]
    accounts = [day_details(workspace, name, day).accounts[name] for name in found]
    assert [(one.delivered, one.not_loaded, one.not_built, one.events) for one in accounts] == [
        (24_000, 0, 0, 24_000),
        (24_000, 1000, 0, 23_000),
        (24_000, 0, 1000, 23_000),
        (24_000, 1000, 0, 23_000),
    ]


async def test_a_whole_day_says_that_a_delivery_is_set_aside(tmp_path):
    workspace, day = build_history(tmp_path, 2, 2), utc_now().date() - timedelta(days=1)
    with workspace.state.writing() as session:
        session.get(LoadRow, ("suite001", f"{day}T05")).status = "damaged"
    headers = {"Authorization": f"Bearer {read_token(workspace)}"}
    server = TestServer(build_app(workspace, lambda: None))
    async with TestClient(server, headers=headers, raise_for_status=True) as client:
        replies = [await client.get(f"/watchers/suite00{n}/days/{day}") for n in (0, 1)]
        assert ["is set aside" in await reply.text() for reply in replies] == [False, True]
