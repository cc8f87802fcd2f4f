import asyncio

import pytest
from pydantic import ValidationError

from tests.support.memory_bucket import MemoryBucket, Polled
from watcherd.config.sections.naming import NamingConfig
from watcherd.feeds.file_names import BadNameError, parse_name
from watcherd.operations.check import parts
from watcherd.operations.watchers.name_preview import read_names


def parse(name, frequency="hourly", suite=None, **naming):
    return NamingConfig.model_validate(naming).rules(suite, frequency).parse(name)


@pytest.mark.parametrize(
    ("name", "role", "period", "packing", "part"),
    [
        ("acme_2026-03-01.tar.gz", "data", "2026-03-01", "tar.gz", None),
        ("acme_20260301-130000.zip", "data", "2026-03-01T13", "zip", None),
        ("acme_2026-03-01-130000.zip", "data", "2026-03-01T13", "zip", None),
        ("01-acme_2026-03-01.tsv.gz", "data", "2026-03-01", "gzip", 1),
        ("120-acme_20260301-000000.tsv.zip", "data", "2026-03-01T00", "zip", 120),
        ("02-ACME_2026-03-01.TSV", "data", "2026-03-01", "plain", 2),
        ("01-acme_2026-03-01.txt", "data", "2026-03-01", "plain", 1),
        ("acme_2026-03-01-lookup_data.zip", "lookup", "2026-03-01", "zip", None),
        ("acme_2026-03-01.txt", "manifest", "2026-03-01", "plain", None),
        ("acme_2026-03-01.fin", "fin", "2026-03-01", "plain", None),
    ],
)
def test_adobes_names(name, role, period, packing, part):
    found = parse_name(name, "acme")
    assert (found.role, found.period.key, found.packing, found.part) == (
        role,
        period,
        packing,
        part,
    )
    assert (found.is_uploading, parse_name(f"{name}.part").is_uploading) == (False, True)


@pytest.mark.parametrize(
    "name",
    ["acme_eu_2026-03-01.txt", "xacme_2026-03-01.txt", "._acme_2026-03-01.txt", "acme.txt"],
)
def test_other_names_are_not_the_suites(name):
    assert parse_name(name, "acme") is None


def test_a_suite_may_start_like_a_part():
    assert parse_name("24-7shop_2026-03-01.txt", "24-7shop").role == "manifest"
    assert parse_name("01-24-7shop_2026-03-01.tsv.gz", "24-7shop").part == 1


@pytest.mark.parametrize("name", ["acme_2026-02-30.txt", "acme_20260301-240000.txt"])
def test_an_impossible_period_is_refused(name):
    with pytest.raises(BadNameError, match="is named for"):
        parse_name(name)


ANY = {"source_pattern": "*"}
COMPACT = ANY | {"date_pattern": "yyyyMMdd", "date_start": 12, "date_end": 19}


@pytest.mark.parametrize(
    ("name", "naming", "period"),
    [
        (
            "01-reportsuite_2018-01-01.tsv.gz",
            ANY | {"date_start": 15, "date_end": 25},
            "2018-01-01",
        ),
        (
            "01-reportsuite_2018-01-01.tsv.gz",
            ANY | {"date_start": 15, "date_end": 24},
            "2018-01-01",
        ),
        ("clickstream_20240613.csv", COMPACT, "2024-06-13"),
        ("clickstream_20240613.csv", COMPACT | {"date_end": 20}, "2024-06-13"),
        *(
            (
                "clickstream_20240613-15.csv",
                COMPACT | {"hour_start": a, "hour_end": b},
                "2024-06-13T15",
            )
            for a, b in [(20, 22), (21, 22), (21, 23), (20, 23)]
        ),
        ("x2024061315.csv", ANY | {"date_pattern": "yyyyMMddHH"}, "2024-06-13T15"),
        ("x_13.06.24.csv", ANY | {"date_pattern": "dd.MM.yy"}, "2024-06-13"),
        ("x_2024-06-13T15.csv", ANY | {"date_pattern": "yyyy-MM-dd'T'HH"}, "2024-06-13T15"),
        ("x_20240613_15.csv", ANY, "2024-06-13T15"),
        ("dt=2024-06-13/15/hits.tsv", ANY, "2024-06-13T15"),
        (
            "h7_20240613.gz",
            {"regex": r"h(\d+)_(\d+)", "date_group": 2, "hour_group": 1},
            "2024-06-13T07",
        ),
        (
            "x_2024061315.gz",
            {"regex": r"_(?P<d>\d+)", "date_group": "d", "date_pattern": "yyyyMMddHH"},
            "2024-06-13T15",
        ),
    ],
)
def test_renamed_files(name, naming, period):
    found = parse(name, **naming)
    assert (found.role, found.period.key) == ("data", period)


