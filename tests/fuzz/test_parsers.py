"""Our own parsers, on any input: the right value, or the error that is meant for users."""

import os
from contextlib import suppress
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.crashes.figures import IS_FULL
from watcherd.config.file.loading import parse_config
from watcherd.config.sections.naming import NamingConfig
from watcherd.errors import ConfigError
from watcherd.feeds.date_patterns import date_pattern
from watcherd.feeds.extraction import Extraction
from watcherd.feeds.file_names import BadNameError, parse_name
from watcherd.feeds.manifests import ManifestError, parse_manifest
from watcherd.feeds.period import Period
from watcherd_jobs.hits import lists
from watcherd_jobs.hits.values import amount

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 2000 if IS_FULL else 30))
fuzzed = settings(max_examples=EXAMPLES, derandomize=not IS_FULL)


def made_of(*pieces, most=14):
    """Text that is mostly the grammar's own words, since wholly random text parses as nothing."""
    piece = st.one_of(*[st.sampled_from(pieces)] * 5, st.text(max_size=2))
    return st.lists(piece, max_size=most).map("".join)


DAYS = st.dates(date(2000, 1, 1), date(2099, 12, 31))
FILES = st.dictionaries(
    st.from_regex(r"[a-z0-9][a-z0-9_ .:é-]{0,12}z", fullmatch=True),
    st.tuples(st.integers(0, 10**15), st.integers(0, 10**12)),
    max_size=4,
)


def manifest_of(files, newline="\n"):
    lines = ["Datafeed-Manifest-Version: 1.0", "Lookup-Files: 0", f"Data-Files: {len(files)}"]
    lines.append(f"Total-Records: {sum(records for _, records in files.values())}")
    for name, (size, records) in files.items():
        lines += ["", f"Data-File: {name}", f"MD5-Digest: {'ab' * 16}", f"File-Size: {size}"]
        lines.append(f"Record-Count: {records}")
    return newline.join(lines).encode()


@fuzzed
@given(FILES, st.sampled_from(["\n", "\r\n"]), st.floats(0, 1))
def test_a_manifest_is_read_whole_and_one_cut_short_never_says_less(tried, files, newline, share):
    tried()
    content = manifest_of(files, newline)
    whole = parse_manifest(content)
    assert {one.name: (one.size, one.records) for one in whole.data_files} == files
    with suppress(ManifestError):
        cut = parse_manifest(content[: int(len(content) * share)])
        assert ([one.name for one in cut.data_files], cut.records) == (sorted(files), whole.records)
        # A size that lost digits is not the file's, so the delivery goes on waiting.
        assert all(str(files[one.name][0]).startswith(str(one.size)) for one in cut.data_files)


@fuzzed
@given(FILES, st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=6))))
def test_a_damaged_manifest_is_refused_or_names_only_files_beside_it(tried, files, edits):
    tried()
    content = bytearray(manifest_of(files))
    for where, length, insert in edits:
        at = int(len(content) * where)
        content[at : at + length] = insert
    with suppress(ManifestError):
        for entry in parse_manifest(bytes(content)).data_files:
            assert Path(entry.name).name == entry.name != ".."


NAMES = made_of(
    *("shop", "01-", "_", "-", "/", ".", "2026", "03", "02", "30", "24", "0000", "1999", "T"),
    *("shop_2026-03-02", "shop_20260302-090000", "_9999-12-31", "٢٠٢٦", "²", "\n", "İ", "ſ"),
    *(".tsv", ".gz", ".txt", ".zip", ".fin", ".part", "-lookup_data", ".tar.gz"),
    most=7,
)


@fuzzed
@given(NAMES, st.sampled_from([None, "shop", "01-shop"]))
def test_any_name_gives_a_real_period_or_a_cause(tried, name, suite):
    tried()
    with suppress(BadNameError):
        if parsed := parse_name(name, suite):
            assert Period.from_key(parsed.period.key) == parsed.period
            assert f"{parsed.period.day:%Y%m%d}" in name.replace("-", "")


@fuzzed
@given(st.from_regex(r"[a-z0-9][a-z0-9_.-]{0,14}", fullmatch=True), DAYS, st.integers(0, 23))
def test_adobes_names_give_back_their_suite_and_period(tried, suite, day, hour):
    tried()
    hourly = parse_name(f"07-{suite}_{day:%Y%m%d}-{hour:02}0000.tsv.gz", suite)
    assert (hourly.period, hourly.part, hourly.role) == (Period(day, hour), 7, "data")
    daily = parse_name(f"{suite}_{day}.txt", suite)
    assert (daily.period, daily.suite, daily.role) == (Period(day), suite, "manifest")


PATTERNS = made_of(
    *("yyyy", "MM", "dd", "yyyy-MM-dd", "yyMMdd", "HH", "mm", "ss", "T", "'", "'at'", "-", "/"),
    *("\\", "(", "'?P<day>'", "\n", "[", "M"),
    most=6,
)
INDEX = st.none() | st.integers(0, 20)
GROUP = st.sampled_from([0, 1, 2, "d"])
NAMING = st.one_of(
    st.fixed_dictionaries({"date_pattern": PATTERNS}),
    st.fixed_dictionaries(
        dict.fromkeys(("date_start", "date_end", "hour_start", "hour_end"), INDEX)
    ),
    st.fixed_dictionaries(
        {
            "regex": made_of(
                r"(\d{8})", r"(\d\d)?", "(?P<d>.*)", "(", ")", "|", "_", "{99999999999}"
            )
        },
        optional={"date_group": GROUP, "hour_group": GROUP},
    ),
)


