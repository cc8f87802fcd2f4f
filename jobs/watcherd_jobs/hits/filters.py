"""Removes the hits that Adobe's reports leave out.

A filter whose column is absent removes nothing.
"""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.enrich import DEFAULT_FILTERS, UPLOAD_FILTERS
from watcherd_jobs.dictionaries import coalesced
from watcherd_jobs.hits.hits import Hits
from watcherd_jobs.hits.values import Numbers, is_among, numbers

DUPLICATE_HITS = "duplicate_hits"
FILTER_COLUMNS = (
    "exclude_hit",
    "post_customer_perspective",
    "customer_perspective",
    "hit_source",
    "post_page_event",
    "page_event",
)


def counted_rows(
    hits: Hits, is_duplicate: Numbers, turned_off: Collection[str]
) -> tuple[Numbers, Counter[str]]:
    """Returns the rows that pass the default filters, and how many each filter removed.

    A row is counted under the first filter that removes it.
    """
    # Media hits have the same value in both columns.
    page_event = coalesced(hits.encoded("post_page_event"), hits.encoded("page_event"))
    is_processed = hits.has("post_customer_perspective")
    perspective = hits.encoded(
        "post_customer_perspective" if is_processed else "customer_perspective"
    )
    removes = {
        "excluded_hits": _is_set(hits.encoded("exclude_hit")),
        "background_hits": _is_set(perspective),
        **{
            name: numbers(is_among(hits.encoded("hit_source"), *codes))
            for name, codes in UPLOAD_FILTERS.items()
        },
        "video_heartbeats": numbers(is_among(page_event, "53", "63")),
        DUPLICATE_HITS: is_duplicate,
    }
    stays = np.ones(hits.count, bool)
    removed: Counter[str] = Counter()
    for name in DEFAULT_FILTERS:
        if name not in turned_off:
            removed[name] = int(np.count_nonzero(stays & removes[name]))
            stays &= ~removes[name]
    return np.flatnonzero(stays), +removed


def _is_set(flag: pa.Array) -> Numbers:
    return numbers(pc.and_not(flag.is_valid(), is_among(flag, "0")))
