"""Finds what an erasure would remove from a store. It changes nothing."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from watcherd.contract.access import Credentials
from watcherd.contract.privacy import VISITOR_ID, SearchReply, SearchRequest, TableFinding
from watcherd_jobs.hits.erased import Erased
from watcherd_jobs.hits.merchandising import EVARS_BY_COLUMN, PRODUCT_LISTS
from watcherd_jobs.hits.stored import RAW
from watcherd_jobs.lake import Lake
from watcherd_jobs.privacy.audited_items import add_audited_items
from watcherd_jobs.privacy.finding import Finding, Search
from watcherd_jobs.privacy.holdings import holdings, left_by_failed_loads, unerased_copies
from watcherd_jobs.privacy.searching import search
from watcherd_jobs.publish.copies import copies_of
from watcherd_jobs.publish.tables import day_of
from watcherd_jobs.reading.catalog import reading

_PARALLEL_FILES = 8


def answer(request: SearchRequest, credentials: Credentials) -> SearchReply:
    lake, erased = Lake(request.store, credentials), Erased([request.erasure])
    with reading(request.store.uri):
        held = [(share.app, one) for share in request.shares for one in holdings(lake, share)]
        found = search(erased, [one for _, one in held], request.shares, _in_threads)
        if found.rows or erased.matched:
            add_audited_items(found, erased, [one for _, one in held])
    tables = [
        TableFinding(
            app=app,
            table=holding.table.name,
            is_development=holding.is_development,
            rows=sum(len(rows) for _, rows in files),
            first=min((day_of(file) for file, _ in files if file.partition), default=None),
            last=max((day_of(file) for file, _ in files if file.partition), default=None),
        )
        for app, holding in held
        if (files := found.files_in(holding))
    ]
    names = {one.name for _, one in held}
    columns = {name for _, one in held for name in one.table.schema.names}
    if columns & PRODUCT_LISTS:  # a product may have any eVar, even one without a column
        columns.update(EVARS_BY_COLUMN)
    return SearchReply(
        tables=tuple(tables),
        visitors=frozenset(erased.erasure_of(VISITOR_ID, found.visitors).hashes[VISITOR_ID]),
        matched=frozenset(erased.matched),
        columns=frozenset(columns),
        loaded_apps=frozenset(s.app for s in request.shares if f"{s.prefix}_{RAW}" in names),
        unerased_copies=(
            *(text for share in request.shares for text in unerased_copies(lake, share)),
            *left_by_failed_loads(lake, request.shares),
        ),
        copies=tuple(copies_of(lake)),
    )


def _in_threads(erased: Erased, searches: Sequence[Search]) -> list[Finding]:
    with ThreadPoolExecutor(_PARALLEL_FILES) as pool:
        return list(pool.map(lambda one: one.run(erased), searches))
