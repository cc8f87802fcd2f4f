"""A step is killed at each of its durable steps: a write to the store, or a change on Platform.

The usual run takes every second one, and scripts/crash-test all.
"""

import shutil
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from unittest import mock

import pytest

from tests.crashes.figures import IS_FULL, only_in_full
from watcherd.clients.platform import Platform
from watcherd_jobs.lake import Lake

DURABLE = [(Lake, "write_bytes"), *((Platform, n) for n in ("create_batch", "upload", "signal"))]


class Killed(BaseException):
    """Like a signal, it gets past the step's own handlers."""


@contextmanager
def killed_after(number):
    """Yields the names of the durable steps that were done. The last of `number` is the end."""
    done = []

    def counting(real):
        def call(*arguments):
            result = real(*arguments)
            done.append(arguments[2] if real.__name__ == "signal" else real.__name__)
            if len(done) == number:
                raise Killed
            return result

        return call

    with ExitStack() as stack, suppress(Killed):
        for owner, name in DURABLE:
            stack.enter_context(mock.patch.object(owner, name, counting(getattr(owner, name))))
        yield done


class Versions:
    """Three versions of a store, which share one ledger: a first load, and two restatements."""

    def __init__(self, shop, build):
        self.shop, self.ledger, self.tables = shop, shop.folder / "ledger", []
        for version, hits in enumerate((3, 2, 4)):
            shop.send(1, hits)
            if version == 1:  # a second piece of the date
                shop.send(2, 0, late_for=1)
            self.steps = build()
            copy = shutil.copytree(shop.lake, shop.folder / f"version{version}")
            (copy / "_watcherd/aa/platform").symlink_to(self.ledger)
            self.tables.append(shop.table())
        shutil.rmtree(shop.lake)

    def start_over(self):
        self.shop.platform.batches.clear()
        for folder in (self.ledger, *self.shop.folder.glob("version*/_watcherd/aa/copies")):
            shutil.rmtree(folder, ignore_errors=True)
        self.ledger.mkdir()

    def settle_on(self, version):
        self.current = version
        self.shop.lake.unlink(missing_ok=True)
        self.shop.lake.symlink_to(f"version{version}")
        return self.steps.settle()


@pytest.mark.parametrize(
    "then",
    [
        "goes on",
        pytest.param("finds a resend", marks=only_in_full),
        pytest.param("has lost its ledger", marks=only_in_full),
        pytest.param("is killed again", marks=only_in_full),
    ],
)
def test_a_kill_at_any_step_leaves_each_event_once(shop, platform, build, then):
    platform.way = platform.way[:1]
    store = Versions(shop, build)

    def play(number, again=0):
        store.start_over()
        with killed_after(number) as done:
            store.settle_on(0)
            store.settle_on(1)
        with killed_after(again) as done_again:
            if again:
                store.settle_on(store.current)
        for month in store.ledger.glob("*/2*.json") if then == "has lost its ledger" else ():
            month.unlink()
        assert not store.settle_on(2 if then == "finds a resend" else store.current).lacks, done
        platform.finish()
        assert shop.live() == store.tables[store.current] and not platform.twice, done
        assert "loading" not in platform.statuses(), done
        return done, done_again

    for number in count(1, 1 if IS_FULL else 2):
        done, _ = play(number)
        for again in count(1) if then == "is killed again" else ():
            if len(play(number, again)[1]) < again:
                break
        if len(done) < number:
            break
    assert {*done} == {"write_bytes", "create_batch", "upload", "COMPLETE", "REVERT"}
    assert [len(table) for table in store.tables] == [3, 3, 5]
