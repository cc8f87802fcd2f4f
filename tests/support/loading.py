"""Small deliveries for the loader's tests."""

from datetime import UTC, date, datetime

from tests.support.steps import delivered_file, deliveries_in
from watcherd.demo.packing import write_delivery
from watcherd.feeds.delivery import Delivery
from watcherd.feeds.period import Period

DAY = date(2026, 3, 2)


def hits(count, page="home", hour=9, day=DAY):
    return [{"date_time": f"{day} {hour:02}:00:00", "page": f"{page}{n}"} for n in range(count)]


def send(folder, hour, rows, day=DAY, **options):
    """Writes a delivery with a manifest, and gives it as a watcher would."""
    options.setdefault("columns", ["date_time", "page"])
    write_delivery(folder, "shop", Period(day, hour), rows, **options)
    return next(found for found in deliveries_in(folder) if found.period == Period(day, hour))


def bare(hour, data_files, lookup_files=()):
    """A delivery with no manifest."""
    return Delivery(
        period=Period(DAY, hour),
        fingerprint=str([path.stat().st_mtime_ns for path in data_files]),
        sent_at=datetime.now(UTC),
        data_files=tuple(map(delivered_file, data_files)),
        lookup_files=tuple(map(delivered_file, lookup_files)),
        records=None,
    )


def load(app, *deliveries, **fields):
    return app.run(deliveries, ("loader",), **fields)["loader"].deliveries


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def pages(app):
    return app.table("tb_raw", ["page"])["page"].to_pylist()


def stray_files(app):
    """Parquet files of the loader's tables that their current versions do not hold."""
    tables = map(app.lake.table, ("aa_tb_raw", "aa_tb_rejects"))
    held = {file.name for table in tables if table for file in table.files()}
    return {path.name for path in app.store.glob("aa_*/period*=*/*.parquet")} - held
