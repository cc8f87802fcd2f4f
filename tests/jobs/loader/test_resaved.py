"""Hits that a spreadsheet has saved give the right figures, or a refusal that names the cause."""

import csv
import io

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.loading import bare, load, send
from tests.support.steps import App

HITS = [
    {
        "date_time": f"2026-03-02 09:00:{n:02}",
        "post_visid_high": str(6917529027641081856 + n),
        "post_pagename": 'Monitor 27", black',
        "post_event_list": "1,20,200",
        "post_product_list": ";kite;1;10,;hat;1;5",
    }
    for n in range(6)
]


@pytest.fixture
def app(tmp_path):
    return App(StandIn(), tmp_path / "lake")


def plain(hits=HITS, end="\n"):
    return "".join("\t".join(row) + end for row in [HITS[0], *(hit.values() for hit in hits)])


def quoted(hits=HITS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([HITS[0], *(hit.values() for hit in hits)])
    return text.getvalue()


def outcome_of(app, feed, text, name="hit_data.tsv"):
    (feed / name).write_bytes(text.encode())
    return load(app, bare(9, [feed / name]))[0]


def rows(app):
    return app.table("tb_raw", list(HITS[0])).to_pylist()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (plain(end="\r"), "hit_data.tsv"),
        (plain(end="\r").rstrip() + "\n", "hit_data.tsv"),
        (quoted(lineterminator="\r"), "hit_data.csv"),
        (quoted(lineterminator="\r", delimiter=";", quoting=csv.QUOTE_ALL), "hit_data.csv"),
        ("sep=;\r\n" + quoted(delimiter=";"), "hit_data.csv"),
        (quoted(delimiter="\t", quoting=csv.QUOTE_ALL), "hit_data.tsv"),
    ],
    ids=["CR", "CR and a last LF", "commas and CR", "semicolons and CR", "sep=", "all in quotes"],
)
def test_what_loses_nothing_is_read(app, feed, text, name):
    assert outcome_of(app, feed, text, name).cause is None
    assert rows(app) == HITS


@pytest.mark.parametrize("page", ["a\rb", "a\rb\rc\rd", '"a, b"', "6.91753E+18"])
def test_a_page_name_is_never_taken_for_a_spreadsheets_work(app, feed, page):
    hit = HITS[0] | {"post_pagename": page}
    (feed / "column_headers.tsv").write_text("\t".join(hit))
    (feed / "hit_data.tsv").write_bytes("\t".join(hit.values()).encode() + b"\n")
    load(app, bare(9, [feed / "hit_data.tsv"], [feed / "column_headers.tsv"]))
    assert rows(app) == [hit]


def changed(column, value):
    return [hit | {column: value.format(n)} for n, hit in enumerate(HITS)]


@pytest.mark.parametrize(
    ("hits", "cause"),
    [
        (changed("post_visid_high", "6.91753E+18"), "post_visid_high has numbers like 6.91753E+18"),
        (changed("post_visid_high", "6,91753E+18"), "post_visid_high has numbers like"),
        (changed("post_visid_high", "69175290276410{}0000"), "rounded to 15 digits"),
        (changed("post_visid_high", "6,917,529,027,641"), "formatted as numbers"),
        (changed("post_visid_high", "6917529027641.0"), "formatted as numbers"),
        (changed("post_event_list", "1.00101E+14"), "post_event_list has numbers like"),
        (changed("post_event_list", '"1,20,200"'), "post_event_list are in quotes"),
        (changed("post_product_list", '";a;1;2,;b;1;3"'), "post_product_list are in quotes"),
        *(
            (changed("date_time", time), "date_time is no longer YYYY-MM-DD HH:MM:SS")
            for time in (
                "3/2/26 9:00",
                "02.03.2026 09:00",
                "2026-03-02 9:00",
                "46083.375",
                "2 Mar 2026",
            )
        ),
    ],
)
def test_what_a_spreadsheet_has_changed_is_refused(app, feed, hits, cause):
    outcome = outcome_of(app, feed, plain(hits))
    assert outcome.status == "damaged"
    assert "hit_data.tsv seems to have been saved by a spreadsheet" in outcome.cause
    assert cause in outcome.cause


def test_tabs_and_quotes_load_under_the_setting_that_the_refusal_names(app, feed):
    text = quoted(delimiter="\t").replace("\t1,20,200", '\t"1,20,200"')
    assert "naming.file_type to csv" in outcome_of(app, feed, text).cause
    as_csv = App(app.spark, app.store, file_type="csv")
    assert outcome_of(as_csv, feed, text).cause is None
    assert rows(as_csv) == HITS


@pytest.mark.parametrize(
    ("column", "value", "times"),
    [
        ("post_product_list", '"Sale";Monitor 27"', 6),
        ("post_product_list", '"Sale;Monitor"', 3),
        ("post_product_list", '";a;1;2,;b;1;3"', 3),
        ("post_product_list", '";Monitor 27"";1;2"', 1),
        ("post_event_list", '"1,20"', 3),
        ("post_event_list", "1.00101E+14", 1),
        ("post_visid_high", "6.91753E+18", 2),
        ("post_visid_high", "1234.0", 2),
    ],
)
def test_odd_values_that_a_site_sent_load(app, feed, column, value, times):
    hits = changed(column, value)[:times] + HITS[times:]
    assert outcome_of(app, feed, plain(hits)).cause is None
    assert rows(app) == hits


@pytest.mark.parametrize(
    "odd",
    [
        [{"post_event_list": '"1,20"', "post_product_list": '";a;1;2,;b;1;3"'}],
        [{"post_product_list": '";Monitor 27"";1;2"'}] * 2,
        [{"post_event_list": "1.00101E+14"}] * 2,
    ],
)
def test_a_few_changed_values_are_refused_when_none_of_their_kind_is_intact(app, feed, odd):
    simple = HITS[0] | {"post_event_list": "1", "post_product_list": ";kite;1;10"}
    hits = [simple] * 20 + [simple | one for one in odd]
    assert "saved by a spreadsheet" in outcome_of(app, feed, plain(hits)).cause


def test_a_file_with_its_manifests_md5_loads_whatever_its_values(app, feed):
    hits = changed("post_product_list", '";a;1;2,;b;1;3"')
    assert load(app, send(feed, 9, hits, columns=list(HITS[0])))[0].cause is None
    assert rows(app) == hits


def test_a_workbook_is_named(app, feed):
    assert "is a workbook" in outcome_of(app, feed, "PK\x03\x04\x14\x00").cause
