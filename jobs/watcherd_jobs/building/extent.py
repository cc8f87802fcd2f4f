"""Decides which dates and visitors a run builds, where that is not simply all that has changed."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.spec import CURRENCY, IN_TOTALS, MAPPED, AppSpec, Spec
from watcherd_jobs.hits.hits import TIME_COLUMNS, VISIT_COLUMNS, Hits
from watcherd_jobs.hits.values import TEXT, Numbers, buckets_of, numbers
from watcherd_jobs.lake import Table
from watcherd_jobs.lineage import Lineage

OTHER_DATES = "other_dates"
NOT_SAMPLED = "not_sampled"

_SAMPLE_BUCKETS = 1_000_000


def drops_other_dates(spec: Spec) -> bool:
    return spec.mode == "drop_and_replace"


def asked_dates(spec: Spec, table: Table | None) -> set[date]:
    held = table.partition_values("event_date") if table and spec.every_stored_date else []
    return {*spec.dates, *map(date.fromisoformat, held)}


def dates_to_upgrade(lineage: Lineage, spec: Spec, name: str) -> set[date]:
    """Gives the dates that an upgrade's run rebuilds in one table."""
    return lineage.outdated(name, spec.dates) | lineage.unedited(name, spec.uncounted_dates)


def sample_of(app: AppSpec) -> float | None:
    return app.development.sample if app.development else None


def app_details(app: AppSpec) -> dict[str, str]:
    """Returns the entries that each of an app's built tables has in its metadata."""
    details = sample_details(app)
    event = app.enrich.get("event")
    if event and any(one.name == CURRENCY and one.function for one in event.mapping):
        details[CURRENCY] = MAPPED
    elif app.feed.currency:
        details[CURRENCY] = app.feed.currency
    if app.in_totals is not None:
        details[IN_TOTALS] = "yes" if app.in_totals else "no"
    return details


def sample_details(app: AppSpec) -> dict[str, str]:
    """Returns the entry of a table's metadata that records the development sample, if any."""
    return {"sample": f"{share * 100:g}%"} if (share := sample_of(app)) else {}


@dataclass(frozen=True)
class Extent:
    """The dates and the sample that the event process keeps. Other processes follow its table."""

    dates: frozenset[date] | None = None  # None keeps each hit of the deliveries that are read
    sample: float | None = None

    @classmethod
    def of(cls, spec: Spec, lineage: Lineage) -> Self:
        if spec.is_upgrade:  # a delivery's late hits may be on a date that must stay as it is
            return cls(frozenset(dates_to_upgrade(lineage, spec, lineage.event_table)))
        is_bounded = spec.app.development or drops_other_dates(spec)
        return cls(frozenset(spec.dates), sample_of(spec.app)) if is_bounded else cls()

    @property
    def reads(self) -> tuple[str, ...]:
        return () if self.dates is None else (*TIME_COLUMNS, *VISIT_COLUMNS)

    def removes(self, hits: Hits) -> dict[str, Numbers]:
        """Returns, for each reason, a mask of the hits that are removed for it."""
        removed = {}
        if self.dates is not None:
            wanted = pa.array(self.dates, pa.date32())
            removed[OTHER_DATES] = ~numbers(pc.is_in(hits.event_date, wanted))
        if self.sample is not None:
            # A hit with no visitor stands for itself.
            keys = pc.coalesce(hits.visitor_id, pa.array(hits.raw_rows).cast(TEXT))
            buckets = buckets_of(keys, _SAMPLE_BUCKETS)
            removed[NOT_SAMPLED] = np.greater_equal(buckets, self.sample * _SAMPLE_BUCKETS)
        return removed
