"""Times the overview and /status with a week of history and with two years.

python -m benchmarks.console
"""

import asyncio
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from aiohttp.test_utils import TestClient, TestServer

from benchmarks.history import build_history
from benchmarks.measuring import describe_machine
from watcherd.operations.overview.console import read_token
from watcherd.web.server import build_app

WATCHERS = 200
HISTORIES = {"week": 7, "two years": 730}
PATHS = ("/", "/status")
ROUNDS = 15
MOST = 3


async def measure(folder: Path) -> dict[tuple[str, str], float]:
    """Returns median seconds. The histories take turns, so that a busy machine slows both."""
    seconds: dict[tuple[str, str], list[float]] = {}
    async with AsyncExitStack() as servers:
        clients = {}
        for name, days in HISTORIES.items():
            workspace = build_history(folder / name, WATCHERS, days)
            clients[name] = await servers.enter_async_context(
                TestClient(
                    TestServer(build_app(workspace, lambda: None)),
                    headers={"Authorization": f"Bearer {read_token(workspace)}"},
                    raise_for_status=True,
                )
            )
        for _ in range(ROUNDS):
            for path in PATHS:
                for name, client in clients.items():
                    started = time.perf_counter()
                    await (await client.get(path)).read()
                    seconds.setdefault((path, name), []).append(time.perf_counter() - started)
    return {key: median(times) for key, times in seconds.items()}


def main() -> None:
    with TemporaryDirectory() as folder:
        seconds = asyncio.run(measure(Path(folder)))
    print(f"{WATCHERS} hourly watchers, each with an app; {describe_machine()}")
    ratios = []
    for path in PATHS:
        short, long = (seconds[path, name] for name in HISTORIES)
        ratios.append(long / short)
        print(f"{path:8} a week {short:.3f} s, two years {long:.3f} s: {ratios[-1]:.2f}x")
    if max(ratios) > MOST:
        sys.exit(f"That is more than {MOST}x.")


if __name__ == "__main__":
    main()
