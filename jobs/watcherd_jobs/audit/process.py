"""The audit process: compares each date's figures with Adobe's, and saves the results.

tb_audit gets the totals that differ, tb_audit_detail every total, and tb_audit_items the items.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from watcherd.contract.audit import (
    AdobeDay,
    AuditFigures,
    AuditSpec,
    AuditStatus,
    Comparison,
    DayAudit,
    remedies_of,
)
from watcherd.contract.breakdowns import BreakdownAudit
from watcherd.contract.spec import Spec
from watcherd_jobs.audit.breakdowns import audit_items
from watcherd_jobs.audit.comparing import audit_day
from watcherd_jobs.audit.events import EventDay, event_days
from watcherd_jobs.audit.evidence import DaySource
from watcherd_jobs.audit.own_table import own_days
from watcherd_jobs.building.output import date_partitions
from watcherd_jobs.building.sources import Reader
from watcherd_jobs.hits.values import AMOUNT, TEXT, TIME
from watcherd_jobs.lake import Lake, TableInfo
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.spark.tasks import Progress, run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SCHEMA = pa.schema(
    {
        "report_suite": TEXT,
        EVENT_DATE: pa.date32(),
        "event_hour": pa.int32(),
        "metric": TEXT,
        "adobe_value": AMOUNT,
        "feed_value": AMOUNT,
        "difference": AMOUNT,
        "difference_percent": pa.float64(),
        "threshold": TEXT,
        "status": TEXT,
        "causes": TEXT,
        "explanation": TEXT,
        "unexplained": AMOUNT,
        "audited_at": TIME,
    }
)


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> AuditFigures:
    audit = spec.audit
    assert audit

    labelled = {"currency": (spec.audited_app or spec.app).feed.currency}

    def work(item: tuple[AdobeDay, DaySource]) -> DayAudit:
        adobe, source = item
        if isinstance(source, EventDay) and source.obstacle:
            return DayAudit(day=adobe.day, is_whole=adobe.is_whole, failures=(source.obstacle,))
        return audit_day(audit, adobe, source).model_copy(update=labelled)

    items = list(zip(audit.days, _sources(lake, spec, audit), strict=True))
    days = run_tasks(spark, work, items, size=lambda item: item[1].size, progress=progress)
    # Where retention has dropped the evidence, the earlier comparison stays.
    cut = {one.day for _, one in items if isinstance(one, EventDay) and one.is_cut}
    _save(lake, spec.app.name, audit, [day for day in days if day.day not in cut])
    of_feed = [(a, one) for a, one in items if isinstance(one, EventDay) and not one.is_cut]
    by_item = audit_items(lake, spec.app, audit, of_feed)
    sources = {adobe.day: one for adobe, one in of_feed}
    days = [_with_items(d, by_item[d.day], sources[d.day]) if d.day in sources else d for d in days]
    return AuditFigures(table=audit.table, days=tuple(days))


def _with_items(day: DayAudit, breakdowns: Sequence[BreakdownAudit], source: EventDay) -> DayAudit:
    is_in_doubt = any("unexplained" in one.causes for one in breakdowns)
    notes = day.notes or (tuple(source.notes()) if is_in_doubt else ())
    return day.model_copy(update={"breakdowns": tuple(breakdowns), "notes": notes})


def _sources(lake: Lake, spec: Spec, audit: AuditSpec) -> Sequence[DaySource]:
    if audit.own_table:
        return own_days(audit, lake.credentials)
    app = spec.audited_app or spec.app
    reader = Reader(Lake(app.store, lake.credentials), app)
    return event_days(reader, [one.day for one in audit.days], tuple(audit.thresholds))


def _save(lake: Lake, app: str, audit: AuditSpec, days: Sequence[DayAudit]) -> None:
    now, name = datetime.now(UTC), audit.display_name
    for table, display_name, chosen in (
        (f"{audit.table}_detail", name and f"{name} (detail)", [day.comparisons for day in days]),
        (audit.table, name, [day.differences for day in days]),
    ):
        files = []
        for day, comparisons in zip(days, chosen, strict=True):
            shared = {"report_suite": audit.report_suite, "audited_at": now}
            if rows := [shared | _row(day, one) for one in comparisons]:
                partition = {EVENT_DATE: day.day.isoformat()}
                files.append(lake.write(table, partition, pa.Table.from_pylist(rows, SCHEMA)))
        lake.replace(
            table,
            schema=SCHEMA,
            info=TableInfo(app, audit.report_suite, "audit", display_name=display_name),
            partition_by=[EVENT_DATE],
            partitions=date_partitions(day.day for day in days),
            files=files,
        )


def _row(day: DayAudit, one: Comparison) -> dict[str, Any]:
    shares = (f"[{cause.amount:+}] {cause.text}" for cause in one.causes)
    explanation = " ".join([*shares, *remedies_of(one.causes)])
    unexplained = sum((c.amount for c in one.causes if c.kind == "unexplained"), Decimal(0))
    share = one.difference / one.adobe if one.adobe and one.difference is not None else None
    if one.status == AuditStatus.NOT_AUDITED:
        explanation = " ".join(day.failures)
    return {
        "event_hour": one.hour,
        "metric": one.metric,
        "adobe_value": one.adobe,
        "feed_value": one.feed,
        "difference": one.difference,
        "difference_percent": None if share is None else float(100 * share),
        "threshold": one.threshold,
        "status": str(one.status),
        "causes": ", ".join(dict.fromkeys(cause.kind for cause in one.causes)) or None,
        "explanation": explanation or None,
        "unexplained": unexplained if one.causes else None,
    }
