"""The hooks by which a process takes part in a run, with what they are given and return."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.connections.base import Storage
from watcherd.contract.result import StepResult, StepStatus
from watcherd.contract.spec import AppSpec, Spec
from watcherd.notify.bulletin import Bulletin
from watcherd.runs.queue.claiming import Claim
from watcherd.state.database import State
from watcherd.state.tables import RunRow, StepRow


@dataclass(frozen=True)
class Preparing:
    """A claimed run whose spec is being put together."""

    state: State
    claim: Claim
    app: AppSpec
    store: Storage


@dataclass(frozen=True)
class Prepared:
    """What `prepare` adds to the spec, and the steps that Spark is not to get."""

    spec: Mapping[str, Any] = field(default_factory=dict)  # fields of `Spec`
    decided: Sequence[StepResult] = ()  # steps that have ended without Spark
    postponed: Mapping[str, datetime] = field(default_factory=dict)  # by step: when to try again
    # By step: what its settling needs to know. A daemon that restarts meanwhile has lost these.
    notes: Mapping[str, Any] = field(default_factory=dict)

    def __or__(self, other: Self) -> "Prepared":
        return Prepared(
            spec={**self.spec, **other.spec},
            decided=(*self.decided, *other.decided),
            postponed={**self.postponed, **other.postponed},
            notes={**self.notes, **other.notes},
        )

    def holds_back(self, step: str) -> bool:
        return step in self.postponed or any(one.name == step for one in self.decided)


def decided(step: str, error: str | None = None, *, retryable: bool = False) -> StepResult:
    """Makes the result of a step that Spark did not report. With no error it has succeeded."""
    return StepResult(
        name=step,
        status=StepStatus.FAILED if error else StepStatus.SUCCEEDED,
        started_at=utc_now(),
        ended_at=utc_now(),
        error=error,
        redacted_error=error,  # the daemon reads no hits
        retryable=retryable,
    )


@dataclass(frozen=True)
class Settling:
    """A run whose submit has ended, inside the transaction that records it."""

    session: Session
    config: DeployedConfig  # production's
    news: Bulletin
    run: RunRow
    now: datetime
    spec: Spec | None  # None if nothing was submitted
    submitted: Sequence[StepRow]  # the steps that were claimed for this submit
    reported: Mapping[str, StepResult]  # by step: Spark's result, or what `prepare` decided
    notes: Mapping[str, Any]  # see `Prepared`

    @property
    def production_app(self) -> str | None:
        """Names the run's app. It is None for a script, in development, or if the app is gone."""
        run = self.run
        return run.app if run.app in self.config.apps and not run.dev else None


class Hooks:
    """The control plane's half of a process. A subclass overrides only what it needs.

    The methods are listed in the order of their calls. What follows from a run's trigger is
    written in the same way, and there every step of the run counts as its own.
    """

    # These are called for its own steps.

    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        """Gathers what its steps need from the state or from outside, before the submit."""
        return Prepared()

    async def clean_up(self, store: Storage, app: AppSpec) -> None:
        """Removes what `prepare` put in the store, once the step has succeeded."""

    def review(self, outcome: StepResult) -> StepResult:
        """Returns the outcome as it is to be recorded."""
        return outcome

    def set_aside(self, outcome: StepResult) -> str | None:
        """Describes what a successful step has left undone, which makes the step partial."""
        return None

    def record(self, settling: Settling, outcome: StepResult) -> None:
        """Keeps what the state must know of a step that has succeeded in production."""

    def shows_recovery(self, settling: Settling) -> bool:
        """Says whether this success ends the incident of an earlier failure of the same step."""
        return True

    # These are called for every run, since one process's work can bear on another's.

    def adjust_steps(self, settling: Settling) -> None:
        """Changes steps in the light of the outcomes, before the run's status follows from them."""

    def report(self, settling: Settling) -> Collection[str]:
        """Tells its own news. Returns the steps whose failure needs no other notice."""
        return ()

    def finish(self, settling: Settling) -> None:
        """Does what must come last, after the jobs that the run sets off have been queued."""
