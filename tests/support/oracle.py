"""Works out Workspace's figures from delivered files, by Adobe's published rules.

It uses the standard library only, so that it cannot share a mistake with the product.
"""

import gzip
import re
import tarfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

HIT_COUNTS = {
    "orders": "Purchase",
    "product_views": "Product View",
    "cart_opens": "Cart Open",
    "checkouts": "Checkout",
    "cart_adds": "Cart Add",
    "cart_removes": "Cart Remove",
    "cart_views": "Cart View",
}
_CUSTOM = "Custom Event "
_COLOUR_KEY = "107"  # eVar7


def read_feed(folder):
    """Every row of a folder of gzip deliveries."""
    rows = []
    for lookup_file in sorted(folder.glob("*-lookup_data.tar.gz")):
        with tarfile.open(lookup_file) as archive:
            texts = {one.name: archive.extractfile(one).read().decode() for one in archive}
        columns = texts["column_headers.tsv"].split()
        events, types = (
            dict(line.split("\t")[:2] for line in texts[name].splitlines())
            for name in ("event.tsv", "referrer_type.tsv")
        )
        stem = lookup_file.name.removesuffix("-lookup_data.tar.gz")
        for part in sorted(folder.glob(f"*-{stem}.tsv.gz")):
            text = gzip.decompress(part.read_bytes()).decode()
            for line in split(text, "\n", "\\")[:-1]:
                values = (unescape(value, "\\") for value in split(line, "\t", "\\"))
                rows.append(Row(dict(zip(columns, values, strict=True)), events, types))
    return rows


def split(text, separator, escape="^"):
    """Cuts at each separator that is not escaped, and leaves the escapes in."""
    pieces, start = [], 0
    for found in re.finditer(f"(?s){re.escape(escape)}.|{re.escape(separator)}", text):
        if found[0] == separator:
            pieces.append(text[start : found.start()])
            start = found.end()
    return [*pieces, text[start:]]


def unescape(text, escape="^"):
    return re.sub(f"(?s){re.escape(escape)}(.)", r"\1", text) if escape in text else text


def value_of(text):
    return None if text in ("", "::hash::0") else text


@dataclass
class Line:
    category: str | None
    product: str
    units: Decimal
    revenue: Decimal
    events: dict
    colour: str | None


