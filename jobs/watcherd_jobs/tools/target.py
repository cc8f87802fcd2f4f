"""The tool by which `watcherctl check` tries a target: it asks which tables the target has."""

from typing import Any

import pyarrow as pa

from watcherd.contract.access import Credentials
from watcherd.contract.publish import TargetReply, TargetRequest
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.publish.opening import open_publisher
from watcherd_jobs.publish.tables import Rows


def answer(request: TargetRequest, credentials: Credentials) -> TargetReply:
    lake, tables = Lake(request.store, credentials), request.publish.tables
    no_spark: Any = None  # only sending rows takes tasks
    try:
        with open_publisher(no_spark, lake, request.publish) as publisher:
            held = [t for t in tables if publisher.holds(Rows(lake, t, pa.schema([]), EVENT_DATE))]
    except (RetryableError, OSError) as error:
        raise JobError(str(error)) from None
    return TargetReply(held=tuple(held))
