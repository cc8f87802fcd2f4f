"""What follows from a run's trigger, whichever steps the run has. Most triggers add nothing."""

from collections.abc import Sequence

from watcherd.contract.result import EnrichFigures, StepResult
from watcherd.runs.reconcile import rebuilding
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling
from watcherd.runs.store.inventories import days_behind
from watcherd.state.tables import RunRow


class Deploy(Hooks):
    """The run that applies a new version of an app to its stored dates."""

    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        return Prepared({"every_stored_date": True})


class Upgrade(Hooks):
    """One batch of the rebuild of dates that were built under older rules."""

    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        claim = preparing.claim
        dates, uncounted = await preparing.state.read(
            rebuilding.dates_of_batch, claim.config, claim.run, claim.in_doubt
        )
        return Prepared({"is_upgrade": True, "dates": dates, "uncounted_dates": uncounted})

    def record(self, settling: Settling, outcome: StepResult) -> None:
        if isinstance(outcome.figures, EnrichFigures):
            rebuilding.withdraw_verdicts(
                settling.session, settling.config, settling.run.lane, outcome.name, outcome.figures
            )

    def shows_recovery(self, settling: Settling) -> bool:
        # A batch builds only outdated dates, and not those that a failed run left behind.
        return not days_behind(settling.session, settling.run.lane)

    def finish(self, settling: Settling) -> None:
        rebuilding.after_batch(
            settling.session, settling.config, settling.news, settling.run, settling.now
        )


_HOOKS = {"deploy": Deploy(), "upgrade": Upgrade()}


def hooks_of_trigger(run: RunRow) -> Hooks:
    return _HOOKS.get(run.trigger, Hooks())
