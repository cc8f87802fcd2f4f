"""Runs steps in this process, on deliveries in a folder."""

import hashlib
import re
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa

from watcherd.contract.access import Credentials
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.places import Place
from watcherd.contract.spec import AppSpec, FeedSpec, Spec
from watcherd.feeds.delivery import DeliveredFile, Delivery
from watcherd.feeds.period import Period
from watcherd_jobs.lake import Lake
from watcherd_jobs.steps import run_steps

ENRICH = ("event", "product", "session", "visitor")
_PERIOD = re.compile(r"_(\d{4})-?(\d\d)-?(\d\d)(?:-(\d\d)0000)?")


def delivered_file(path: Path, md5=None, records=None) -> DeliveredFile:
    return DeliveredFile(f"file://{path}", path.stat().st_size, _packing(path.name), md5, records)


def _packing(name: str) -> str:
    endings = {".tar.gz": "tar.gz", ".gz": "gzip", ".zip": "zip", "": "plain"}
    return next(packing for ending, packing in endings.items() if name.endswith(ending))


def deliveries_in(folder: Path) -> list[Delivery]:
    """One for each manifest, in period order."""
    return [_delivery(manifest) for manifest in sorted(folder.glob("*.txt"))]


def _delivery(manifest: Path) -> Delivery:
    *day, hour = _PERIOD.search(manifest.name).groups()
    digest = hashlib.md5(manifest.read_bytes()).hexdigest()
    head, *blocks = (
        dict(re.findall(r"([\w-]+): (.*)", block)) for block in manifest.read_text().split("\n\n")
    )

    def files(key):
        return tuple(
            DeliveredFile(
                f"file://{manifest.parent / block[key]}",
                int(block["File-Size"]),
                _packing(block[key]),
                block["MD5-Digest"],
                int(block["Record-Count"]) if "Record-Count" in block else None,
            )
            for block in blocks
            if key in block
        )

    return Delivery(
        period=Period(date(*map(int, day)), int(hour) if hour else None),
        fingerprint=digest,
        sent_at=datetime.fromtimestamp(manifest.stat().st_mtime, UTC),
        data_files=files("Data-File"),
        lookup_files=files("Lookup-File"),
        records=int(head["Total-Records"]),
        marker=delivered_file(manifest, digest),
    )


class App:
    """An app with prefix `aa` on a local store. `feed` overrides fields of its FeedSpec.

    `enrich` gives fields of an EnrichSpec by process: `{"event": {"mapping": [...]}}`.
    """

    def __init__(self, spark, store: Path, *, enrich=None, prefix="aa", **feed):
        self.spark = spark
        self.store = store
        self.run_id = 0
        self.credentials = Credentials()
        self.lake = Lake(Place(uri=f"file://{store}"), self.credentials)
        feed = {
            "report_suite": "shop",
            "frequency": "hourly",
            "timezone": "America/New_York",
        } | feed
        processes = {
            name: EnrichSpec(
                **{"table": f"{prefix}_tb_{name}", "view": f"{prefix}_vw_{name}"}
                | (enrich or {}).get(name, {})
            )
            for name in ENRICH
        }
        self.app = AppSpec(
            name="web",
            prefix=prefix,
            store=self.lake.place,
            feed=FeedSpec(**feed),
            enrich=processes,
        )

    def spec(self, deliveries=(), steps=("loader",), **fields) -> Spec:
        self.run_id += 1
        if isinstance(deliveries, Path):
            deliveries = deliveries_in(deliveries)
        return Spec(
            run_id=self.run_id,
            app=self.app,
            steps=steps,
            result=Place(uri=f"file://{self.store.parent}/result-{self.store.name}.json"),
            deliveries=deliveries,
            **fields,
        )

    def attempt(self, deliveries=(), steps=("loader",), **fields):
        """Each step's result by name. `deliveries` is a folder with manifests, or a list."""
        result = run_steps(
            self.spec(deliveries, steps, **fields), self.credentials, lambda: self.spark
        )
        return {step.name: step for step in result.steps}

    def run(self, deliveries=(), steps=("loader", *ENRICH), **fields):
        """Each step's figures by name. Every step must succeed."""
        results = self.attempt(deliveries, steps, **fields)
        errors = {name: step.error for name, step in results.items()}
        assert errors == dict.fromkeys(steps), errors
        return {name: step.figures for name, step in results.items()}

    def table(self, name: str, columns=None) -> pa.Table:
        """A whole table, such as `tb_raw`, in file order."""
        table = self.lake.table(self.app.table(name))
        schema = pa.schema(map(table.schema.field, columns or table.schema.names))
        parts = [self.lake.read(file, schema) for file in table.files()]
        return pa.concat_tables(parts) if parts else schema.empty_table()
