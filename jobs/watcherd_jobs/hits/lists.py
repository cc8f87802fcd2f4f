"""Parses event lists, product lists and list variables into a row for each item.

The SQL functions are written from the public constants and patterns here.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.privacy import ITEM_SEPARATOR
from watcherd_jobs.dictionaries import by_value, decoded, is_encoded, recoded, with_values
from watcherd_jobs.hits.values import (
    AMOUNT,
    PLACEHOLDERS,
    TEXT,
    amount,
    as_lists,
    content,
    first_of_each,
    integers,
    numbers,
    text,
    whole,
    without,
)

ESCAPED = "^,;="  # after a caret, each stands for itself


def event_pattern(ids: str) -> str:
    """Builds a regular expression for one `id[:serial][=value][:serial]` with no escapes left.

    It works in Python and Java. `ids` is a pattern too. The last group is the value. An item set to
    a placeholder is no event.
    """
    placeholder = f"(?:{'|'.join(map(re.escape, PLACEHOLDERS))})(?![^,])"
    return rf"\s*0*{ids}\s*(?::[^=,]*)?(?:=(?!{placeholder})([^:,]*)(?::[^,]*)?)?"


# While a list is split, each escaped character hides behind a byte that UTF-8 never uses.
_MASKS = {f"^{one}".encode(): bytes([0xF8 + place]) for place, one in enumerate(ESCAPED)}
_EVENT = re.compile(event_pattern("([0-9]{1,9})"), re.ASCII)
_EVENT_FIELDS = pa.struct([("id", pa.int32()), ("has_value", pa.bool_()), ("value", AMOUNT)])
_PRODUCT_FIELDS = ("category", "product", "quantity", "price", "events", "evars")


def masked(lists: pa.Array) -> pa.Array:
    if is_encoded(lists):
        return with_values(lists.indices, masked(lists.dictionary))
    lists = lists.cast(pa.binary())
    if b"^" in (held := content(lists)):
        for escape, mask in _MASKS.items():
            if escape in held:
                lists = pc.replace_substring(lists, escape, mask)
    return lists


def unmasked(values: pa.Array) -> pa.Array:
    if is_encoded(values):
        return recoded(whole(values), unmasked)
    held = content(values)
    for escape, mask in _MASKS.items():
        if mask in held:
            values = pc.replace_substring(values, mask, escape[1:])
    return text(values.cast(TEXT))


def escaped_again(lists: pa.Array) -> pa.Array:
    """Undoes `masked`, so that the lists have their own bytes again."""
    for escape, mask in _MASKS.items():
        if mask in content(lists):
            lists = pc.replace_substring(lists, mask, escape)
    return lists


def split_events(lists: pa.Array, separator: bytes, usual_ids: Mapping[int, int]) -> pa.Table:
    """Splits masked event lists into items, each with `row`, `id`, `has_value` and `value`."""
    rows, items = _split(lists, separator)
    events = [_event(item, usual_ids) for item in items.dictionary.to_pylist()]
    fields = pa.Table.from_struct_array(pa.array(events, _EVENT_FIELDS))
    return fields.take(items.indices).append_column("row", rows)


def split_products(lists: pa.Array) -> pa.Table:
    """Splits masked product lists into entries, each with `row` and six fields, still masked."""
    rows, entries = _split(lists, b",")
    padded = pc.binary_join_element_wise(entries.dictionary, b";" * len(_PRODUCT_FIELDS), b"")
    fields = pc.split_pattern(padded, b";", max_splits=len(_PRODUCT_FIELDS))
    columns = {
        name: pc.list_element(fields, index).dictionary_encode().take(entries.indices)
        for index, name in enumerate(_PRODUCT_FIELDS)
    }
    return pa.table({"row": rows, **columns})


def split_evars(lists: pa.Array) -> pa.Table:
    """Returns `row`, `key` and `value` for each merchandising eVar that has a value."""
    rows, items = _split(lists, b"|")
    has_key = pc.match_substring(items.dictionary, b"=")
    halves = pc.split_pattern(without(items.dictionary, pc.invert(has_key)), b"=", max_splits=1)
    keys = integers(unmasked(pc.list_element(halves, 0)))
    values = unmasked(pc.list_element(halves, 1)).dictionary_encode()
    found = pa.table({"key": keys, "value": values}).take(items.indices)
    return found.append_column("row", rows).drop_null()


def list_items(variables: pa.Array) -> pa.Array:
    """Returns each list variable's distinct values in their order, or null where it has none."""
    if variables.null_count == len(variables):
        return pa.nulls(len(variables), pa.list_(TEXT))
    if is_encoded(variables):
        return by_value(variables, list_items)
    rows, items = _split(masked(variables), ITEM_SEPARATOR.encode())
    values = unmasked(items)
    rows, values = numbers(rows.filter(values.is_valid())), values.drop_null()
    firsts = first_of_each(rows, numbers(values.indices))
    return as_lists(decoded(values.take(firsts)), rows[firsts], len(variables))


def also_in(items: pa.Array, others: pa.Array) -> pa.Array:
    """Keeps the items of each list that the same row of `others` has too, in any letter case."""

    def keys(lists: pa.Array) -> pa.Array:
        rows = pc.list_parent_indices(lists).cast(TEXT)
        return pc.binary_join_element_wise(rows, pc.utf8_lower(pc.list_flatten(lists)), " ")

    is_kept = pc.is_in(keys(items), keys(others))
    rows = numbers(pc.list_parent_indices(items).filter(is_kept))
    return as_lists(pc.list_flatten(items).filter(is_kept), rows, len(items))


def _split(lists: pa.Array, separator: bytes) -> tuple[pa.Array, pa.Array]:
    """Returns the row of each item that is not empty, and those items, encoded.

    Each distinct list is split only once.
    """
    distinct = whole(lists).dictionary_encode()
    split = pc.split_pattern(distinct.dictionary, separator)
    items = without(split.values, pc.equal(pc.binary_length(split.values), 0)).dictionary_encode()
    of_rows = pa.ListArray.from_arrays(split.offsets, items.indices).take(distinct.indices)
    rows, codes = pc.list_parent_indices(of_rows), pc.list_flatten(of_rows)
    if codes.null_count:
        rows, codes = rows.filter(codes.is_valid()), codes.drop_null()
    return rows, with_values(codes, items.dictionary)


def _event(item: bytes, usual_ids: Mapping[int, int]) -> tuple[int, bool, Decimal | None]:
    """Parses one item of an event list into its id, whether it has a value, and that value.

    An item that is not an event gets id 0, which no event has.
    """
    event = _EVENT.fullmatch(item.decode("latin-1"))
    if not event:
        return 0, False, None
    key, value = int(event[1]), event[2]
    return usual_ids.get(key, key), bool(value), amount(value) if value else None
