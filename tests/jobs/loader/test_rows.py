"""The row parser, against the format's rules written as a loop over bytes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watcherd_jobs.loader.files import blocks
from watcherd_jobs.loader.files.damage import DamageError
from watcherd_jobs.loader.files.header import parse_header
from watcherd_jobs.loader.files.lookups import parse_lookup
from watcherd_jobs.loader.files.rows import RowParser


def parse(content, width, *, buffer=1 << 20, encoding="utf-8", **options):
    """Rows, rejects as (number, text), and the count of undecodable values."""
    parser = RowParser(width, encoding, **options)
    pieces = (content[start : start + buffer] for start in range(0, len(content), buffer))
    rows, rejects, undecodable = [], [], 0
    for parsed in map(parser.parse, blocks.whole_rows(pieces)):
        for array in parsed.columns.values():
            array.validate(full=True)
        columns = {position: array.to_pylist() for position, array in parsed.columns.items()}
        for row in range(parsed.sound.size):
            rows.append([columns[c][row] if c in columns else None for c in range(width)])
        rejects += [(r.row, r.text) for r in (parsed.reject(n, "") for n in parsed.misshapen)]
        undecodable += parsed.undecodable_values
    return rows, rejects, undecodable


def reference_lines(content):
    lines, values, start, at = [], [b""], 0, 0
    while at < len(content):
        byte, following = content[at : at + 1], content[at + 1 : at + 2]
        at += 1
        if byte == b"\\" and following in (b"\\", b"\t", b"\n"):
            values[-1] += following
            at += 1
        elif byte == b"\t":
            values.append(b"")
        elif byte == b"\n":
            lines.append((values, content[start : at - 1]))
            values, start = [b""], at
        else:
            values[-1] += byte
    return lines + ([(values, content[start:])] if start < len(content) else [])


def reference(content, width, encoding):
    lines = reference_lines(content)
    is_crlf = bool(lines) and lines[0][1].endswith(b"\r")
    rows, rejects, undecodable = [], [], 0
    for values, text in lines:
        if is_crlf:
            values[-1] = values[-1].removesuffix(b"\r")
        if len(values) == width:
            rows.append([value.decode(encoding, "backslashreplace") or None for value in values])
            undecodable += sum(not is_decodable(value, encoding) for value in values)
        elif values != [b""]:
            rejects.append(
                (len(rows) + len(rejects) + 1, text.decode(encoding, "backslashreplace"))
            )
    return rows, rejects, undecodable


def is_decodable(value, encoding):
    try:
        value.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


awkward = st.sampled_from([b"\t", b"\n", b"\\", b"\r", b"a", b'"', b"\0", b"\xc3", b"\xa9", b"\\x"])
any_bytes = st.lists(awkward | awkward | st.binary(max_size=3), max_size=40).map(b"".join)
buffers = st.integers(1, 50)


@settings(max_examples=600)
@given(any_bytes, st.integers(1, 3), buffers, st.sampled_from(["utf-8", "latin-1", "cp1252"]))
def test_any_bytes_parse_as_the_rules_say(content, width, buffer, encoding):
    assert parse(content, width, buffer=buffer, encoding=encoding) == reference(
        content, width, encoding
    )


@settings(max_examples=200)
@given(st.lists(st.tuples(st.text(), st.text("\\\t\n\ra"), st.just("end")), max_size=8), buffers)
def test_any_text_survives_its_escaping(rows, buffer):
    def escape(value):
        return "".join("\\" + c if c in "\\\t\n" else c for c in value)

    content = "".join("\t".join(map(escape, row)) + "\n" for row in rows).encode()
    expected = [[value or None for value in row] for row in rows]
    assert parse(content, 3, buffer=buffer) == (expected, [], 0)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (b"1\tred\\\nhat\t9\n", [["1", "red\nhat", "9"]]),
        (b"1\ta\\\tb\t9\n", [["1", "a\tb", "9"]]),
        (b"1\tend\\\\\n2\tx\n", [["1", "end\\"], ["2", "x"]]),
        (b"1\tC:\\dir\n2\ta\rb\n3\tc\r\n", [["1", "C:\\dir"], ["2", "a\rb"], ["3", "c\r"]]),
        (b"NULL\tNA\t\\\\N\t007\t1e5\n", [["NULL", "NA", "\\N", "007", "1e5"]]),
        (b'"a\tb"\n', [['"a', 'b"']]),
        (b"1\ta\r\n\r\n2\t\r\n", [["1", "a"], ["2", None]]),
        (b"1\ta\n\n2\tb", [["1", "a"], ["2", "b"]]),
    ],
)
def test_cases_from_the_field_at_every_buffer_size(content, rows):
    for buffer in range(1, len(content) + 1):
        assert parse(content, len(rows[0]), buffer=buffer) == (rows, [], 0)


@pytest.mark.parametrize("encoding", ["utf-8", "iso-8859-1"])
def test_text_is_read_in_the_feeds_encoding(encoding):
    assert parse("1\tcafé\n".encode(encoding), 2, encoding=encoding) == ([["1", "café"]], [], 0)


def test_a_cut_character_is_kept_and_counted():
    assert parse(b"caf\xc3\t\xc3\xa9\n", 2) == ([["caf\\xc3", "é"]], [], 1)


def test_rows_may_end_in_a_tab_only_when_their_header_does():
    content = b"1\ta\t\n2\tb\n3\tc\td\n"
    assert parse(content, 2, spare_tab=True) == ([["1", "a"], ["2", "b"]], [(3, "3\tc\td")], 0)
    assert parse(content, 2)[0] == [["2", "b"]]


@pytest.mark.parametrize("buffer", [3, 1000])
def test_the_row_limit_does_not_depend_on_the_buffer(monkeypatch, buffer):
    monkeypatch.setattr(blocks, "MAX_ROW", 20)
    assert parse(b"x" * 20 + b"\n", 1, buffer=buffer)[0] == [["x" * 20]]
    with pytest.raises(DamageError, match="has a row of over"):
        parse(b"x" * 21 + b"\n", 1, buffer=buffer)


@pytest.mark.parametrize(
    "content", [b"a\tb", b"a\tb\r\n", b"a\tb\t\n", b"\xef\xbb\xbfa\tb\n", b"A\t b\t\r\n\r\n"]
)
def test_a_header_is_the_same_however_it_was_saved(content):
    assert parse_header(content).columns == ("a", "b")


def test_names_that_clash_are_numbered():
    header = parse_header(b"a\tA\ta_2\t\tperiod\thit_date\told (x.y-z)")
    assert header.columns == (
        "a",
        "a_3",
        "a_2",
        "column_4",
        "period_2",
        "hit_date_2",
        "old (x.y-z)",
    )


def test_a_lookup_keeps_every_field_and_an_ids_first_row():
    table = parse_lookup(b"\xef\xbb\xbf01\tBokm\xc3\xa5l\tnb\r\n\n2\t\xff\n01\tagain\n3\n4\t\tx")
    assert [list(row.values()) for row in table.to_pylist()] == [
        ["01", "Bokmål", "nb"],
        ["2", "\\xff", None],
        ["3", None, None],
        ["4", None, "x"],
    ]
    assert parse_lookup(b"").to_pydict() == {"id": [], "name": []}
