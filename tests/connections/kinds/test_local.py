import asyncio
import os
import threading

import pytest

from tests.support.connections import connect, paths
from watcherd.connections.base import SourceError
from watcherd.connections.kinds.threads import MAX_LEFT_BEHIND


async def test_a_hung_mount_starves_nobody_and_leaks_few_threads(tmp_path, monkeypatch):
    dead, alive = tmp_path / "dead", tmp_path / "alive"
    for folder in (dead, alive):
        folder.mkdir()
        (folder / "a").touch()
    mounted, scandir = threading.Event(), os.scandir

    def hanging_scandir(path):
        if path == str(dead):
            mounted.wait()
        return scandir(path)

    def stuck():
        return [thread for thread in threading.enumerate() if thread.name == str(dead)]

    monkeypatch.setattr(os, "scandir", hanging_scandir)
    try:
        for _ in range(3 * MAX_LEFT_BEHIND):
            async with connect({"type": "local"}, root=dead, timeout="0.01s", retries=0) as mount:
                with pytest.raises(SourceError, match="no answer"):
                    await paths(mount, "")
        assert len(stuck()) == MAX_LEFT_BEHIND
        assert all(thread.daemon for thread in stuck())
        async with connect({"type": "local"}, root=alive) as other:
            assert await paths(other, "") == ["a"]
    finally:
        mounted.set()
    for thread in stuck():
        await asyncio.to_thread(thread.join)
    async with connect({"type": "local"}, root=dead) as mount:
        assert await paths(mount, "") == ["a"]


async def test_folders_too_deep_are_refused(tmp_path):
    (tmp_path / ("d/" * 40)).mkdir(parents=True)
    async with connect({"type": "local"}, root=tmp_path) as connection:
        with pytest.raises(SourceError, match="over 32 folders deep"):
            await paths(connection, "")


async def test_a_variable_is_looked_up_on_use(tmp_path, monkeypatch):
    entry = {"type": "local", "root": "${FEED_HOME}/feeds"}
    with pytest.raises(SourceError, match=r"FEED_HOME.* not set"):
        async with connect(entry):
            pass
    monkeypatch.setenv("FEED_HOME", str(tmp_path))
    async with connect(entry) as connection:
        assert connection.uri("a b") == f"file://{tmp_path}/feeds/a b"
