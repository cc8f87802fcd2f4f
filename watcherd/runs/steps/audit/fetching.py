"""Puts Adobe's figures in the spec, or says why the audit step cannot run now."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.connections.base import write_file
from watcherd.connections.stores import file_place
from watcherd.contract.audit import AdobeDay, AuditSpec, Values
from watcherd.contract.breakdowns import AdobeItems, items_path
from watcherd.definitions.sources import report_source
from watcherd.errors import WatcherdError
from watcherd.feeds.period import Period
from watcherd.runs.queue.claiming import Claim
from watcherd.runs.spark.specs import app_spec
from watcherd.runs.steps.audit.scope import Scope, days_to_audit, scope_of
from watcherd.runs.steps.hooks import Prepared, Preparing, decided

if TYPE_CHECKING:
    from watcherd.connections.adobe.reports import Report
    from watcherd.runs.steps.audit.breakdowns import Fetched

# How long Adobe may hold up a submit. Beside other steps, the audit then goes on by itself.
SECONDS_BESIDE_OTHERS = 10
SECONDS_ALONE = 300  # for the totals. The breakdowns get as long, and a second more for each.
RANKINGS_BESIDE_OTHERS = 20  # Adobe's rate limit lets no more through in time


async def prepare_audit(preparing: Preparing) -> Prepared:
    """Fetches Adobe's figures for the days that have settled, or decides or postpones the step."""
    claim, now = preparing.claim, utc_now()
    config, app = claim.config, preparing.app.name
    scopes = await preparing.state.read(_scopes, claim, now)
    if not scopes:
        return Prepared(decided=[decided("audit")])
    settled = [scope for scope in scopes if scope.settles_at <= now]
    if not settled:
        return Prepared(postponed={"audit": min(scope.settles_at for scope in scopes)})
    tried, is_alone = {"audit": [scope.day for scope in settled]}, claim.steps[0] == "audit"
    whole = [scope.day for scope in settled if scope.is_whole]
    rankings = len(whole) * len(config.audit_of(app).wanted_breakdowns)
    if rankings > RANKINGS_BESIDE_OTHERS and not is_alone:
        return Prepared(postponed={"audit": now})
    seconds, began = SECONDS_ALONE if is_alone else SECONDS_BESIDE_OTHERS, time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            audit = _spec(config, app, await fetch_totals(config, app, settled))
    except TimeoutError:
        if not is_alone:
            return Prepared(postponed={"audit": now})
        cause = f"Adobe gave no report within {SECONDS_ALONE} seconds."
    except WatcherdError as error:
        cause = str(error)
    else:
        if rankings:
            left = seconds - (time.monotonic() - began)
            fetched = await fetch_items(
                config, app, whole, seconds + rankings if is_alone else left
            )
            if fetched.is_out_of_time and not is_alone:
                return Prepared(postponed={"audit": now})
            audit = await _with_items(preparing, audit, fetched)
        return Prepared({"audit": audit, **_source_fields(config, app)}, notes=tried)
    failure = decided("audit", f"Not audited: {cause}", retryable=True)
    return Prepared(decided=[failure], notes=tried)


async def fetch_items(
    config: DeployedConfig, app: str, days: Sequence[date], seconds: float
) -> "Fetched":
    from watcherd.connections.adobe.client import open_adobe
    from watcherd.runs.steps.audit.breakdowns import Planner, fetch_breakdowns

    async with open_adobe(config.adobe(config.audit_of(app).connection)) as adobe:
        return await fetch_breakdowns(adobe, Planner(config, app), days, seconds)


async def _with_items(preparing: Preparing, audit: AuditSpec, fetched: "Fetched") -> AuditSpec:
    """Puts Adobe's items in the store, and adds the breakdowns to the audit's spec."""
    config, app = preparing.claim.config, preparing.app
    content = AdobeItems(days=fetched.days).model_dump_json().encode()
    await write_file(preparing.store, items_path(app.prefix), content)
    days = (day.model_copy(update={"unranked": fetched.failures[day.day]}) for day in audit.days)
    fields = {
        "days": tuple(days),
        "breakdowns": tuple(fetched.specs.values()),
        "report_source": report_source(config, config.audited_app(app.name) or app.name),
    }
    return audit.model_copy(update=fields)


def _scopes(session: Session, claim: Claim, now: datetime) -> list[Scope]:
    run = claim.run
    assert run.app
    days = days_to_audit(session, claim.config, run, now)
    scopes = (scope_of(session, claim.config, run.app, day, run.periods, now) for day in days)
    return [scope for scope in scopes if scope]


async def fetch_totals(config: DeployedConfig, app: str, scopes: Sequence[Scope]) -> list[AdobeDay]:
    from watcherd.connections.adobe.client import AdobeError, open_adobe
    from watcherd.connections.adobe.reports import Question, fetch_report

    audit, days = config.audit_of(app), []
    suite, metrics = config.audited_suite(app), tuple(audit.limits)
    question = Question(suite, metrics, audit.granularity, audit.segment)
    async with open_adobe(config.adobe(audit.connection)) as adobe:
        for span in _consecutive(scopes):
            first, last = span[0].day, span[-1].day
            report = await fetch_report(adobe, question, first, last)
            if len(report.failed) == len(metrics):
                raise AdobeError(f"Adobe gave no figures ({report.failed[metrics[0]]}).")
            hourly = report if audit.granularity == "hourly" else None
            if hourly is None:  # only to explain with
                with suppress(AdobeError):
                    by_hour = replace(question, granularity="hourly")
                    hourly = await fetch_report(adobe, by_hour, first, last)
            days += [_adobe_day(scope, report, hourly) for scope in span]
    return days


def _consecutive(scopes: Sequence[Scope]) -> Iterator[list[Scope]]:
    span: list[Scope] = []
    for scope in scopes:
        if span and (scope.day - span[-1].day).days > 1:
            yield span
            span = []
        span.append(scope)
    yield span


def _adobe_day(scope: Scope, report: "Report", hourly: "Report | None") -> AdobeDay:
    is_usable = hourly is not None and hourly.failed.keys() <= report.failed.keys()
    total = report.rows.get(Period(scope.day))
    return AdobeDay(
        day=scope.day,
        hours=scope.hours,
        is_whole=scope.is_whole,
        by_hour=_hours_of(hourly, scope.day) if hourly and is_usable else None,
        total=total and {m: value for m, value in total.items() if m not in report.failed},
        failed=report.failed,
    )


def _hours_of(report: "Report", day: date) -> dict[int, Values]:
    return {
        period.hour or 0: {m: value for m, value in values.items() if m not in report.failed}
        for period, values in report.rows.items()
        if period.day == day
    }


def _spec(config: DeployedConfig, app: str, days: Sequence[AdobeDay]) -> AuditSpec:
    audit = config.audit_of(app)
    return AuditSpec(
        table=audit.table_names(config.apps[app].prefix)[0],
        display_name=audit.display_name,
        report_suite=config.audited_suite(app),
        timezone=config.audit_zone(app).key,
        granularity=audit.granularity,
        thresholds=audit.limits,
        has_segment=audit.segment is not None,
        own_table=audit.source and audit.source.own_table(partial(file_place, config)),
        days=tuple(days),
    )


def _source_fields(config: DeployedConfig, app: str) -> dict[str, object]:
    """Gives the spec's fields that lead to the audited rows, where they are not the app's own."""
    source = config.audit_of(app).source
    if source is None:
        return {}
    if not source.app:
        return {"source_connection": source.connection}
    store = config.stores[config.apps[source.app].store]
    return {"source_connection": store.connection, "audited_app": app_spec(config, source.app)}
