"""Input far past each limit, given to the real programs under a cap on memory and time."""

import gzip
import hashlib
import http.client
import io
import json
import os
import resource
import tarfile
from contextlib import closing
from datetime import date

import psutil
import pytest

from tests.crashes.figures import only_in_full
from tests.crashes.stand_in import use_stand_in
from tests.support.site import page_views
from watcherd.config.sections.enrich import JoinConfig
from watcherd.contract.access import Credentials
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.runs.spark.log_file import MAX_BYTES, log_path

MEMORY, CPU_SECONDS = 2 << 30, 30  # for each process
MIB = 1 << 20
DAY = date(2026, 3, 1)


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture
def capped(site, record_property):
    """Runs a program, and gives all that it printed."""
    site.watcher["frequency"] = "daily"
    use_stand_in(site)
    record_property("limits: inputs tried under the cap", 1)

    def run(*command, codes=(1, 2)):
        ended = site.program(*command, preexec_fn=cap, timeout=300)
        assert ended.returncode in codes and "Traceback" not in ended.stderr, ended.stderr[-2000:]
        assert len(ended.stderr) < 20_000
        return ended.stdout + ended.stderr

    return run


def gigabytes_of(piece, count=4):
    """A gzip file may be many in a row, so this costs one piece's compression."""
    return gzip.compress(piece) * ((count << 30) // len(piece))


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def huge_member(name, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = 4 << 30, kind
    return gzip.compress(member.tobuf()) + gigabytes_of(b"1\tx\n" * MIB)


HEADER = [("column_headers.tsv", b"post_pagename\n")]
FEEDS = {
    "a row of 4 GiB": ("row of over 8 MiB", lambda: gigabytes_of(b"x" * MIB), None),
    "a part that expands to 4 GiB": (
        "expands to over 500 times",
        lambda: gigabytes_of(b"x" * MIB + b"\n"),
        None,
    ),
    "a lookup of 4 GiB": ("lookup_data.tar.gz", None, lambda: huge_member("browser.tsv")),
    "a member's name of 4 GiB": (
        "lookup_data.tar.gz",
        None,
        lambda: huge_member("name", tarfile.GNUTYPE_LONGNAME),
    ),
    "50,000 members": (
        "1,000",
        None,
        lambda: tar_of([*HEADER, *((f"{n}.txt", b"") for n in range(50_000))]),
    ),
    "a million columns": (
        "10,000",
        None,
        lambda: tar_of([("column_headers.tsv", b"\t".join(b"c%d" % n for n in range(10**6)))]),
    ),
}


@only_in_full
@pytest.mark.parametrize("case", FEEDS)
def test_a_delivery_is_set_aside_and_the_next_day_loads(site, capped, case):
    cause, part, lookups = FEEDS[case]
    files = {
        ("Lookup", f"shop_{DAY}-lookup_data.tar.gz"): lookups() if lookups else tar_of(HEADER),
        ("Data", f"01-shop_{DAY}.tsv.gz"): part() if part else gzip.compress(b"home\n"),
    }
    lines = ["Lookup-Files: 1", "Data-Files: 1", "Total-Records: 1"]
    for (kind, name), content in files.items():
        (site.feed / name).write_bytes(content)
        lines += [f"{kind}-File: {name}", f"MD5-Digest: {hashlib.md5(content).hexdigest()}"]
        lines.append(f"File-Size: {len(content)}")
    (site.feed / f"shop_{DAY}.txt").write_text("\n".join(lines))
    site.deliver(Period(date(2026, 3, 2)))

    capped("watcherd", "--once")
    assert cause in site.json("runs")[0]["error"]
    assert site.value("select count(*) from aa_tb_event") == 3


@only_in_full
@pytest.mark.parametrize(
    ("column", "item"), [("post_event_list", "1,"), ("post_product_list", ";a;1;1,")]
)
def test_the_longest_list_that_a_row_can_hold_stops_nothing(site, capped, column, item):
    longest = {column: item * ((8 * MIB - 200) // len(item))}
    hits = [*page_views(Period(DAY), 2), page_views(Period(DAY), 3)[2] | longest]
    write_delivery(site.feed, "shop", Period(DAY), hits)
    capped("watcherd", "--once", codes=[0])
    assert site.value("select count(*) from aa_tb_event") == 3


@only_in_full
def test_a_manifest_of_a_terabyte_is_never_read(site, capped, mailbox):
    (site.feed / f"shop_{DAY}.txt").touch()
    os.truncate(site.feed / f"shop_{DAY}.txt", 1 << 40)
    assert "1 file cannot be used" in capped("watcherd", "--once", codes=[0])
    assert "larger than the limit" in " ".join(mailbox.texts[0].split())


@only_in_full
def test_folders_that_nest_too_deep(site, capped):
    site.feed.joinpath(*"a" * 500).mkdir(parents=True)
    assert " 32 " in capped("watcherd", "--once")


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
CONFIGS = {
    "aliases": (ALIASES, "aliases expand to more than"),
    "size": ("a: " + "x" * 50_000_000, "is larger than"),
    "nesting": ("a: " + "[" * 1_000_000, "levels deep"),
    "a loop": ("a: &a [*a]", "aliases expand to more than"),
}


@pytest.mark.parametrize(
    "case",
    [case if case == "aliases" else pytest.param(case, marks=only_in_full) for case in CONFIGS],
)
def test_a_config_is_refused(site, capped, case):
    text, cause = CONFIGS[case]
    site.save = lambda: site.config_file.write_text(text)
    assert cause in capped("watcherctl", "list")


def nested_filter(depth):
    return {"or": [nested_filter(depth - 1)]} if depth else "1 = 1"


JOIN = {"alias": "crm", "left": "post_pagename", "right": "id"}
PROCESSES = {
    "a long expression": (
        {"mapping": [{"name": "x", "function": "1+" * 500_000 + "1"}]},
        "50,000 characters",
    ),
    "deep brackets": (
        {"mapping": [{"name": "x", "function": "(" * 20_000 + "1" + ")" * 20_000}]},
        "more than 50 deep",
    ),
    "many entries": (
        {"mapping": [{"name": f"x{n}", "function": "1"} for n in range(3001)]},
        "at most 3000",
    ),
    "many joins": (
        {"joins": [JOIN | {"alias": f"j{n}", "dataset": "crm.csv"} for n in range(1000)]},
        "at most 20",
    ),
    "many filters": ({"filters": [f"{n} = 1" for n in range(1000)]}, "at most 100"),
    "deep filters": ({"filters": [nested_filter(20)]}, "10 "),
}


@only_in_full
@pytest.mark.parametrize("case", PROCESSES)
def test_a_process_is_refused(site, capped, case):
    site.app["event"], limit = PROCESSES[case]
    assert limit in capped("watcherctl", "check", "--offline")


def sparse(size):
    def write(path):
        path.touch()
        os.truncate(path, size)

    return write


def repeated(start, piece, megabytes):
    def write(path):
        with path.open("wb") as file:
            file.write(start)
            file.writelines([piece * (10**6 // len(piece))] * megabytes)

    return write


def parquet(text, millions):
    """One value, so the file is tiny."""

    def write(path):
        import pyarrow as pa
        import pyarrow.parquet as pq

        rows = pa.table({"id": pa.DictionaryArray.from_arrays(pa.repeat(0, 10**6), [text])})
        with pq.ParquetWriter(path, rows.schema, store_schema=False) as writer:
            for _ in range(millions):
                writer.write_table(rows)

    return write


DATASETS = {
    "a terabyte": ("csv", sparse(1 << 40), "500,000,000 bytes"),
    "50 million rows": ("csv", repeated(b"id\n", b"ab\n", 150), "10,000,000 rows"),
    "499 MB, which is allowed": ("csv", repeated(b"id\n", b"x", 499), "does not fit in memory"),
    "a row of 75 million cells": ("csv", repeated(b"id\n", b"x,", 150), "1,000,000 characters"),
    "100 million rows in Parquet": ("parquet", parquet("x", 100), "10,000,000 rows"),
    "Parquet that expands to 9 GB": ("parquet", parquet("x" * 1000, 9), "does not fit in memory"),
}


@only_in_full
@pytest.mark.parametrize("case", DATASETS)
def test_a_joined_dataset_is_refused(site, capped, case):
    ending, write, limit = DATASETS[case]
    write(file := site.folder / f"crm.{ending}")
    site.app["event"] = {"joins": [JOIN | {"dataset": file.name}]}
    site.deliver(Period(DAY))
    try:
        printed = capped("watcherctl", "check")
        assert limit in printed.partition(file.name)[2], printed
    finally:
        file.unlink()


PREVIEWS = {
    "time": ({"preview_timeout": "20s"}, "repeat(post_pagename, 20) rlike '(.*){30}x'", "of 20s"),
    "memory": (
        {"preview_memory_mb": 900},
        "transform(sequence(1, 100000), n -> repeat(concat(post_pagename, n), 10000))",
        "of 900 MB",
    ),
}


@only_in_full
@pytest.mark.parametrize("case", PREVIEWS)
def test_a_preview_is_stopped_and_the_daemon_stays_up(site, capped, case):
    settings, expression, limit = PREVIEWS[case]
    site.settings["http"] |= settings
    site.deliver(Period(DAY))
    assert site.once()
    headers = {"Authorization": f"Bearer {site.do('console', '--token').strip()}"}
    daemon = psutil.Process(site.start_daemon(preexec_fn=cap).pid)
    with closing(http.client.HTTPConnection("127.0.0.1", site.port, timeout=150)) as connection:
        body = json.dumps({"expression": expression})
        connection.request("POST", "/api/apps/web/expressions/event/try", body, headers)
        assert limit in json.load(connection.getresponse())["error"]
    assert site.get("/health")[0] == 200
    assert not daemon.children()


@only_in_full
def test_a_mapping_file_of_a_terabyte(site, capped):
    (file := site.folder / "mapping.csv").touch()
    os.truncate(file, 1 << 40)
    assert "5" in capped("watcherctl", "mapping", "import", "web", file, "--yes").split(".csv")[1]


@only_in_full
def test_a_range_of_two_centuries(site, capped):
    assert "20 years" in capped(
        "watcherctl", "run", "web", "--from", "1900-01-01", "--to", "2099-12-31"
    )


@only_in_full
def test_a_request_of_a_terabyte(site, capped):
    token = site.do("console", "--token").strip()
    site.start_daemon(preexec_fn=cap)
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
    headers = {"Authorization": f"Bearer {token}", "Content-Length": str(1 << 40)}
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("POST", "/sign-in", b"x" * 32 * MIB, headers)
    assert connection.getresponse().status == 413
    connection.close()
    assert site.get("/health")[0] == 200


def test_a_log_is_cut_to_its_end_after_each_submit(site):
    site.watcher["frequency"] = "daily"
    site.use_script_as_spark_submit("yes chatter | head -c 30000000; echo the cause; exit 1")
    site.deliver(Period(DAY))
    assert not site.once()
    log = log_path(site.folder / "state/runs/1").read_text()
    assert len(log) < MAX_BYTES
    assert log.startswith("[earlier lines were removed]\nchatter\n") and log.endswith("the cause\n")


@pytest.mark.parametrize(
    ("kind", "write"),
    [("parquet", parquet("x" * 1000, 1)), ("csv", repeated(b"id\n", b"xyz\n", 1))],
)
def test_a_dataset_is_read_only_up_to_its_limit(tmp_path, monkeypatch, kind, write):
    from watcherd_jobs.expressions import datasets

    monkeypatch.setattr(datasets, "MAX_BYTES_READ", 500_000)
    write(file := tmp_path / "crm")
    join = JoinConfig(dataset=str(file), format=kind, **JOIN).to_spec(None, None)
    dataset = datasets.open_dataset(join, datasets.Lake(join.dataset, Credentials()))
    with pytest.raises(datasets.ExpressionError, match="more than 500,000 bytes"):
        dataset.read(["id"])
