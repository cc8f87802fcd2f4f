"""Supplies the audit with one date of a Parquet or Delta table that the user already has."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from watcherd.contract.access import Credentials
from watcherd.contract.audit import AuditSpec, OwnTable
from watcherd.contract.places import path_or_uri
from watcherd.text.wording import did_you_mean, listed
from watcherd_jobs.audit.evidence import Evidence
from watcherd_jobs.audit.tally import Group, Tally
from watcherd_jobs.errors import JobError, QuotingJobError
from watcherd_jobs.lake.scanning import open_foreign_table

_ROLES = {"visitors": "visitor_id", "visits": "session_id", "purchase": "purchase_id"}
_TIME_ROLES = ("time", "event_date", "event_hour")
_LATEST_SECONDS = 10**11  # a larger Unix time is in milliseconds
_ENDS_IN_ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"


@dataclass(frozen=True)
class OwnDay:
    table: OwnTable
    credentials: Credentials
    timezone: str
    columns: Mapping[str, tuple[str, ...]]  # by role, as the table spells them
    day: date
    size: int = 0

    def count(self, tally: Tally) -> Evidence:
        with _reading(self.table):
            dataset = _open(self.table, self.credentials)
            day, hour = self._day_and_hour(dataset.schema)
            columns = {"grp": f"{Group.ON_TIME:d}", "hour": hour, **self._values(tally)}
            names = sorted({name for own in self.columns.values() for name in own})
            near = self._near(dataset.schema)
            tally.database.execute("set TimeZone = 'UTC'")
            # File by file, since a dataset's own scanner reads ahead without bound.
            for fragment in dataset.get_fragments(near):
                for batch in fragment.to_batches(dataset.schema, names, near, batch_readahead=1):
                    if batch.num_rows:
                        tally.add(pa.table(batch), columns, f"{day} = date '{self.day}'")
        lacking = {
            metric: _ROLES.get(metric, metric)
            for metric in ("visitors", "visits", *tally.sums)
            if metric not in columns
        }
        return Evidence(lacking=dict.fromkeys(range(24), lacking))

    def investigate(self, tally: Tally, evidence: Evidence) -> None:
        evidence.notes.append(
            "Your table is counted as it is. Adobe's reports leave out excluded hits and the"
            " orders of duplicate purchases, and count no visit or visitor for an uploaded row."
        )

    def _values(self, tally: Tally) -> dict[str, str]:
        def text(name: str) -> str:
            return f"nullif({_quoted(name)}::text, '')"

        values = {
            own: " || '-' || ".join(map(text, self.columns[role]))
            for own, role in _ROLES.items()
            if role in self.columns
        }
        if "visits" in values and "visitors" in values:  # a visit's number is its visitor's own
            values["visits"] = f"coalesce({values['visitors']}, '') || '-' || {values['visits']}"
        for metric in self.columns.keys() & tally.sums:
            value = f"lower(trim({text(self.columns[metric][0])}))"
            values[metric] = (
                f"case {value} when 'true' then '1' when 'false' then '0' else {value} end"
            )
        return values

    def _day_and_hour(self, schema: pa.Schema) -> tuple[str, str]:
        if "time" not in self.columns:
            [day], hours = self.columns["event_date"], self.columns.get("event_hour")
            return f"{_quoted(day)}::date", f"{_quoted(hours[0])}::int" if hours else "0"
        [name] = self.columns["time"]
        kind, value = schema.field(name).type, _quoted(name)
        local = f"timezone('{self.timezone}', {value}::timestamptz)"
        seconds = f"{value}::double / if({value}::double < {_LATEST_SECONDS}, 1, 1000)"
        unix = f"timezone('{self.timezone}', to_timestamp({seconds}))"
        plain = local if self.table.utc or getattr(kind, "tz", None) else f"{value}::timestamp"
        if _is_text(kind):
            clock = (
                f"case when {value} = '' then null"
                rf" when regexp_full_match({value}, '\d{{9,13}}(\.\d+)?') then {unix}"
                f" when regexp_matches({value}, '{_ENDS_IN_ZONE}') then {local} else {plain} end"
            )
        else:
            clock = plain if pa.types.is_temporal(kind) else unix
        return f"({clock})::date", f"hour({clock})"

    def _near(self, schema: pa.Schema) -> ds.Expression:
        """Builds a filter that skips the files that cannot have the date in any zone."""
        first, end = self.day - timedelta(days=1), self.day + timedelta(days=2)
        near = ds.scalar(True)
        for [name] in (self.columns[role] for role in _TIME_ROLES[:2] if role in self.columns):
            kind = schema.field(name).type
            if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
                low, high = (
                    pa.scalar(datetime.combine(d, time())).cast(kind) for d in (first, end)
                )
                near &= (ds.field(name) >= low) & (ds.field(name) < high)
        return near


def own_days(audit: AuditSpec, credentials: Credentials) -> list[OwnDay]:
    assert audit.own_table
    with _reading(audit.own_table):
        columns = _resolve(audit, audit.own_table, _open(audit.own_table, credentials).schema.names)
    return [
        OwnDay(audit.own_table, credentials, audit.timezone, columns, one.day) for one in audit.days
    ]


def _resolve(audit: AuditSpec, table: OwnTable, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    spelt = {name.lower(): name for name in names} | {name: name for name in names}
    roles = (*_ROLES.values(), *audit.thresholds.keys() - _ROLES.keys())
    if table.columns.keys().isdisjoint(_TIME_ROLES):
        roles += _TIME_ROLES[1:] if "event_date" in spelt else _TIME_ROLES[:1]
    columns: dict[str, tuple[str, ...]] = {role: (spelt[role],) for role in roles if role in spelt}
    for role, given in table.columns.items():
        for name in given:
            if name not in spelt and name.lower() not in spelt:
                hint = did_you_mean(name, names) or f" It has: {listed(names, 30)}."
                raise JobError(f"{_shown(table)} has no column '{name}' for {role}.{hint}")
        columns[role] = tuple(spelt.get(name) or spelt[name.lower()] for name in given)
    needed = _TIME_ROLES[1:] if audit.granularity == "hourly" else _TIME_ROLES[1:2]
    if "time" not in columns and not columns.keys() >= set(needed):
        raise JobError(
            f"Say which column of {_shown(table)} has a hit's time. Under audit.source.columns,"
            f" set time, or {' and '.join(needed)}."
        )
    return columns


def _open(table: OwnTable, credentials: Credentials) -> ds.Dataset:
    dataset = open_foreign_table(table.place, credentials)
    if dataset is None:
        raise JobError(f"There is no {_shown(table)}. Check audit.source.path.")
    return dataset


@contextmanager
def _reading(table: OwnTable) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, duckdb.DataError, duckdb.BinderException) as error:
        cause = str(error).partition("\n")[0][:300]
        text = f"{_shown(table)} cannot be read as a table of hits"
        raise QuotingJobError(f"{text}: {cause}", f"{text} ({type(error).__name__}).") from None


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _shown(table: OwnTable) -> str:
    return path_or_uri(table.place.uri)
