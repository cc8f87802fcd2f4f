"""Reads events back as plain nested values: those of an identity, or of a batch."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from heapq import nlargest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.connector import Attribute, Identity, Profile
from watcherd.contract.xdm import IDENTITY_MAP, standard_leaves
from watcherd.text.wording import did_you_mean, listed
from watcherd_jobs.connector.fields.shapes import items_at
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.hits import UPLOADED_FOR
from watcherd_jobs.hits.values import numbers, whole
from watcherd_jobs.lake import DataFile, Lake, Table

Event = dict[str, Any]

_PARALLEL_READS = 8
# These describe one event, or are shown as identities.
_NOT_ATTRIBUTES = {"_id", "timestamp", "receivedTimestamp", IDENTITY_MAP, "endUserIDs"}
_NOT_ATTRIBUTES |= {"productListItems", "report_suite", UPLOADED_FOR}


def events_in(rows: pa.Table) -> list[Event]:
    return [_without_nulls(row) for row in rows.to_pylist(maps_as_pydicts="lossy")]


def profile_of(
    tables: Sequence[tuple[Lake, Table]], namespace: str, id_: str, limit: int
) -> Profile:
    found, recent = 0, list[Event]()
    identities: set[tuple[str, str]] = set()
    attributes: dict[str, tuple[tuple[Any, str], Attribute]] = {}
    for events in _events_under(tables, namespace, id_):
        found += len(events)
        recent = nlargest(limit, [*recent, *events], key=_order)
        for event in events:
            identities |= {(ns, i["id"]) for ns, ids in event[IDENTITY_MAP].items() for i in ids}
            for path, value in _attributes(event):
                if path not in attributes or attributes[path][0] < _order(event):
                    seen = Attribute(path=path, value=value, seen_at=event["timestamp"])
                    attributes[path] = (_order(event), seen)
    return Profile(
        events_found=found,
        identities=tuple(Identity(namespace=ns, id=one) for ns, one in sorted(identities)),
        attributes=tuple(attributes[path][1] for path in sorted(attributes)),
        events=tuple(recent),
    )


def _events_under(
    tables: Sequence[tuple[Lake, Table]], namespace: str, id_: str
) -> Iterator[list[Event]]:
    known = {name for _, table in tables for name in table.schema.field(IDENTITY_MAP).type.names}
    if namespace.lower() not in map(str.lower, known):
        hint = did_you_mean(namespace, known) or f" It has: {listed(sorted(known))}."
        raise JobError(f"The profile store has no namespace '{namespace}'.{hint}")

    def read(place: tuple[Lake, DataFile]) -> list[Event]:
        lake, file = place
        maps = whole(lake.read(file, [IDENTITY_MAP])[IDENTITY_MAP])
        names = maps.type.names if pa.types.is_struct(maps.type) else ()
        for name in (name for name in names if name.lower() == namespace.lower()):
            ids, rows = items_at(maps, f"{name}[].id")
            if len(rows := np.unique(rows[numbers(pc.equal(ids, id_))])):
                return events_in(lake.read(file).take(rows))
        return []

    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        slices = [(lake, one) for lake, table in tables for one in table.slices(table.files())]
        yield from pool.map(read, slices)


def _order(event: Event) -> tuple[Any, str]:
    return event["timestamp"], event["_id"]


def _attributes(branch: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in branch.items():
        path = above + name
        is_measure = name == "value" and path in standard_leaves()
        if path not in _NOT_ATTRIBUTES and not is_measure:
            yield from (
                _attributes(value, f"{path}.") if isinstance(value, dict) else [(path, value)]
            )


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if not isinstance(value, dict):
        return value
    return {str(key): _without_nulls(inner) for key, inner in value.items() if inner is not None}