class Row:
    def __init__(self, columns, event_names, referrer_types):
        self.columns, self._event_names, self.referrer_types = columns, event_names, referrer_types
        self.day = columns["date_time"][:10]
        self.position = int(columns["visit_page_num"])
        self.is_upload = columns["hit_source"] in ("5", "7", "8", "9")
        # Reports hide the conversion data of a duplicate purchase, which is still traffic.
        self.is_hidden = columns["duplicate_purchase"] == "1"
        self.is_counted = (
            columns["exclude_hit"] == "0"
            and (columns.get("post_customer_perspective") or columns["customer_perspective"]) == "0"
            and columns["post_page_event"] not in ("53", "63")
        )
        has_page = self["post_pagename"] or self["post_page_url"]
        self.is_page_view = bool(has_page) and not self.is_upload
        self.visitor = self.visit = None
        if not self.is_upload:
            self.visitor = self["post_visid_high"], self["post_visid_low"]
            self.visit = *self.visitor, self["visit_num"], self["visit_start_time_gmt"]

    def __getitem__(self, column):
        return value_of(self.columns.get(column, ""))

    def channel(self, column):
        return None if self[column] == "0" else self[column]

    @cached_property
    def events(self):
        return self._events_in(self.columns["post_event_list"], ",")

    @cached_property
    def lines(self):
        lines, is_order = [], "Purchase" in self.events
        for entry in split(self.columns["post_product_list"], ","):
            category, product, units, price, events, evars = [*split(entry, ";"), *[""] * 5][:6]
            if product:
                bound = dict(split(one, "=") for one in split(evars, "|") if one)
                colour = None if self.is_hidden else value_of(unescape(bound.get(_COLOUR_KEY, "")))
                sold = (Decimal(number or 0) if is_order else 0 for number in (units, price))
                names = value_of(unescape(category)), unescape(product)
                lines.append(Line(*names, *sold, self._events_in(events, "|"), colour))
        return lines

    @cached_property
    def list_values(self):
        """A repeat in a hit counts once."""
        items = [] if self.is_hidden else self.columns["post_mvvar1"].split("--**--")
        return {unescape(item) for item in items if value_of(item)}

    @property
    def is_implied_view(self):
        """Products that the page sent with no event are viewed. Adobe itself adds instances."""
        sent = [name for name in self.events if not name.startswith(("Instance", "Campaign"))]
        return bool(self.lines) and not (sent or self["duplicate_events"] or self.is_hidden)

    def figures(self, lines):
        """What the hit gives to an item that is on these of its lines."""
        figures = {"hits": 1, "page_views": self.is_page_view}
        figures |= {metric: event in self.events for metric, event in HIT_COUNTS.items()}
        figures["product_views"] |= self.is_implied_view
        figures["units"] = sum(line.units for line in lines)
        figures["revenue"] = sum(line.revenue for line in lines)
        for event, value in self.events.items():
            if event.startswith(_CUSTOM):
                own = [line.events[event] or 1 for line in lines if event in line.events]
                if own or not any(event in line.events for line in self.lines):
                    figures[f"event{event.removeprefix(_CUSTOM)}"] = value or sum(own) or 1
        return figures

    def _events_in(self, text, separator):
        """By name: its value, or None. The id of a serialized event follows a colon."""
        items = [] if self.is_hidden else filter(None, text.split(separator))
        pairs = (item.partition(":")[0].partition("=") for item in items)
        return {self._event_names[key]: Decimal(n) if n else None for key, _, n in pairs}


class Report:
    """Adds up figures by item. Visits and visitors count once under each item that they touch."""

    def __init__(self):
        self._sums, self._visits = defaultdict(Counter), defaultdict(set)

    def add(self, item, figures, visits):
        self._sums[item].update(figures)
        self._visits[item].update(filter(None, visits))

    def by_item(self):
        """Leaves out the figures that are zero."""
        for item, visits in self._visits.items():
            self._sums[item]["visits"] = len(visits)
            self._sums[item]["visitors"] = len({visit[:2] for visit in visits})
        return {item: dict(+sums) for item, sums in self._sums.items()}


def by_hit(rows, items_of):
    """Breaks every metric down by a dimension of the hit, which may have several items."""
    report = Report()
    for row in rows:
        for item in items_of(row) if row.is_counted else ():
            report.add(item, row.figures(row.lines), [row.visit])
    return report.by_item()


def by_line(rows, field):
    """Breaks every metric down by a field of the product list."""
    report = Report()
    for row in rows:
        for item in {getattr(line, field) for line in row.lines if row.is_counted}:
            lines = [line for line in row.lines if getattr(line, field) == item]
            report.add(item, row.figures(lines), [row.visit])
    return report.by_item()


def grouped(rows, key):
    """The hits of each visit or visitor, in order."""
    groups = defaultdict(list)
    traffic = (row for row in rows if row.is_counted and row.visit)
    for row in sorted(traffic, key=lambda row: (int(row["visit_num"]), row.position)):
        groups[key(row)].append(row)
    return list(groups.values())


def by_group(rows, key, item_of):
    """Breaks traffic and sales down by what `item_of` makes of each group's hits."""
    report, sizes = Report(), Counter(row.visit for row in rows if row.is_counted)
    for hits in grouped(rows, key):
        item, visits = item_of(hits), {hit.visit for hit in hits}
        for hit in hits:
            report.add(item, hit.figures(hit.lines), visits)
        times = [int(hit["post_cust_hit_time_gmt"]) for hit in hits]
        bounces = sum(sizes[visit] == 1 for visit in visits)
        report.add(item, {"bounces": bounces, "seconds": max(times) - min(times)}, visits)
    return report.by_item()
