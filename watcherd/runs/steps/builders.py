"""The hooks that all builders share: they keep each table's totals, and report finished days."""

from collections.abc import Sequence

from watcherd.contract.result import EnrichFigures, StepResult
from watcherd.errors import ConfigError
from watcherd.notify.notices import column_notices
from watcherd.runs import loads
from watcherd.runs.steps.built_days import report_built_days
from watcherd.runs.steps.erasures import queue_due_erasures
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling


class Builders(Hooks):
    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        app = preparing.app.name
        connector = preparing.claim.config.apps[app].connector
        if "connector" in steps and connector and connector.custom.unfetched:
            raise ConfigError(
                "The connector's fields have not been fetched from Platform. Run"
                f" `watcherctl check`, then `watcherctl deploy {app}`, and retry."
            )
        return Prepared()

    def record(self, settling: Settling, outcome: StepResult) -> None:
        run, figures = settling.run, outcome.figures
        if outcome.erasure_due:
            queue_due_erasures(settling.session, settling.config, run)
        if isinstance(figures, EnrichFigures):
            loads.record_table(settling.session, run, outcome.name, figures)
            if run.app and figures.newest_gaps is not None:
                column_notices.columns_seen(settling.news, run.app, figures.newest_gaps)

    def finish(self, settling: Settling) -> None:
        if app := settling.production_app:
            report_built_days(settling.session, settling.config, settling.news, app)
