"""Runs the real steps and tools in the test's own process, so that a sequence takes seconds."""

import asyncio
import io
import os
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import typer.main

from watcherd.contract.access import Credentials
from watcherd.contract.processes import PROCESSES
from watcherd.contract.spec import Spec
from watcherd.errors import ForbiddenError, WatcherdError
from watcherd.runs.spark import local_processes, tools
from watcherd.runs.spark.submit import Submit
from watcherd_jobs import steps
from watcherd_jobs.errors import JobError, NotAllowedError
from watcherd_jobs.publish.targets import files
from watcherd_jobs.tools import expressions


class _Ended(BaseException):
    """Like the signal that ends a job, it gets past the job's own handlers."""

    def __init__(self, run_id):
        self.run_id = run_id


def _end(spark, lake, spec, *_):
    raise _Ended(spec.run_id)


@contextmanager
def in_process(spark):
    """`spark` is a session, or its stand-in."""

    async def submit(self, spec, runtime, credentials, store, on_progress):
        self.spec_file.write_text(spec.model_dump_json(), encoding="utf-8")
        spec = Spec.model_validate_json(self.spec_file.read_bytes())
        result = steps.run_steps(spec, credentials, lambda: spark)
        return int(any(step.status == "failed" for step in result.steps))

    async def tool(name, request, credentials, time_limit, environment, on_output):
        request = type(request).model_validate_json(request.model_dump_json())
        credentials = Credentials.model_validate_json(credentials.model_dump_json())
        printed = io.TextIOWrapper(io.BytesIO())
        try:
            with redirect_stdout(printed) if on_output else nullcontext():
                reply = import_module(f"watcherd_jobs.tools.{name}").answer(request, credentials)
        except JobError as error:
            kind = ForbiddenError if isinstance(error, NotAllowedError) else WatcherdError
            raise kind(str(error)) from None
        if on_output:
            on_output(printed.buffer.getvalue())
        return reply.model_dump_json().encode()

    with (
        mock.patch.object(Submit, "run", submit),
        mock.patch.object(tools, "_run", tool),
        mock.patch.object(tools, "_started", lambda *_: nullcontext()),
        mock.patch.object(expressions, "_spark", lambda: spark),
        # The rest only saves time. No process is started, no power is cut, and nobody reads the
        # SQL that describes a published table.
        mock.patch.object(local_processes, "_marked_with", lambda *_: []),
        mock.patch.object(os, "fsync", lambda _: None),
        mock.patch.object(files, "own_views", lambda _: []),
        mock.patch.object(files, "_statement", lambda _: ""),
        mock.patch.object(files, "sql_type", lambda _: None),
        mock.patch.object(files, "SPARK", SimpleNamespace(sql=str)),
        mock.patch.object(typer.main, "get_command", cache(typer.main.get_command)),
    ):
        yield


@contextmanager
def cancelling_before(process, cancel):
    """The first run to reach that process is cancelled there. Yields a list that gets its id."""
    cancelled, submit = [], Submit.run

    async def submit_until_cancelled(*arguments):
        with ExitStack() as stack:
            if not cancelled:
                ending = replace(PROCESSES[process], entry=f"{__name__}:_end")
                stack.enter_context(mock.patch.dict(PROCESSES, {process: ending}))
            try:
                return await submit(*arguments)
            except _Ended as ended:
                cancelled.append(ended.run_id)
                cancel(ended.run_id)
                raise asyncio.CancelledError from None  # as when the runner sees the request

    with mock.patch.object(Submit, "run", submit_until_cancelled):
        yield cancelled
