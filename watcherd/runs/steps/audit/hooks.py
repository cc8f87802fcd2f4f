"""The audit's hooks: they fetch Adobe's figures before the step, and keep its verdicts after it."""

from collections.abc import Collection, Sequence

from watcherd.contract.result import StepResult
from watcherd.runs.steps.audit.fetching import prepare_audit
from watcherd.runs.steps.audit.verdicts import record_audit, with_failed_columns
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling


class Audit(Hooks):
    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        return await prepare_audit(preparing.state, preparing.claim)

    def review(self, outcome: StepResult) -> StepResult:
        return with_failed_columns(outcome)

    def report(self, settling: Settling) -> Collection[str]:
        return ["audit"] if record_audit(settling) else []
