"""The hooks of the erase, scrub and purge steps."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from watcherd.contract.inventory import Protection
from watcherd.contract.privacy import PrivacyFigures
from watcherd.contract.result import StepResult
from watcherd.contract.spec import AppSpec
from watcherd.runs.steps.erasures import REDONE, record_erased, share_in, still_scrubbed
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling
from watcherd.state.tables import AppRow


class Privacy(Hooks):
    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        state, claim, app = preparing.state, preparing.claim, preparing.app
        share = await share_in(state, claim.config, app.name, preparing.store)
        fields: dict[str, Any] = {"share": share}
        is_redone = claim.run.request == REDONE and "scrub" in steps
        if is_redone and (row := await state.read(lambda session: session.get(AppRow, app.name))):
            fields["app"] = _as_scrubbed_before(app, row)
        return Prepared(fields)

    def record(self, settling: Settling, outcome: StepResult) -> None:
        if isinstance(outcome.figures, PrivacyFigures):
            record_erased(settling.session, settling.run, outcome.figures)
            if settling.spec:
                _note_rewrite(settling.session, outcome.name, settling.spec.app)


def _note_rewrite(session: Session, step: str, app: AppSpec) -> None:
    """Remembers an erase or scrub step that has succeeded."""
    if row := session.get(AppRow, app.name):
        row.rewrites = [owed for owed in row.rewrites if owed != step]
        if step == "scrub":
            feed = app.feed
            scrubbed = Protection(dropped=feed.dropped_columns, hashed=feed.hashed_columns)
            row.scrubbed = scrubbed.model_dump(mode="json")


def _as_scrubbed_before(app: AppSpec, row: AppRow) -> AppSpec:
    """Limits a repeated scrub to the private columns that the user's last scrub also covered."""
    now = Protection(dropped=app.feed.dropped_columns, hashed=app.feed.hashed_columns)
    scrubbed = still_scrubbed(now, row)
    columns = {"dropped_columns": scrubbed.dropped, "hashed_columns": scrubbed.hashed}
    return app.model_copy(update={"feed": app.feed.model_copy(update=columns)})
