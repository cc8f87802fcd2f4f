"""The feeds that speed is measured on, generated once and kept under build/."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path

from isal import igzip
from pydantic import TypeAdapter

from watcherd import demo
from watcherd.demo.columns import WIDE_COLUMNS
from watcherd.demo.hits import Hit, Visit
from watcherd.demo.packing import delivery_stem, encode_rows, write_delivery
from watcherd.demo.shop import Shop
from watcherd.demo.totals import bounced_visits, count_totals
from watcherd.feeds.period import Frequency, Period

WORK = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
DAY = date(2026, 3, 2)
SUITE = Shop.suite
TIMEZONE = Shop.timezone
OTHER_BROWSERS = 195_000
FILTERED_COUNTRY = "jpn"
RESENT = Period(DAY, 14)

# Each copy of a hit has its own values for these.
_BLANKS = {
    "hitid_high": "hit",
    "visid_high": "high",
    "post_visid_high": "high",
    "visid_low": "low",
    "post_visid_low": "low",
    "visit_num": "visit",
}

Metrics = dict[str, Decimal]
_Forms = Sequence[tuple[Hit, bytes]]


@dataclass(frozen=True)
class Feed:
    folder: Path
    truth: dict[str, Metrics]  # "all" hits, and parts of them

    @property
    def deliveries(self) -> Path:
        return self.folder / "deliveries"

    @property
    def crm(self) -> Path:
        return self.folder / "crm.csv"


def daily_feed(hits: int, *, copies: int = 1, parts: int = 4, merged: int = 0) -> Feed:
    """Makes one delivery of DAY's hits, `copies` times over. `merged` copies share one visitor."""

    def generate(folder: Path) -> dict[str, Metrics]:
        shop, day = _wide_shop(hits, "daily"), Period(DAY)
        shop.write_crm(folder / "crm.csv")
        _deliver(folder / "deliveries", shop, day, _forms(shop, day), copies, parts, merged)
        once = _truth(shop)
        truth = _times(copies, once)
        truth["all"]["visitors"] += bool(merged) - merged * once["all"]["visitors"]
        return truth

    return _kept(f"{hits}x{copies}-{parts}-parts-{merged}-merged", generate)


def hourly_feed(hits: int, *, copies: int = 1, browsers: int = OTHER_BROWSERS) -> Feed:
    """Makes the same hits as 24 deliveries, each with its own lookups of that many browsers.

    The folder `resent` has a new version of one hour, which lacks one visit.
    """

    def generate(folder: Path) -> dict[str, Metrics]:
        shop = _wide_shop(hits, "hourly")
        sender = replace(shop, other_browsers=browsers)
        for hour in shop.periods:
            _deliver(folder / "deliveries", sender, hour, _forms(shop, hour), copies)
        on_time = {hit for hit in shop.hits_in(RESENT) if not hit.is_late}
        others = {hit.visit for hit in shop.hits if hit not in on_time}
        left_out = next(hit.visit for hit in shop.hits if hit.visit not in others)
        rest = [(hit, form) for hit, form in _forms(shop, RESENT) if hit.visit != left_out]
        _deliver(folder / "resent", sender, RESENT, rest, copies)
        resent = _metrics(shop, lambda hit: hit.visit != left_out)
        return _times(copies, {"all": _metrics(shop), "resent": resent})

    return _kept(f"{hits}x{copies}-hourly-{browsers}-browsers", generate)


def two_days_feed(hits_per_hour: int) -> Feed:
    """Makes the hours of DAY and the day before, with the very last in the folder `last`.

    Its totals are those of DAY, and of that last delivery.
    """

    def generate(folder: Path) -> dict[str, Metrics]:
        shop = _wide_shop(24 * hits_per_hour, "hourly")
        shop = replace(shop, first_day=DAY - timedelta(days=1), days=2)
        shop.write(folder / "deliveries", shop.periods[:-1], lookups=Shop(DAY).lookups)
        shop.write(folder / "last", shop.periods[-1:])
        last = set(shop.hits_in(shop.periods[-1]))
        return {
            "all": _metrics(shop, lambda hit: hit.day == DAY),
            "last": _metrics(shop, last.__contains__),
        }

    return _kept(f"{hits_per_hour}-hourly", generate)


def long_feed(days: int, hits_per_day: int, frequency: Frequency) -> Feed:
    """Makes the days up to DAY in narrow rows. One hit in twenty comes a delivery late."""

    def generate(folder: Path) -> dict[str, Metrics]:
        first = DAY - timedelta(days=days - 1)
        shop = Shop(first, days, frequency=frequency, hits_per_day=hits_per_day, late_share=0.05)
        shop.write(folder / "deliveries")
        return {"all": _metrics(shop)}

    return _kept(f"{days}-days-of-{hits_per_day}-{frequency}", generate)