@fuzzed
@given(NAMING, NAMES, st.sampled_from(["hourly", "daily", "15m"]))
@example({"regex": "{99999999999}"}, "", "daily")
def test_any_naming_is_refused_or_gives_a_period_or_a_cause(tried, naming, name, frequency):
    tried()
    with suppress(ValidationError, BadNameError):
        rules = NamingConfig.model_validate(naming).rules("shop", frequency)
        period = rules.extraction.pick(name)
        assert Period.from_key(period.key) == period


@fuzzed
@given(
    st.permutations([("yyyy", "%Y"), ("MM", "%m"), ("dd", "%d"), ("HH", "%H")]),
    st.sampled_from(["", "-", "_", ".", "+", "("]),
    DAYS,
    st.integers(0, 23),
)
def test_a_date_pattern_reads_what_strftime_wrote(tried, fields, separator, day, hour):
    tried()
    letters, codes = (separator.join(part) for part in zip(*fields, strict=True))
    written = datetime(day.year, day.month, day.day, hour).strftime(codes)
    assert date_pattern(letters).width == len(written)
    assert Extraction("hourly", letters).search(f"hits_{written}.tsv") == Period(day, hour)


LISTS = made_of(
    *(",", ";", "=", ":", "|", "^", "^^", "^,", "^;", "1", "200", "20100", "-", ".5", "e99", " "),
    *("999999999999999", ".999999999", "::hash::0", "é", "NaN", "\xa0", "\0"),
)


def fields_by_hand(text):
    """A product list's entries, a character at a time."""
    entries, position = [[""]], 0
    while position < len(text):
        character = text[position]
        position += 1
        if character == "^" and text[position : position + 1] in ("^", ",", ";", "="):
            entries[-1][-1] += text[position]
            position += 1
        elif character == ",":
            entries.append([""])
        elif character == ";":
            entries[-1].append("")
        else:
            entries[-1][-1] += character
    blank = ("", "::hash::0", "::empty::")
    padded = [(fields + [""] * 6)[:6] for fields in entries if fields != [""]]
    return [[None if field in blank else field for field in fields] for fields in padded]


@fuzzed
@given(st.lists(st.none() | LISTS, max_size=3))
def test_a_product_list_splits_as_it_does_by_hand(tried, texts):
    tried()
    products = lists.split_products(lists.masked(pa.array(texts, pa.string())))
    columns = [products[name].combine_chunks() for name in products.column_names[1:]]
    found = zip(*(lists.unmasked(column).to_pylist() for column in columns), strict=True)
    wanted = [(row, one) for row, text in enumerate(texts) for one in fields_by_hand(text or "")]
    assert list(zip(products["row"].to_pylist(), map(list, found), strict=True)) == wanted
    lists.split_events(columns[4], b"|", {})
    lists.split_evars(columns[5])


@fuzzed
@given(
    st.lists(
        st.tuples(
            st.integers(1, 30000),
            st.none() | st.decimals(-(10**14), 10**14, places=8),
            st.sampled_from(["", ":order 7"]),
        ),
        max_size=4,
    ),
    LISTS,
)
def test_an_event_list_gives_its_events_whatever_the_hit_before_holds(tried, events, noise):
    tried()
    text = ",".join(f"{n}{'' if v is None else f'={v:f}'}{serial}" for n, v, serial in events)
    found = lists.split_events(lists.masked(pa.array([noise, text])), b",", {}).to_pylist()
    assert [(one["id"], one["value"]) for one in found if one["row"]] == [e[:2] for e in events]


@fuzzed
@given(LISTS)
@example("999999999999999.999999999")
def test_an_amount_is_exact_or_none(tried, text):
    tried()
    if (value := amount(text)) is not None:
        assert value == Decimal(text).quantize(Decimal("1e-8"), ROUND_HALF_UP)


YAML_TEXT = made_of(
    *("watchers:", "apps:", "stores:", "connections:", "jobs:", "http:", "\n", "\n  ", "\n    "),
    *(" ", "a:", "- ", "{", "}", "[", "]", ",", "? ", ": ", "&a ", "*a", "<<: ", "1", "~", "'"),
    *("!!set ", "!!int ", "!!binary ", "!!timestamp ", "!!omap ", "!!bool ", "2026-13-01", "0x"),
    *("keep_runs: ", "state_dir: ", "type: ", "1e999", "%YAML 1.3\n---\n"),
)


@fuzzed
@given(YAML_TEXT)
@example("!!int ")
@example("a: !!bool x")
@example("a: {{ b: [c] }}")
@example("%YAML 1.3\n---\n")
def test_any_config_text_is_read_or_refused_with_its_place(tried, text):
    tried()
    try:
        parse_config(text, Path("watcherd.yaml"))
    except ConfigError as error:
        assert str(error).startswith("watcherd.yaml")
