"""Chooses a report's dates, and says which of them its figures cannot be trusted on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.contract.reports import Report
from watcherd.errors import UsageError
from watcherd.feeds.calendar import days_between
from watcherd.runs.steps.built_days import day_gaps
from watcherd.runs.store.readiness import judge_days
from watcherd.state.tables import StoredDayRow
from watcherd.text.wording import counted, listed, said_of, stretches

MAX_DAYS = 3700


def chosen_dates(
    session: Session, apps: str | Sequence[str], first: date | None, last: date | None
) -> tuple[date, date]:
    """Fills in the dates that were left out: by default, the newest week that is stored."""
    apps = [apps] if isinstance(apps, str) else apps
    oldest, newest = _stored(session, apps)
    if not (last := last or (newest and max(newest, first or newest))):
        raise UsageError(
            f"No day of {listed([repr(app) for app in apps])} is known to be stored. Give a first"
            " and a last date."
        )
    first = first or max(last - timedelta(days=6), min(oldest or date.min, last))
    if first > last:
        raise UsageError(f"The first date, {first}, is after the last, {last}.")
    if (last - first).days >= MAX_DAYS:
        raise UsageError(f"A report covers at most {MAX_DAYS:,} days.")
    return first, last


def caveats(
    session: Session, config: DeployedConfig, apps: Sequence[str], report: Report
) -> tuple[str, ...]:
    return tuple(said_of({app: list(_caveats(session, config, app, report)) for app in apps}))


def _caveats(session: Session, config: DeployedConfig, app: str, report: Report) -> Iterator[str]:
    """Yields a sentence for days that are not ready, and for each column that some days lack."""
    days, earlier = days_between(report.first, report.last), []
    if report.attribution and isinstance(lookback := report.attribution.lookback, int):
        start, oldest = report.first - timedelta(lookback), _stored(session, [app])[0]
        if oldest and oldest > start:
            yield f"The tables begin on {oldest}, so the lookback finds no touch before that."
        earlier = days_between(max(start, oldest or start), report.first)[:-1]
    judged = judge_days(session, config, [app], [*earlier, *days])
    if unready := [day for day in days if judged[app, day].reasons]:
        why = judged[app, unready[-1]].reasons[0]
        yield (
            f"{counted(len(unready), 'day is', 'days are')} not ready, so the figures may be short:"
            f" {_spans(unready)}. {f'On {unready[-1]}: ' if unready[1:] else ''}{why}"
        )
    if unseen := [day for day in earlier if judged[app, day].reasons]:
        yield f"Touches may be missing: the lookback has days that are not ready, {_spans(unseen)}."
    lacking = defaultdict(list)
    for day in days:
        for gap in day_gaps(session, app, day):
            if gap.changes_figures:
                lacking[gap.name, gap.cost].append(day)
    for (columns, cost), own in lacking.items():
        yield f"The tables were built without {columns} on {_spans(own)}: {cost}."


def _stored(session: Session, apps: Sequence[str]) -> tuple[date | None, date | None]:
    """Gives the first and the last day that the apps' tables hold."""
    ends = select(func.min(StoredDayRow.day), func.max(StoredDayRow.day))
    oldest, newest = session.execute(ends.where(StoredDayRow.app.in_(apps))).one()
    return oldest, newest


def _spans(days: Sequence[date]) -> str:
    runs = stretches(days, date.toordinal)
    spans = [f"{run[0]} to {run[-1]}" if len(run) > 3 else listed(run) for run in runs]
    return listed(spans, 12)
