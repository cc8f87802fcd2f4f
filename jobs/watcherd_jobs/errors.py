"""Defines the jobs' errors, and turns any exception into a sentence for the user."""

import re
from typing import NamedTuple


class JobError(Exception):
    """A fault that a retry cannot cure. Its text is for users: what, where, what to do."""


class NotAllowedError(JobError):
    """The role of whoever asked does not allow the request."""


class RetryableError(Exception):
    """A fault that a retry may cure, such as a dropped connection. Its text is for users."""


class _QuotingError(Exception):
    """A fault whose text may quote a hit. Alerts, which no erasure can recall, get `redacted`."""

    def __init__(self, text: str, redacted: str = "") -> None:
        super().__init__(text)
        self.redacted = redacted


class QuotingJobError(_QuotingError, JobError):
    """A JobError whose text may quote a hit."""


class QuotingRetryableError(_QuotingError, RetryableError):
    """A RetryableError whose text may quote a hit."""


_LONGEST_TEXT = 2000
_LEFT_OUT = "The error's text is left out, since it may quote a hit."
# Spark hands over a task's exception as text: the last lines of a Python traceback.
_RAISED_IN_TASK = re.compile(
    r"^(?:\w+\.)*(\w+(?:Error|Exception)|Arrow\w+): (.*?)(?=\n\tat |\Z)",
    re.MULTILINE | re.DOTALL,
)
_QUOTING_KINDS = {"QuotingJobError", "QuotingRetryableError"}
_OWN_KINDS = {"JobError", "RetryableError", *_QUOTING_KINDS}
# These speak of files, connections and memory, and never of rows.
_SYSTEM_KINDS = {
    "OSError",
    "ConnectionError",
    "ConnectionResetError",
    "FileNotFoundError",
    "PermissionError",
    "TimeoutError",
    "MemoryError",
    "ArrowMemoryError",
}
_RETRYABLE_KINDS = {
    *_SYSTEM_KINDS,
    "RetryableError",
    "QuotingRetryableError",
    "DeltaError",  # deltalake reports a store that is down under its most general name
    "Py4JNetworkError",
}
_SPARK_BROKE = re.compile(
    r"OutOfMemoryError|ExecutorLostFailure|worker exited unexpectedly|FetchFailed"
    r"|SparkContext was shut down|Python worker failed to connect"
)
_UNFIT_PYTHON = re.compile(
    r"\[PYTHON_VERSION_MISMATCH\] [^\n]*|Cannot run program [^\n]*|No module named 'watcherd\w*'"
)
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
_SPARK_CONDITION = re.compile(r"\[[A-Z_.0-9]+\]")


class Cause(NamedTuple):
    text: str  # for users
    retryable: bool
    redacted: str  # the same, without anything that may quote a hit


def describe(error: BaseException) -> Cause:
    """Words an error for the user, and says whether a retry may cure it.

    Another program's message may quote a hit, so `redacted` then gives only the kind of error.
    """
    kind, text = type(error).__name__, str(error).strip()
    kinds = {parent.__name__ for parent in type(error).__mro__}
    condition = None
    if kinds & {"Py4JError", "PySparkException"}:
        if unfit := _UNFIT_PYTHON.search(text):
            text = (
                f"The executors' Python is unfit: {unfit[0].rstrip('.')}. Give them watcherd on the"
                " driver's minor version of Python, by the runtime's `environment`, `image` or"
                " `python`, and run `watcherctl check`."
            )
            return Cause(text, False, text)
        if raised := _raised_in_task(text):
            kind, text = raised
            kinds = {kind}
        elif broke := _SPARK_BROKE.search(text):
            text = f"Spark lost a worker or ran out of memory ({broke[0]}). See the log."
            return Cause(text, True, text)
        else:
            text = _first_cause(text)
            condition = _SPARK_CONDITION.match(text)
    retryable = bool(kinds & _RETRYABLE_KINDS)
    if kinds & _OWN_KINDS:
        text = redacted = text[:_LONGEST_TEXT]
        if kinds & _QUOTING_KINDS:  # one that a task raised has lost its attributes
            redacted = getattr(error, "redacted", "") or f"A task failed. {_LEFT_OUT}"
        return Cause(text, retryable, redacted)
    first_line = text.partition("\n")[0].rstrip(".")[:_LONGEST_TEXT]
    text = f"{kind}: {first_line}. The log has the trace."
    if kinds & _SYSTEM_KINDS:
        return Cause(text, retryable, text)
    if full := _DISK_FULL.search(text):
        kind = f"{kind} ({full[0]})"
    elif kind == "DeltaError":
        kind = "A table of the store could not be read or written (DeltaError)"
    elif condition:
        kind = f"{kind} {condition[0]}"
    return Cause(text, retryable, f"{kind}. {_LEFT_OUT}")


def _raised_in_task(text: str) -> tuple[str, str] | None:
    _, found, trace = text.rpartition("Traceback (most recent call last):")
    raised = _RAISED_IN_TASK.search(trace) if found else None
    return (raised[1], raised[2].strip()) if raised else None


def _first_cause(text: str) -> str:
    """Drops Py4J's opening words, which name a call that tells a user nothing."""
    return re.sub(r"\AAn error occurred while calling .*\n: ([\w.$]+: )?", "", text)
