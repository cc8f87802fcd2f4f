"""How a submit ended."""

from dataclasses import dataclass, field
from datetime import date, datetime

from watcherd.clock import utc_now
from watcherd.contract.result import Result, StepResult
from watcherd.contract.spec import Spec


@dataclass
class Ending:
    """With no `fault` the submit was stopped from outside, and its unfinished steps go back."""

    spec: Spec | None = None
    result: Result | None = None
    fault: str | None = None  # why the first unfinished step failed
    retryable: bool = True
    is_stopped: bool = False  # by its store, which has an incident of its own
    log_end: str = ""
    left_running: bool = False  # the cluster may still run its application
    not_landed: set[str] = field(default_factory=set)  # periods that the store was to have
    decided: dict[str, StepResult] = field(default_factory=dict)  # steps that Spark never got
    postponed: dict[str, datetime] = field(default_factory=dict)  # steps that came too early
    audited_days: list[date] = field(default_factory=list)

    def decide(self, step: str, error: str | None = None, *, retryable: bool = False) -> None:
        self.decided[step] = decided_result(step, error, retryable)


def decided_result(step: str, error: str | None, retryable: bool) -> StepResult:
    return StepResult(
        name=step,
        status="failed" if error else "succeeded",
        started_at=utc_now(),
        ended_at=utc_now(),
        error=error,
        redacted_error=error,  # the daemon reads no hits
        retryable=retryable,
    )
