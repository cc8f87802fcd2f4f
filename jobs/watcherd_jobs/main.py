"""The spark-submit script: `spark-submit main.py SPEC_FILE`. It exits 1 if a step failed.

It imports little at first, so that the JVM and Python start up side by side. It leaves stopping
Spark to the JVM's exit, since pyspark's own `stop` sleeps for up to a second.
"""

import logging
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, cast

from watcherd.contract.imports import quick_imports
from watcherd_jobs.spark.search_path import prefer_installed_pyspark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def main(spec_file: str) -> int:
    _log_to_stderr()
    with quick_imports():
        from watcherd_jobs.spark.session import StartingSpark
        from watcherd_jobs.spark.without_pandas import keep_arrow_from_pandas

        starting = StartingSpark()
        keep_arrow_from_pandas()

        from watcherd.contract.access import Credentials
        from watcherd.contract.result import StepStatus
        from watcherd.contract.spec import Spec
        from watcherd_jobs.steps import run_steps

    spec = Spec.model_validate_json(Path(spec_file).read_bytes())

    if spec.has_expressions:
        from watcherd_jobs.expressions.jvm.warming import in_background, start_workers, warm_up

        in_background(lambda: warm_up(starting.session))
        if "loader" not in spec.steps:  # or else its tasks start them
            in_background(lambda: start_workers(starting.sparkContext))
    result = run_steps(spec, Credentials.from_environment(), lambda: cast("SparkSession", starting))
    return int(any(step.status == StepStatus.FAILED for step in result.steps))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("watcherd_jobs")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    # pyspark's advice on pandas concerns a part of it that no process uses.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")


if __name__ == "__main__":
    prefer_installed_pyspark()
    sys.exit(main(sys.argv[1]))
