"""As much of Spark's scheduler as the default processes use, in one process and with no JVM."""

import sys
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

from watcherd.contract.access import Credentials
from watcherd.contract.spec import Spec
from watcherd_jobs.steps import run_steps


def use_stand_in(site):
    """Its jobs do the real steps with no JVM, and leave their arguments in the file `arguments`."""
    site.use_script_as_spark_submit(
        f'echo "$@" >> {site.folder}/arguments\n'
        f"export PYTHONPATH={Path(__file__).parents[2]}:$PYTHONPATH\n"
        f'exec {sys.executable} -m {__name__} "$@"'
    )


def run_spec_file(path):
    """Gives the exit code. Errors reach the run's log with their traces, as under Spark."""
    spec = Spec.model_validate_json(Path(path).read_bytes())
    result = run_steps(spec, Credentials.from_environment(), StandIn)
    return int(any(step.status == "failed" for step in result.steps))


class StandIn:
    defaultParallelism = 1

    def __init__(self):
        self.shuffles = []  # for each, the items that each task received

    @property
    def sparkContext(self):
        return self

    def parallelize(self, items, tasks=1):
        return Tasks(self, [list(items)])

    def broadcast(self, value):
        return SimpleNamespace(value=value)

    def statusTracker(self):
        return SimpleNamespace(getStageInfo=None, getActiveStageIds=list)


class Tasks:
    """Stands in for an RDD: it holds each task's items."""

    def __init__(self, spark, tasks):
        self._spark, self._tasks = spark, tasks

    def map(self, work):
        return self.mapPartitions(lambda items: map(work, items))

    def flatMap(self, work):
        return self.mapPartitions(lambda items: chain.from_iterable(map(work, items)))

    def mapPartitions(self, work):
        return Tasks(self._spark, [list(work(iter(items))) for items in self._tasks])

    def partitionBy(self, count, task_of):
        tasks = [[] for _ in range(count)]
        for item in self.collect():
            tasks[task_of(item[0]) % count].append(item)
        self._spark.shuffles.append(tasks)
        return Tasks(self._spark, tasks)

    def __add__(self, other):
        return Tasks(self._spark, self._tasks + other._tasks)

    def collect(self):
        return list(chain(*self._tasks))


if __name__ == "__main__":
    is_probe = "watcherd check" in sys.argv
    sys.exit(0 if is_probe else run_spec_file(sys.argv[-1]))
