"""Recognises hits that a spreadsheet has opened and saved, which would load with wrong figures.

Adobe's format has no quoting, so a quote in a page name is text. Only the columns that Adobe itself
composes can show what happened.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.loader.clock import DATE_TIME, EPOCH_COLUMNS
from watcherd_jobs.loader.damage import DamageError

_IDS = ("post_visid_high", "post_visid_low", "visid_high", "visid_low", "hitid_high", "hitid_low")
_EVENT_LISTS = ("post_event_list", "event_list")
_SAMPLE = 1000  # of a block's rows, for a change that reaches every value of a column
_FEWEST_ROUND_IDS = 5  # one id in a thousand ends in 000 by chance

_EXPONENT = r'(?i)^"?\d([.,]\d+)?e\+\d+"?$'
_FORMATTED = r'^"?(\d{1,3}([.,\pZ]\d{3})+|\d+[.,]0+)"?$'
_OTHER_TIME = (
    r"^(\d{1,2}[-/.]\w{1,3}[-/.]\d{2,4}\b"  # 3/2/2026 9:00, 02.03.2026, 2-Mar-26
    r"|\d{4}[/.]\d{1,2}[/.]\d|\d{4}-\d\d-\d\d \d:"  # 2026/3/2, 2026-03-02 9:00
    r"|(\d{1,2} )?\pL{3,9}\.? \d"  # Mar 2, 2026 or 2 March 2026
    r"|\d{5}([.,]\d+)?$)"  # days since 1900
)
_ORIGINAL = "Load the file as Adobe sent it, or import every column as text before saving it"


def refuse_resaved(columns: Mapping[str, pa.Array]) -> None:
    """Raises if a block's values show it. The cause quotes no hit, since alerts carry it."""

    def matches(name: str, pattern: str, most: int | None = None) -> pa.Array:
        values = columns[name][:most].drop_null() if name in columns else pa.array([], pa.string())
        return pc.match_substring_regex(values, pattern)

    def refuse(change: str, cure: str = _ORIGINAL) -> DamageError:
        return DamageError(f"seems to have been saved by a spreadsheet: {change}. {cure}")

    for name in (*_IDS, *EPOCH_COLUMNS, "visit_start_time_gmt", *_EVENT_LISTS):
        if matches(name, _EXPONENT, None if name in _EVENT_LISTS else _SAMPLE).true_count:
            raise refuse(f"{name} has numbers like 6.91753E+18, whose other digits are lost")
    for name in _IDS:
        if matches(name, _FORMATTED, _SAMPLE).true_count:
            raise refuse(f"the ids in {name} are formatted as numbers, like 1,234 or 1234.0")
        if name in columns and _are_rounded(columns[name][:_SAMPLE]):
            raise refuse(f"the ids in {name} are rounded to 15 digits")
    times = matches(DATE_TIME, _OTHER_TIME, _SAMPLE)
    if times.true_count > times.false_count:
        raise refuse(f"{DATE_TIME} is no longer YYYY-MM-DD HH:MM:SS, and 3/2 could be either date")
    quoted = {
        DATE_TIME: r'^"\d.*"$',
        **dict.fromkeys(_EVENT_LISTS, r'^"\d.*"$'),
        "post_product_list": r'^".*;.*"$',
    }
    for name, pattern in quoted.items():
        if matches(name, pattern, _SAMPLE if name == DATE_TIME else None).true_count:
            raise refuse(
                f"values of {name} are in quotes, which Adobe's format takes for text",
                "Load the file as Adobe sent it, save it as CSV under a name that ends in .csv,"
                " or set the watcher's naming.file_type to csv",
            )


def _are_rounded(ids: pa.Array) -> bool:
    long_ids = pc.unique(ids.filter(pc.match_substring_regex(ids, r"^\d{18,}$")))
    return len(long_ids) >= _FEWEST_ROUND_IDS and not pc.ends_with(long_ids, "000").false_count
