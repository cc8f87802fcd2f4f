"""Finds the rows of one file that belong to erased visitors. It works in tasks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from watcherd.contract.privacy import VISITOR_ID, from_hexadecimal, with_twin
from watcherd.contract.xdm import IDENTITY_MAP, PRODUCTS
from watcherd_jobs.building.sources import RAW_ROW
from watcherd_jobs.classify.keys import erased_rows
from watcherd_jobs.connector.fields.parsing import matching, part
from watcherd_jobs.connector.fields.shapes import items_at, leaves_of
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.erased import (
    Columns,
    Erased,
    Mask,
    ecids_of,
    ids_of,
    is_id,
    is_in,
    joined,
    visitors_of,
)
from watcherd_jobs.hits.hits import UPLOADED_FOR
from watcherd_jobs.hits.merchandising import evars_in
from watcherd_jobs.hits.values import TEXT, numbers, whole, without
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import EVENT_DATE, HIT_DATE, PERIOD

Positions = NDArray[np.int64]
Lead = tuple[str, str, str]  # a date, a column that is the key of some table, and its value

_HIT_ID, _SESSION_ID = "hit_id", "session_id"
_KEYS = {"session": _SESSION_ID, "visitor": VISITOR_ID}  # other tables use the hit id
# The default session id starts with Adobe's visitor id, whatever `visitor_id` is mapped to.
_VISITOR_OF_SESSION = r"^(?P<part>[0-9]+-[0-9]+)-"
_NO_VISITOR = "0-0"
_HIT_HALVES = ("hitid_high", "hitid_low")
# An upload that names no visitor may lack a hit id too. Its products go by its delivery and row.
_PLACE = "place"
_PLACE_IN_PRODUCTS = ("hit_period", "hit_row")
_EXPERIENCE = "_experience"
_EVARS_AND_PROPS = f"{_EXPERIENCE}.analytics.customDimensions."
_HEX_PAIR = "[0-9A-F]{16}-[0-9A-F]{16}"
_HEX_PAIR_LENGTH = 33


def keys_of(kind: str) -> tuple[str, ...]:
    """Names the keys by which rows found in other tables lead to rows of this kind of table."""
    return (_HIT_ID, _PLACE) if kind == "product" else (_KEYS.get(kind, _HIT_ID),)


@dataclass(frozen=True)
class Finding:
    rows: Positions
    visitors: frozenset[str] = frozenset()  # of the rows that are on the list
    ecids: frozenset[str] = frozenset()  # likewise
    leads: frozenset[Lead] = frozenset()
    raw_rows: frozenset[tuple[str, int]] = frozenset()  # where events point: a period and a row


@dataclass(frozen=True)
class Search:
    lake: Lake
    file: DataFile
    kind: str  # `raw`, `rejects`, or the process that built it
    # Leads from other tables, for rows that spell the visitor another way or have none.
    keys: frozenset[str] = frozenset()
    raw_rows: frozenset[int] = frozenset()  # from the file's start
    names: tuple[str, ...] = ()  # in tb_classification: the columns whose values its keys are

    def run(self, erased: Erased) -> Finding:
        match self.kind:
            case "raw":
                return self._in_raw(erased)
            case "rejects":
                texts = self._read("row_text")["row_text"].fill_null("").to_pylist()
                return Finding(np.flatnonzero(list(map(erased.is_in_reject, texts))))
            case "connector":
                return self._in_xdm(erased)
            case "classify":
                rows = self.lake.read(self.file, ["key", "value"])
                return Finding(np.flatnonzero(erased_rows(erased, self.names, rows)))
        return self._in_built(erased)

    def _in_raw(self, erased: Erased) -> Finding:
        feed = self._read(HIT_DATE, *_HIT_HALVES, *erased.feed_columns)
        found = erased.hits(feed, self.file.rows)
        found[list(self.raw_rows)] = True
        return Finding(
            np.flatnonzero(found),
            visitors=visitors_of(feed, found),
            ecids=ecids_of(feed, found),
            leads=_leads(feed[HIT_DATE], {_HIT_ID: joined(feed, _HIT_HALVES)}, found),
        )

    def _in_built(self, erased: Erased) -> Finding:
        names = {column: self._names_for(column) for column in erased.columns}
        keys = (_HIT_ID, _SESSION_ID, VISITOR_ID)
        place = _PLACE_IN_PRODUCTS if self.kind == "product" else (PERIOD, RAW_ROW)
        others = (UPLOADED_FOR, EVENT_DATE, RAW_ROW, *set().union(*names.values()))
        rows = dict(self._read(*keys, *place, *others, *erased.product_lists))
        uploads = rows[UPLOADED_FOR]
        rows[_HIT_ID] = without(rows[_HIT_ID], _names_a_visitor(uploads))
        rows[_PLACE] = pc.if_else(pc.equal(uploads, _NO_VISITOR), joined(rows, place), None)
        listed = erased.among(VISITOR_ID, rows[VISITOR_ID])
        listed = listed | erased.on_products(rows, self.file.rows)
        for column, own in names.items():
            for name in own & rows.keys():
                listed = listed | erased.among(column, rows[name])
        # Hit ids can collide, so a row with Adobe's visitor id neither follows nor gives a lead.
        adobes = part(rows[_SESSION_ID], _VISITOR_OF_SESSION)
        is_plain = numbers(pc.equal(adobes, rows[VISITOR_ID]).fill_null(False))
        needs_lead = ~is_plain | is_in(adobes, [_NO_VISITOR])
        # A mapped id may be shared, so these rows put nobody on the list.
        found = listed | erased.among(VISITOR_ID, adobes) | erased.among(VISITOR_ID, uploads)
        for key in keys_of(self.kind):
            found |= needs_lead & is_in(rows[key], self.keys)
        led_to = {key: rows[key] for key in (*keys, _PLACE)} if self.kind == "event" else {}
        is_pointer = listed & numbers(rows[RAW_ROW].is_valid()) & (self.kind == "event")
        periods, raw_rows = (rows[name].filter(is_pointer).to_pylist() for name in place)
        return Finding(
            np.flatnonzero(found),
            visitors=ids_of(rows[VISITOR_ID], listed) | ids_of(uploads, listed),
            leads=_leads(rows[EVENT_DATE], led_to, found & needs_lead),
            raw_rows=frozenset(zip(periods, map(int, raw_rows), strict=True)),
        )

    def _in_xdm(self, erased: Erased) -> Finding:
        rows = self.lake.read(self.file, ["_id", IDENTITY_MAP, UPLOADED_FOR])
        uploads = whole(rows[UPLOADED_FOR])
        identities, found = whole(rows[IDENTITY_MAP]), np.zeros(self.file.rows, bool)
        for namespace in identities.type.names if pa.types.is_struct(identities.type) else ():
            ids, owners = items_at(identities, f"{namespace}[].id")
            listed = erased.among(VISITOR_ID, _in_decimal(ids) if namespace == "AAID" else ids)
            for column in erased.columns:
                listed = listed | erased.among(column, ids)
            found[owners[listed]] = True
        if erased.columns and uploads.null_count < len(uploads):
            found |= numbers(uploads.is_valid()) & self._with_listed_variable(erased)
        visitors = ids_of(uploads, found)
        found |= erased.among(VISITOR_ID, uploads)
        if self.keys:
            starts = pc.utf8_slice_codeunits(whole(rows["_id"]), 0, _HEX_PAIR_LENGTH)
            found |= is_in(without(_in_decimal(starts), _names_a_visitor(uploads)), self.keys)
        return Finding(np.flatnonzero(found), visitors=visitors)

    def _with_listed_variable(self, erased: Erased) -> Mask:
        """Marks the XDM events that have a listed eVar or prop, even on a product.

        That may be the only sign of whose an upload is.
        """
        found = np.zeros(self.file.rows, bool)
        for name in (_EXPERIENCE, PRODUCTS):
            branch = whole(self.lake.read(self.file, [name])[name])
            for leaf, kind in leaves_of([(name, branch.type)]).items():
                for column in erased.columns if _EVARS_AND_PROPS in leaf else ():
                    if kind == TEXT and leaf.rpartition(".")[2].lower() in with_twin(column):
                        values, owners = items_at(branch, leaf.removeprefix(name))
                        found[owners[erased.among(column, values)]] = True
        return found

    def _names_for(self, column: str) -> set[str]:
        """Returns the names that a feed column may have in this table.

        tb_event and tb_product have an eVar under another name, and may outlast tb_raw.
        """
        names = set(with_twin(column))
        if self.kind == "product":
            return names | {f"cust_field{number}" for number in evars_in(names)}
        copies = EVENT_COLUMNS if self.kind == "event" else ()
        return names | {c.name for c in copies if c.type == TEXT and names.intersection(c.reads)}

    def _read(self, *names: str) -> Columns:
        """Reads the file's columns in `names` as text, leaving out any of a nested type."""
        rows = self.lake.read(self.file, sorted(set(names)))
        return {
            column.name: whole(rows[column.name]).cast(TEXT)
            for column in rows.schema
            if not pa.types.is_nested(column.type)
        }


def _names_a_visitor(uploads: pa.Array) -> pa.Array:
    """Marks the uploads that name a visitor.

    Such an upload is found by that id, and never by its hit id, which may be another's too.
    """
    return pc.not_equal(uploads, _NO_VISITOR).fill_null(False)


def _leads(dates: pa.Array, keys: Columns, chosen: Mask) -> frozenset[Lead]:
    days = dates.filter(chosen).to_pylist()
    return frozenset(
        (day, column, value)
        for column, values in keys.items()
        for day, value in zip(days, values.filter(chosen).to_pylist(), strict=True)
        if is_id(value)
    )


def _in_decimal(pairs: pa.Array) -> pa.Array:
    distinct = matching(pairs, _HEX_PAIR).dictionary_encode()
    decimal = pa.array(map(from_hexadecimal, distinct.dictionary.to_pylist()), TEXT)
    return decimal.take(distinct.indices)
