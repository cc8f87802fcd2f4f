"""The real thing: writes the model's deliveries and settings, and reads back what is stored."""

import hashlib
import hmac
import json
import re
import shutil
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache

import pyarrow.parquet as pq
from deltalake import DeltaTable

from tests.support.site import Site
from watcherd.config.file.loading import load_config
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.workspace import Workspace
from watcherd.state.database import State

STORES = ("lake_a", "lake_b")
KEY = "a key for the model"
_VISITORS = 7310984455123000000  # a visitor's id is this plus their number, twice
_PERSONAL = re.compile(rf"{str(_VISITORS)[:-4]}\d{{4}}|(?:email|phone)-\d+-of-\d+@".encode())
_XDM_ID = re.compile(f"{_VISITORS:016X}"[:-5].encode() + b"[0-9A-F]{5}")


def visitor_id(visitor):
    return f"{_VISITORS + visitor}-{_VISITORS + visitor}"


def private_values(hit, private=()):
    """Its email and phone, as they are stored where those columns are private."""
    email, phone = (
        f"{name}-{hit.number}-of-{hit.visitor}@example.org" for name in ("email", "phone")
    )
    if "email" in private:
        email = hmac.new(KEY.encode(), email.encode(), hashlib.sha256).hexdigest()[:32]
    return email, None if "phone" in private else phone


class Installation(Site):
    def __init__(self, folder, frequency):
        super().__init__(folder)
        self._config = self._state = None
        self.watcher |= {"frequency": frequency, "timezone": "UTC"}
        self.settings["state_dir"] = "state"
        self.settings["stores"] = {name: {"location": name} for name in (*STORES, "exports")}
        (folder / "key").write_text(KEY)
        self._files = {}
        self._first_sent_at = datetime.now(UTC) - timedelta(hours=12)

    def save(self):
        if self._config is None:
            self.config_file.write_text(json.dumps(self.settings))
            self._config = load_config(self.config_file)

    @property
    def workspace(self):
        """Like a daemon, it keeps its config and its connection to the state."""
        self.save()
        self._state = self._state or State(self.folder / "state")
        return Workspace(self._config, self._state)

    def close(self):
        if self._state:
            self._state.engine.dispose()
        self._state = None

    def lose_state(self):
        self.close()
        shutil.rmtree(self.folder / "state")

    def restore_state(self, backup):
        self.close()
        shutil.copyfile(backup, self.folder / "state" / "watcherd.db")

    def edit(self, settings):
        self._config = None
        event = {"output": {"table": settings.event_table}}
        if settings.keeps_excluded:
            event["default_filters_off"] = ["excluded_hits"]
        if settings.doubles_revenue:
            event["mapping"] = [{"name": "revenue", "function": "revenue * 2"}]
        if settings.filters_large_orders:
            event["filters"] = ["revenue <= 60"]
        app = self.settings["apps"]["web"] = {
            "watcher": "shop",
            "store": settings.store,
            "prefix": settings.prefix,
            "event": event,
            "product": settings.product,
            "session": {"enabled": settings.session, "output": {"table": settings.session_table}},
            "visitor": settings.visitor,
            "privacy": {"drop": ["evar3"] if settings.drops_phone else []},
        }
        if settings.hashes_email:
            app["privacy"] |= {"hash": ["evar2"], "key": f"${{file:{self.folder}/key}}"}
        if settings.connector:
            app["connector"] = {}
        if settings.target:
            app["publish"] = {"partner": {"store": "exports", "path": settings.target}}

    def send(self, delivery):
        period = Period(delivery.day, delivery.hour)
        rows = [_row(delivery, hit) for hit in delivery.hits]
        sent_at = self._first_sent_at + timedelta(seconds=10 * delivery.number)
        written = write_delivery(self.feed, "shop", period, rows, sent_at=sent_at)
        self._files[delivery.period] = written.files

    def expire(self, period):
        for file in self._files.pop(period):
            file.unlink()

    def rows(self, store, table, *columns):
        """Tuples, read through the table's log as another program would."""
        folder = self.folder / store / table
        if not any(folder.glob("_delta_log/*.json")):
            return []
        rows = []
        for uri in DeltaTable(folder).file_uris():
            partitions = dict(re.findall(r"/(\w+)=([^/]+)", uri))
            with pq.ParquetFile(uri) as file:
                stored = file.read([c for c in columns if c not in partitions], use_threads=False)
            for row in stored.flatten().flatten().to_pylist():
                rows.append(tuple((row | partitions).get(column) for column in columns))
        return rows

    def erasure_list(self, store):
        return self.folder / store / "_watcherd" / "_erased"

    def commits(self, settings):
        return set((self.folder / settings.store).glob(f"{settings.prefix}_*/_delta_log/*.json"))

    def personal_data(self):
        """Each table or other folder, with a visitor and a column of theirs that some file has."""
        found = set()
        for top, depth in (*((store, 2) for store in STORES), ("exports", 3), ("state", 2)):
            for path in (self.folder / top).rglob("*"):
                if path.is_file():
                    folder = "/".join(path.relative_to(self.folder).parts[:depth])
                    stat = path.stat()
                    marks = _personal_data_in(path, stat.st_mtime_ns, stat.st_size)
                    found |= {(folder, *mark) for mark in marks}
        return found


def _row(delivery, hit):
    email, phone = private_values(hit)
    midnight = int(datetime.combine(hit.day, time(), UTC).timestamp())
    return {
        "date_time": f"{hit.day} {hit.hour:02}:30:00",
        "hitid_high": "1",
        "hitid_low": str(hit.number),
        "post_visid_high": str(_VISITORS + hit.visitor),
        "post_visid_low": str(_VISITORS + hit.visitor),
        "visit_num": str(hit.day.toordinal()),
        "visit_page_num": str(hit.number),
        "visit_start_time_gmt": str(midnight),
        "exclude_hit": str(int(hit.is_excluded)),
        "post_pagename": str(hit.number),
        "post_event_list": "1" if hit.revenue else "",
        "post_product_list": f";kite;1;{hit.revenue}" if hit.revenue else "",
        "post_evar1": str(delivery.number),
        "post_evar2": email,
        "post_evar3": phone,
    }


@lru_cache(maxsize=4096)
def _personal_data_in(path, *_version):
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        with pq.ParquetFile(path) as file:
            columns = file.read(use_threads=False).columns
        content += repr([c.to_pylist() for c in columns if c.null_count < len(c)]).encode()
    marks = {(int(text, 16) - _VISITORS, "id") for text in _XDM_ID.findall(content)}
    for text in map(bytes.decode, _PERSONAL.findall(content)):
        column, *_, visitor = text.rstrip("@").split("-") if "@" in text else ("id", text[-4:])
        marks.add((int(visitor), column))
    return marks
