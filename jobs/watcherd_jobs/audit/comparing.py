"""Compares one date with Adobe's figures. This runs in a task."""

from decimal import Decimal

from watcherd.contract.audit import (
    AdobeDay,
    AuditSpec,
    AuditStatus,
    Comparison,
    DayAudit,
    ReportStatus,
    Values,
)
from watcherd_jobs.audit.evidence import DaySource, Evidence
from watcherd_jobs.audit.explaining import Case, to_the_cent
from watcherd_jobs.audit.tally import Counts, open_tally


def audit_day(audit: AuditSpec, adobe: AdobeDay, source: DaySource) -> DayAudit:
    is_hourly = audit.granularity == "hourly"
    metrics = [metric for metric in audit.thresholds if metric not in adobe.failed]
    with open_tally(list(audit.thresholds)) as tally:
        evidence = source.count(tally)
        counts = tally.counts(by_hour=is_hourly)
        comparisons = _compare(audit, adobe, counts, evidence)
        if any(one.status == AuditStatus.DIFFERS for one in comparisons):
            source.investigate(tally, evidence)
            tally.find_repeated_orders()
            hours = tally.counts(by_hour=True)
            case = Case(metrics, adobe, hours, evidence, has_segment=audit.has_segment)
            whole = None if is_hourly else tally.counts(by_hour=False)[None]
            comparisons = _explained(comparisons, case, whole)
    is_in_doubt = any(cause.kind == "unexplained" for one in comparisons for cause in one.causes)
    return DayAudit(
        day=adobe.day,
        is_whole=adobe.is_whole,
        comparisons=tuple(comparisons),
        failures=tuple(f"Adobe gave no {metric} ({why})." for metric, why in adobe.failed.items()),
        notes=tuple(evidence.notes) if is_in_doubt else (),
    )


def _compare(
    audit: AuditSpec, adobe: AdobeDay, counts: dict[int | None, Counts], evidence: Evidence
) -> list[Comparison]:
    if audit.granularity == "daily":
        lacking = {metric for own in evidence.lacking.values() for metric in own}
        return _compare_one(audit, adobe, None, adobe.total or {}, counts[None], lacking)
    by_hour, hours = adobe.by_hour or {}, set(adobe.hours)
    if adobe.is_whole:  # an hour that the clocks skipped may still be on one side
        hours |= {hour for hour in counts if hour is not None}
        hours |= {hour for hour, values in by_hour.items() if any(values.values())}
    return [
        comparison
        for hour in sorted(hours)
        for lacking in [set(evidence.lacking.get(hour, ()))]
        for comparison in _compare_one(
            audit, adobe, hour, by_hour.get(hour, {}), counts[hour], lacking
        )
    ]


def _compare_one(
    audit: AuditSpec,
    adobe: AdobeDay,
    hour: int | None,
    reported: Values,
    counts: Counts,
    lacking: set[str],
) -> list[Comparison]:
    feed = counts.values(list(audit.thresholds))
    has_traffic = any(value for metric, value in reported.items() if metric not in adobe.failed)
    is_one_sided = counts.has_hits != has_traffic and "visits" not in adobe.failed
    comparisons = []
    for metric, threshold in audit.thresholds.items():
        theirs = None if metric in adobe.failed else reported.get(metric, Decimal(0))
        has_some = metric not in lacking or counts.has_values(metric)
        difference = None if theirs is None else to_the_cent(feed[metric] - theirs)
        status: ReportStatus = AuditStatus.NOT_AUDITED
        if theirs is not None and difference is not None:
            is_tolerated = has_some and not is_one_sided and threshold.allows(difference, theirs)
            status = AuditStatus.PASSED if is_tolerated or not difference else AuditStatus.DIFFERS
        comparisons.append(
            Comparison(
                hour=hour,
                metric=metric,
                adobe=None if theirs is None else _plain(theirs),
                feed=_plain(feed[metric]) if metric not in lacking else None,
                difference=difference,
                threshold=str(threshold),
                status=status,
            )
        )
    return comparisons


def _explained(comparisons: list[Comparison], case: Case, whole: Counts | None) -> list[Comparison]:
    hours = {one.hour or 0 for one in comparisons if one.status == AuditStatus.DIFFERS}
    causes = case.of_day(whole) if whole else case.of_hours(hours)
    return [
        one.model_copy(update={"causes": causes[one.hour][one.metric]})
        if one.status == AuditStatus.DIFFERS
        else one
        for one in comparisons
    ]


def _plain(value: Decimal) -> Decimal:
    """Returns the value without trailing zeros or an exponent."""
    return Decimal(f"{value.normalize():f}")
