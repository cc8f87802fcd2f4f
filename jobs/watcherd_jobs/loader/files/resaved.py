"""Recognises hits that a spreadsheet has opened and saved, which would load with wrong figures.

Adobe's format has no quoting, so a quote in a page name is text. Only the columns that Adobe itself
composes can show what happened. A spreadsheet changes all values of a kind, so one odd value among
sound ones shows nothing.
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.hits.clock import DATE_TIME, EPOCH_COLUMNS
from watcherd_jobs.loader.files.damage import DamageError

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
_LONG_LIST = r"^\d{1,3}(,\d{3}){4,}$"  # reads as a number too long to show in full
_QUOTED = r'^"([^"]|"")*"$'
# What makes a spreadsheet quote a value: anything at all, a comma, or a quote inside it.
_REASONS_TO_QUOTE = ("", ",", '.".')
_ORIGINAL = "Load the file as Adobe sent it, or import every column as text before saving it"
_AS_CSV = (
    "Load the file as Adobe sent it, save it as CSV under a name that ends in .csv,"
    " or set the watcher's naming.file_type to csv"
)


def refuse_resaved(columns: Mapping[str, pa.Array]) -> None:
    """Raises DamageError if a block as a whole shows that a spreadsheet has saved it.

    The message quotes no hit, since alerts carry it.
    """
    signs = [(count, cause) for count, cause in _signs(columns) if count]
    changed = sum(count for count, _ in signs)
    if signs and (changed > 1 or all(len(values) == 1 for values in columns.values())):
        raise DamageError(f"seems to have been saved by a spreadsheet: {signs[0][1]}")


def _signs(columns: Mapping[str, pa.Array]) -> Iterator[tuple[int, str]]:
    """Gives each change that a spreadsheet makes, with the number of values that show it."""

    def values(name: str, most: int | None = _SAMPLE) -> pa.Array:
        return columns[name][:most].drop_null() if name in columns else pa.array([], pa.string())

    numeric = (
        *((name, values(name), r"^\d{12,}$") for name in _IDS),
        *((name, values(name), r"^\d{10,}$") for name in (*EPOCH_COLUMNS, "visit_start_time_gmt")),
        *((name, values(name, None), _LONG_LIST) for name in _EVENT_LISTS),
    )
    for name, own, intact in numeric:
        yield (
            _prevailing(own, _EXPONENT, intact),
            f"{name} has numbers like 6.91753E+18, whose other digits are lost. {_ORIGINAL}",
        )
    for name in _IDS:
        own = values(name)
        yield (
            _prevailing(own, _FORMATTED, r"^\d{4,}$"),
            f"the ids in {name} are formatted as numbers, like 1,234 or 1234.0. {_ORIGINAL}",
        )
        if _are_rounded(own):
            yield len(own), f"the ids in {name} are rounded to 15 digits. {_ORIGINAL}"
    times = pc.match_substring_regex(values(DATE_TIME), _OTHER_TIME)
    if times.true_count > times.false_count:
        change = f"{DATE_TIME} is no longer YYYY-MM-DD HH:MM:SS, and 3/2 could be either date"
        yield times.true_count, f"{change}. {_ORIGINAL}"
    for name in (DATE_TIME, *_EVENT_LISTS, "post_product_list"):
        yield (
            _quoted(values(name, _SAMPLE if name == DATE_TIME else None)),
            f"values of {name} are in quotes, which Adobe's format takes for text. {_AS_CSV}",
        )


def _prevailing(values: pa.Array, changed: str, intact: str) -> int:
    """Counts the values that match `changed`, if they outnumber the `intact` ones, else 0."""
    count: int = pc.match_substring_regex(values, changed).true_count
    return count if count and count > pc.match_substring_regex(values, intact).true_count else 0


def _quoted(values: pa.Array) -> int:
    """Counts the values that a spreadsheet seems to have quoted.

    They count only if every value with the same reason for quotes has them.
    """
    is_quoted = pc.match_substring_regex(values, _QUOTED)
    if not is_quoted.true_count:
        return 0
    kinds = (is_quoted.filter(pc.match_substring_regex(values, one)) for one in _REASONS_TO_QUOTE)
    return max((kind.true_count for kind in kinds if not kind.false_count), default=0)


def _are_rounded(ids: pa.Array) -> bool:
    long_ids = pc.unique(ids.filter(pc.match_substring_regex(ids, r"^\d{18,}$")))
    return len(long_ids) >= _FEWEST_ROUND_IDS and not pc.ends_with(long_ids, "000").false_count
