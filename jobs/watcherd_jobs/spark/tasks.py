"""Runs a Python function over items as one Spark job. Only small results come back."""

import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

Progress = Callable[[float], None]
Item = TypeVar("Item")
Output = TypeVar("Output")

# Starting a task costs about as much as reading a few megabytes, so small items share one.
_BYTES_PER_TASK = 32 << 20


def run_tasks(
    spark: "SparkSession",
    work: Callable[[Item], Output],
    items: Sequence[Item],
    *,
    size: Callable[[Item], int],
    progress: Progress | None = None,
) -> list[Output]:
    """Returns `work(item)` for each item, in order. `size` gives an item's bytes on disk."""
    if not items:
        return []
    context = spark.sparkContext
    shares = _share_out([size(item) for item in items], context.defaultParallelism)
    tasks = [[(index, items[index]) for index in share] for share in shares]
    job = context.parallelize(tasks, len(tasks)).flatMap(
        lambda task: [(index, work(item)) for index, item in task]
    )
    with _reporting(context, progress):
        outputs = dict(job.collect())
    return [outputs[index] for index in range(len(items))]


def _share_out(sizes: Sequence[int], cores: int) -> list[list[int]]:
    """Returns each task's item indexes. The largest go first, so that tasks end together."""
    count = min(len(sizes), cores * max(1, sum(sizes) // _BYTES_PER_TASK // cores))
    shares: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, task) for task in range(count)]
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        load, task = loads[0]
        heapq.heapreplace(loads, (load + sizes[index] + 1, task))
        shares[task].append(index)
    return shares


@contextmanager
def _reporting(context: "SparkContext", progress: Progress | None) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        tracker = context.statusTracker()
        while progress and not done.wait(1):
            for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()):
                if stage and stage.numTasks:
                    progress(stage.numCompletedTasks / stage.numTasks)

    watcher = threading.Thread(target=watch, name="progress", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