@pytest.mark.parametrize(
    ("naming", "shown"),
    [
        ({"date_end": 18}, "pick '202406', or with the end '2024061'"),
        ({"date_start": 11, "date_end": 19}, "pick '_2024061', or with the end '_20240613'"),
        ({"date_end": 21}, "pick '20240613-'"),
        ({"hour_start": 20, "hour_end": 21}, "pick '-', or with the end '-1'"),
        ({"hour_start": 22, "hour_end": 24}, r"pick '5\.'"),
    ],
)
def test_any_other_span_is_refused_with_what_it_picks(naming, shown):
    with pytest.raises(BadNameError, match=shown):
        parse("clickstream_20240613-15.csv", **COMPACT | naming)


def test_digits_after_a_daily_date_are_not_an_hour():
    assert parse("x_20240613_01.csv", "daily", **ANY).period.key == "2024-06-13"


@pytest.mark.parametrize(
    ("name", "frequency", "naming", "key"),
    [
        ("x_202406131545.csv", "hourly", {"date_pattern": "yyyyMMddHH"}, "2024-06-13T15-45"),
        ("x_20240613-15-30.csv", "hourly", {}, "2024-06-13T15"),  # 30 may number a part
        ("x_20240613-15-30.csv", "15m", {}, "2024-06-13T15-30"),
        ("x_2024-06-13T15:45:00.csv", "15m", {}, "2024-06-13T15-45"),
        ("x_20240613-150000.csv", "15m", {}, "2024-06-13T15-00"),
    ],
)
def test_a_renamed_quarter_keeps_its_minute(name, frequency, naming, key):
    assert parse(name, frequency, **ANY, **naming).period.key == key


def test_a_minute_at_which_no_period_starts_is_refused():
    with pytest.raises(BadNameError, match="minute 07"):
        parse("x_20240613-150700.csv", "15m", **ANY)


def test_indexes_describe_source_files_only():
    naming = {"date_start": 15, "date_end": 25, "source_pattern": "*reportsuite_*"}
    names = ["reportsuite_2018-01-01.txt", "reportsuite_2018-01-01-lookup_data.tar.gz"]
    found = [parse(name, "daily", **naming) for name in names]
    assert [(f.role, f.period.key) for f in found] == [
        ("manifest", "2018-01-01"),
        ("lookup", "2018-01-01"),
    ]


def test_compression_overrides_the_ending():
    assert parse("x_20240613.dat", **ANY, compression="GZIP").packing == "gzip"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"naming": {"date_pattern": "YYYY-mm-dd"}}, "MM is the month"),
        ({"naming": {"date_pattern": "yyyy-MMM-dd"}}, "'MMM' in"),
        ({"naming": {"source_pattern": r"click_\d+"}}, "reads as a regex"),
        ({"naming": {"regex": "("}}, "is not a regex"),
        ({"naming": {"regex": r"(\d+)", "hour_group": 2}}, "no such group"),
        ({"naming": {"date_start": 3}}, "Set both"),
        ({"naming": {"lookup_path": "../x"}}, "leaves the connection"),
        ({"report_suite": None}, "Set report_suite"),
        ({"path": "s3://bucket/x"}, "is a URL"),
        ({"encoding": "utf-16"}, "not an encoding of Data Feeds"),
        ({"max_rejects": "many"}, "neither a number"),
        ({"poll_interval": "0s"}, "longer than 0s"),
        ({"start_date": "01/03/2026"}, "not a date"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Polled(MemoryBucket(), **settings)


def test_check_counts_the_files_of_other_watchers_and_does_not_list_them(site):
    site.settings["connections"]["inner"] = {"type": "local", "root": "feeds/in"}
    renamed = {"connection": "inner", "naming": {"source_pattern": "clicks_*"}}
    site.settings["watchers"] |= {
        "blog": site.watcher | {"report_suite": "blog"},
        "outlet": site.watcher | {"report_suite": "outlet", "path": "elsewhere"},
        "renamed": site.watcher | {"report_suite": None, "frequency": "daily"} | renamed,
    }
    (site.feed / "in").mkdir()
    for suite in ("shop", "blog", "outlet"):
        (site.feed / f"01-{suite}_20260301-130000.tsv.gz").touch()
    (site.feed / "in/clicks_2026-03-01.tsv").touch()
    verdict = asyncio.run(parts.watcher(site.workspace.config, "shop"))
    assert verdict.message == "1 file of its feed, 0 refused, 1 ignored, 2 of other watchers"
    assert [line[:9] for line in verdict.details] == ["01-shop_2", "01-outlet"]


async def test_the_names_report_explains_each_file():
    bucket = MemoryBucket()
    for name in ("01-shop_20260301-130000.tsv.gz", "shop_2026-03-01.txt", "shopp_2026-03-01.txt"):
        bucket.put(name)
    report = await read_names(bucket, Polled(bucket).watcher)
    assert [r.meaning for r in report.parsed] == ["hits for 2026-03-01 13:00, part 1, gzip"]
    assert "`frequency: daily`" in report.refused[0].meaning
    assert "Did you mean 'shopp'?" in report.ignored[0].meaning