def _kept(name: str, generate: Callable[[Path], dict[str, Metrics]]) -> Feed:
    """Generates the feed, unless this version of the generator has done so before."""
    sources = (Path(__file__), *sorted(Path(demo.__file__).parent.glob("*.py")))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = WORK / "feeds" / f"{name}-{version[:8]}"
    truth = folder / "truth.json"
    if not truth.exists():
        print(f"Generating {folder}", flush=True)
        (folder / "deliveries").mkdir(parents=True, exist_ok=True)
        truth.write_text(json.dumps(generate(folder), default=str))
    return Feed(folder, TypeAdapter(dict[str, Metrics]).validate_json(truth.read_bytes()))


@cache
def _wide_shop(hits: int, frequency: Frequency) -> Shop:
    shop = Shop(DAY, frequency=frequency, hits_per_day=hits)
    return replace(shop, columns=WIDE_COLUMNS, other_browsers=OTHER_BROWSERS)


def _times(copies: int, truth: dict[str, Metrics]) -> dict[str, Metrics]:
    return {part: {name: n * copies for name, n in own.items()} for part, own in truth.items()}


def _truth(shop: Shop) -> dict[str, Metrics]:
    def is_kept(hit: Hit) -> bool:
        return hit.visit.visitor.town.country_code != FILTERED_COUNTRY

    def is_gold(hit: Hit) -> bool:
        return is_kept(hit) and shop.segments.get(hit.visit.visitor.customer_id or "") == "gold"

    parts = {"all": lambda _: True, "kept": is_kept, "gold": is_gold}
    return {name: _metrics(shop, is_in_part) for name, is_in_part in parts.items()}


def _metrics(shop: Shop, is_chosen: Callable[[Hit], bool] = lambda _: True) -> Metrics:
    """Totals the chosen hits. The sales "in visits" leave out uploads, as the roll-ups do."""
    hits, bounced = list(filter(is_chosen, shop.hits)), bounced_visits(shop.hits)
    totals = asdict(count_totals(hits, bounced))
    del totals["custom_events"]
    traffic = asdict(count_totals([hit for hit in hits if hit.is_traffic], bounced))
    totals |= {f"{name} in visits": traffic[name] for name in ("orders", "units", "revenue")}
    return {metric: Decimal(value) for metric, value in totals.items()}


@cache
def _forms(shop: Shop, period: Period) -> _Forms:
    """Returns each hit's row as a format string, which is a hundred times quicker to fill in."""
    blanks = {column: f"\0({name})d" for column, name in _BLANKS.items()}
    rows = encode_rows((row | blanks for row in shop.rows(period)), shop.columns, "utf-8")
    # A carriage return in a value would stop both pyarrow's reader and DuckDB's.
    forms = (row.replace(b"%", b"%%").replace(b"\0", b"%").replace(b"\r", b" ") for row in rows)
    return list(zip(shop.hits_in(period), forms, strict=True))


def _copy(forms: _Forms, copy: int, visits: dict[tuple[Visit, int], int] | None) -> Iterator[bytes]:
    """Yields one copy of the rows. With `visits`, which numbers them, all are one visitor's."""
    for hit, form in forms:
        visit, visitor = hit.visit, hit.visit.visitor
        ids = {b"high": visitor.id_high + copy, b"low": visitor.id_low, b"visit": visit.number}
        if visits is not None:
            ids = {b"high": 1, b"low": 1, b"visit": visits.setdefault((visit, copy), len(visits))}
        yield form % {b"hit": hit.id_high + copy, **ids}


def _deliver(
    folder: Path,
    shop: Shop,
    period: Period,
    forms: _Forms,
    copies: int,
    parts: int = 1,
    merged: int = 0,
) -> None:
    """Writes a delivery. `write_delivery` holds every row in memory, so it packs only lookups."""
    packed = write_delivery(
        folder, SUITE, period, [], columns=shop.columns, lookups=shop.lookups, marker="none"
    )
    assert packed.lookup_file
    with packed.lookup_file.open("r+b") as archive:
        # This is the time in gzip's header, so that no two hours' archives have the same MD5.
        archive.seek(4)
        archive.write(bytes([period.hour or 0]))
    stem = delivery_stem(SUITE, period)
    blocks = [f"Lookup-File: {_described(packed.lookup_file)}"]
    visits: dict[tuple[Visit, int], int] = {}
    for part in range(parts):
        share = forms[len(forms) * part // parts : len(forms) * (part + 1) // parts]
        path = folder / f"{part + 1:02}-{stem}.tsv.gz"
        with igzip.open(path, "wb") as file:  # type: ignore[no-untyped-call]
            for copy in range(copies):
                file.write(b"".join(_copy(share, copy, visits if copy < merged else None)))
        blocks.append(f"Data-File: {_described(path)}\nRecord-Count: {len(share) * copies}")
    heading = (
        "Datafeed-Manifest-Version: 1.0\nLookup-Files: 1\n"
        f"Data-Files: {parts}\nTotal-Records: {len(forms) * copies}"
    )
    (folder / f"{stem}.txt").write_text("\n\n".join([heading, *blocks]))


def _described(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "md5").hexdigest()
    return f"{path.name}\nMD5-Digest: {digest}\nFile-Size: {path.stat().st_size}"
