"""Keeps secrets out of what Spark prints of a task's error, in the run's log and an executor's."""

import sys
import traceback
from typing import IO

from watcherd.contract.access import Credentials


class TaskError(Exception):
    """Replaces what a task raised. Its text is the original's trace, without secrets."""


def blank_task_errors(credentials: Credentials) -> None:
    """Makes this Python worker blank out secrets in every error that it hands to the JVM.

    Outside a worker it does nothing.
    """
    if worker := sys.modules.get("pyspark.worker"):
        from pyspark.util import handle_worker_exception

        def hand_over(error: BaseException, jvm: IO[bytes]) -> None:
            trace = credentials.blanked_in("".join(traceback.format_exception(error)))
            handle_worker_exception(TaskError(trace), jvm, hide_traceback=True)

        vars(worker)["handle_worker_exception"] = hand_over
