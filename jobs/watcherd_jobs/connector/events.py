"""Turns slices of tb_event into XDM events, in a task."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.connector import PROFILE, XDM, ConnectorSpec
from watcherd.contract.xdm import field_of, is_within
from watcherd_jobs.building.output import Sums, Written
from watcherd_jobs.building.sources import EventFile, Reader, readable_columns
from watcherd_jobs.building.user_columns import Mapped, narrow_rows
from watcherd_jobs.connector.fields.identities import custom_identities
from watcherd_jobs.connector.fields.ids import ID_COLUMNS, Twins, event_ids
from watcherd_jobs.connector.fields.layout import PARSERS, standard_fields, without_excluded
from watcherd_jobs.connector.fields.shapes import (
    Fields,
    as_struct,
    leaves_of,
    nested,
    type_at,
    with_values,
)
from watcherd_jobs.connector.fields.standard import standard_groups
from watcherd_jobs.connector.fields.validation import reasons_to_reject
from watcherd_jobs.connector.fields.variables import Variables, column_for
from watcherd_jobs.connector.rejects import write_rejected
from watcherd_jobs.dictionaries import decoded, in_use, is_encoded, repeated
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.hits.hits import UPLOADED_FOR, VISITOR_COLUMNS, Hits
from watcherd_jobs.hits.values import Numbers, numbers, whole
from watcherd_jobs.lake import DataFile
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD, Share, date_of


@dataclass(frozen=True)
class Columns:
    """Maps the flat columns that go through Spark to the XDM paths and rules they stand for."""

    inputs: Mapping[str, str] = field(default_factory=dict)  # a field or a branch
    targets: Mapping[str, str] = field(default_factory=dict)
    rules: Mapping[str, str] = field(default_factory=dict)  # a profile rule's name
    counted_as: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class XdmPart:
    """Converts slices of tb_event, and writes their events, profile rows and rejects.

    The slices are of one date, and their deliveries have the same columns and lookups. Each file
    that it writes comes with counts by reason, of rejects or of events kept out of the profile.
    """

    reader: Reader
    spec: ConnectorSpec
    passed: Mapping[str, tuple[str, pa.DataType]]
    columns: Columns
    sources: Sequence[EventFile]
    twins: Twins | None = None

    @property
    def rows(self) -> int:
        return sum(source.file.rows for source in self.sources)

    @property
    def size(self) -> int:
        return sum(source.file.size for source in self.sources)

    @property
    def day(self) -> date:
        return date_of(self.sources[0].file)

    def narrow(self, inputs: Inputs) -> pa.Table:
        paths = {column: self.columns.inputs[column] for column in inputs.columns}
        fields = self._fields(paths.values())[0] if paths else {}
        each = [self.reader.hit_inputs(source, inputs) for source in self.sources]
        arrays = {name: whole(pa.chunked_array([one[name] for one in each])) for name in each[0]}
        for column, path in paths.items():
            inner = {
                p[len(path) + 1 :]: decoded(v) for p, v in fields.items() if is_within(p, path)
            }
            if inner:
                values = inner[""] if "" in inner else as_struct(inner)
                arrays[column] = values.cast(inputs.column_schema.field(column).type)
        return narrow_rows(arrays, inputs.schema, self.rows)

    def write(self, mapped: Mapped | None) -> Written:
        fields, variables = self._fields(None)
        written = Written(rows_in=self.rows, malformed=+variables.failed)
        raw_rows, results = variables.hits.raw_rows, {}
        if mapped:
            if len(mapped.rows) < self.rows:
                fields, raw_rows = _taken(fields, mapped.rows), raw_rows[mapped.rows]
            results = {n: whole(decoded(mapped.columns[n])) for n in mapped.columns.column_names}
        fields |= with_values({path: results[name] for name, path in self.columns.targets.items()})
        fields |= custom_identities(fields, self.spec.identities, len(raw_rows))
        reasons = reasons_to_reject(fields, self.spec.leaves, len(raw_rows))
        if reasons.null_count < len(reasons):
            written.files += write_rejected(self.reader, self.day, fields, raw_rows, reasons)
            sound = np.flatnonzero(numbers(reasons.is_null()))
            fields, results = _taken(fields, sound), _taken(results, sound)
        if reasons.null_count:
            self._write_events(written, with_values(fields), results)
        return written

    def _write_events(self, written: Written, fields: Fields, results: Fields) -> None:
        written.optional_columns = set(leaves_of((path, v.type) for path, v in fields.items()))
        is_included = np.ones(len(fields["_id"]), bool)
        kept_out: Sums = {}
        for column, rule in self.columns.rules.items():
            passes = numbers(results[column].fill_null(False))
            kept_out[rule] = kept_out.get(rule, 0) + int(np.count_nonzero(is_included & ~passes))
            is_included &= passes
        written.files.append((self._write_file(XDM, fields), kept_out))
        if self.spec.profile and is_included.any():
            fields = _without(fields, self.spec.profile.exclude_columns)
            if not is_included.all():
                fields = with_values(_taken(fields, np.flatnonzero(is_included)))
            written.files.append((self._write_file(PROFILE, fields), {}))

    def _write_file(self, table: str, fields: Fields) -> DataFile:
        lake, partition = self.reader.lake, {EVENT_DATE: self.day.isoformat()}
        # A dictionary would bring the values of hits that were left out into the file.
        own = {
            p: in_use(v) if is_encoded(v) else v for p, v in fields.items() if p not in partition
        }
        file = lake.write(self.reader.app.table(table), partition, pa.table(nested(own)))
        counts = pc.value_counts(fields[PERIOD]).to_pylist()
        shares = (Share(0, one["values"], one["counts"], lake.run_id) for one in counts)
        return replace(file, shares=tuple(shares))

    def _fields(self, wanted: Collection[str] | None) -> tuple[Fields, Variables]:
        """Computes the standard and passed-through fields within `wanted`, or all if it is None."""
        spec, held = self.spec, self.sources[0].raw_files[0].columns
        feed = readable_columns(self.reader.app, held)
        passed = {t: how for t, how in self.passed.items() if wanted is None or t in wanted}
        groups = [group for group in standard_groups(spec) if group.is_in(feed, spec)]
        if wanted is not None:
            wanted = {*wanted, *(source for source, _ in passed.values())}
            groups = [g for g in groups if _fills((*g.leaves, *g.once_used), wanted)]
        has_ids = wanted is None or "_id" in wanted
        columns = {column for group in groups for column in group.columns(feed, spec)}
        columns |= {column_for(source, feed, spec) for source, _ in passed.values()}
        columns |= {
            "duplicate_purchase",
            "hit_source",
            *(ID_COLUMNS if has_ids else VISITOR_COLUMNS),
        }
        hits = Hits.joined([self.reader.event_hits(source, columns) for source in self.sources])
        variables, fields = Variables(hits, spec), self._own_columns(hits)
        fields |= with_values({UPLOADED_FOR: hits.uploaded_for})
        if has_ids:
            fields["_id"] = event_ids(self.reader, hits, self.twins)
        for group in groups:
            fields |= with_values(group.fields(variables))
        for target, (source, kind) in passed.items():
            given = fields.get(source) if source.lower() in standard_fields() else variables[source]
            if given is not None:
                given = decoded(given)
                values = PARSERS[kind](given) if pa.types.is_string(given.type) else given
                fields |= with_values({target: variables.count_lost(target, given, values)})
        return fields, variables

    def _own_columns(self, hits: Hits) -> Fields:
        return {
            "report_suite": repeated(hits.origin.report_suite, hits.count),
            PERIOD: hits.period,
            EVENT_DATE: pa.repeat(self.day, hits.count),
        }


def _fills(leaves: Collection[str], paths: Collection[str]) -> bool:
    return any(is_within(field_of(leaf), path) for path in paths for leaf in leaves)


def _taken(fields: Fields, rows: Numbers) -> Fields:
    positions = pa.array(rows)
    return {path: values.take(positions) for path, values in fields.items()}


def _without(fields: Fields, excluded: Collection[str]) -> Fields:
    """Removes the excluded paths from the fields, even from within the items of an array."""
    kept = {}
    for path, values in fields.items():
        every = leaves_of([(path, values.type)])
        if leaves := without_excluded(every, excluded):
            kept[path] = values if len(leaves) == len(every) else values.cast(type_at(path, leaves))
    return kept
