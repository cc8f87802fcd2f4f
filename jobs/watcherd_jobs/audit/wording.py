"""Words each cause, and says how its amount was found where the data cannot give it."""

from collections.abc import Collection
from decimal import Decimal

from watcherd.contract.audit import CauseKind
from watcherd.contract.enrich import DEFAULT_FILTERS, UPLOAD_FILTERS
from watcherd.text.wording import counted, listed
from watcherd_jobs.audit.evidence import Evidence
from watcherd_jobs.audit.tally import FILTER_GROUPS, Group

UNEXPLAINED = "Unexplained: no known cause accounts for this."
REJECTED_ROWS = (
    "Rejected rows: see tb_rejects. They cannot be read, so the amount is the feed's shortfall,"
    " which is no more than that many hits could make."
)
# The cause, its heading, and the hits that the filter removes.
_DEFAULT_FILTERS: dict[Group, tuple[CauseKind, str, str]] = {
    Group.EXCLUDED_HITS: ("excluded_hits", "Excluded hits", "the hits that exclude_hit marks"),
    Group.BACKGROUND_HITS: (
        "background_hits",
        "Background hits",
        "hits from apps in the background",
    ),
    Group.DATA_SOURCE_HITS: ("data_source_hits", "Uploads", "rows from Data Sources"),
    Group.TRANSACTION_ID_HITS: ("data_source_hits", "Uploads", "rows sent by transaction id"),
    Group.VIDEO_HEARTBEATS: ("video_heartbeats", "Video heartbeats", "players' keep-alive hits"),
}
FILTER_CAUSES = {kind for kind, _, _ in _DEFAULT_FILTERS.values()}
_LATE: tuple[CauseKind, str] = (
    "late_hits",
    "Late hits: they came in a later delivery than their own, and Adobe's figure lacks them.",
)
_GROUPS: dict[Group, tuple[CauseKind, str]] = {
    Group.LATE: _LATE,
    Group.VERY_LATE: _LATE,
    Group.DUPLICATE_PURCHASES: (
        "duplicate_purchases",
        "Duplicate purchases: Adobe counts orders that the feed flags as duplicates.",
    ),
    Group.REPEATED_ORDERS: (
        "duplicate_purchases",
        "Duplicate purchases: the table counts a purchase id again, and Adobe counts it once.",
    ),
}


def of_group(group: Group, evidence: Evidence) -> tuple[CauseKind, str]:
    if group == Group.FILTERED:
        filters = listed(evidence.filters)
        return "user_filter", f"User filter: Adobe counts hits removed by {filters}."
    if group in _DEFAULT_FILTERS:
        kind, heading, hits = _DEFAULT_FILTERS[group]
        has, lacks = ("the table", "Adobe") if group & evidence.in_table else ("Adobe", "the table")
        return kind, f"{heading}: {has} counts {hits}, and {lacks} does not."
    return _GROUPS[group]


def matching_settings(groups: int, evidence: Evidence) -> str:
    """Returns advice on the settings that switch the default filters in the bit mask `groups`.

    The other filters stay as they are. Each list is given in full, so that it can replace the one
    in the config.
    """
    switched = {name for name, group in FILTER_GROUPS.items() if group & groups}
    off = evidence.turned_off ^ switched
    settings = []
    for setting, names in (
        ("default_filters_off", [n for n in DEFAULT_FILTERS if n not in UPLOAD_FILTERS]),
        ("default_filters_on", list(UPLOAD_FILTERS)),
    ):
        if switched.intersection(names):
            chosen = (name for name in names if (name in off) != (name in UPLOAD_FILTERS))
            settings.append(f"`{setting}: [{', '.join(chosen)}]`")
    return (
        f"To match Adobe, set {' and '.join(settings)} under apps.{evidence.app}.event. Then run"
        f" `watcherctl deploy {evidence.app} --rebuild`."
    )


def missing_hour(hour: int, evidence: Evidence) -> str:
    whole = "its hour" if hour in evidence.absent_quarters else "it"
    return (
        f"{_not_delivered([hour], evidence)} The amount is the table's figure for {whole}, less"
        " Adobe's."
    )


def late_hits_of_missing(hour: int, evidence: Evidence) -> str:
    return (
        f"{_not_delivered([hour], evidence)} It would have carried the last hits of the hour"
        " before. The amount is that hour's shortfall, which is within what this day's late hits"
        " suggest."
    )


def missing_in_day(evidence: Evidence) -> str:
    return (
        f"{_not_delivered(evidence.absent_hours, evidence)} The amount is from Adobe's hourly"
        " figures; for visits and visitors it is the day's shortfall, up to those figures."
    )


def missing_without_hours(evidence: Evidence) -> str:
    return (
        f"{_not_delivered(evidence.absent_hours, evidence)} Adobe gave no hourly figures, so the"
        " amount is all the shortfall."
    )


def missing_column(column: str) -> str:
    return f"Missing column: the feed lacks {column}. The amount is the shortfall where it does."


def factor(ratio: Decimal) -> str:
    return (
        f"Constant currency factor: Adobe's revenue is {float(ratio):.5g} times the feed's, hour"
        " after hour, for the same orders."
    )


def shift(hours: int) -> str:
    way = "later" if hours > 0 else "earlier"
    return f"Time-zone shift: Adobe has the same figures {counted(abs(hours), 'hour')} {way}."


def shift_across_midnight(hours: int) -> str:
    return f"{shift(hours)} The matching hour is not audited, so the amount is the difference."


def shift_of_day(hours: int) -> str:
    return f"{shift(hours)} Its day is another 24 hours, so the amount is all the difference."


def _not_delivered(hours: Collection[int], evidence: Evidence) -> str:
    quarters = evidence.absent_quarters
    starts = {
        "Hour": [f"{hour:02}:00" for hour in sorted(hours) if hour not in quarters],
        "Quarter-hour": [f"{h:02}:{m:02}" for h in sorted(hours) for m in quarters.get(h, ())],
    }
    return " ".join(
        f"{span} not delivered, or not loaded: {listed(own)}."
        for span, own in starts.items()
        if own
    )
