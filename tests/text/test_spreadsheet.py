import csv
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watcherd.text.spreadsheet import Sheet, SpreadsheetError


def read(text, required=("id",), encoding="utf-8"):
    sheet = Sheet(text if isinstance(text, bytes) else text.encode(), required, encoding)
    return [h.lower() for h in sheet.headings], [cells for _, cells in sheet.rows()]


@pytest.mark.parametrize(
    "text",
    [
        "id,tier\n007,gold\n8,\n",
        "id;tier\n007;gold\n8;",
        "id\ttier\r007\tgold\r8\t\r",
        "id|tier\n007|gold\n8\n",
        "\ufeffsep=;\r\nid;tier\r\n007;gold\r\n8;\r\n",
        "sep=:\nid:tier\n007:gold\n8:\n",
        '"Customers, by tier";;\n\n;;\n ID ; Tier;\n007; "gold";\n;;\n8;;\n\n',
        '"Q1" list, by id\nid,tier\n007,gold\n8,\n',
        "```csv\nid,tier\n007,gold\n8,\n```\n",
        "id,\nid,tier\n007,gold\n8,\n",
        ",id,,tier,,\n0,007,,gold,,\n1,8,,,,\n",
        "id,tier\n007,gold\nid,tier\n8,\n",
    ],
)
def test_every_way_of_saving_gives_the_same_table(text):
    assert read(text) == (["id", "tier"], [["007", "gold"], ["8", ""]])


def test_a_single_column_needs_no_separator():
    assert read("Customers\nid\na;b\n") == (["id"], [["a;b"]])


def test_rows_know_their_first_line():
    sheet = Sheet(b'title\nid,note\n1,"two\nlines"\n\n2,x\n', ["ID"])
    assert list(sheet.rows()) == [(3, ["1", "two\nlines"]), (6, ["2", "x"])]
    assert (sheet.position("NOTE"), sheet.position("other")) == (1, None)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_is_a_setting(encoding):
    assert read("id\ncafé\n".encode(encoding), encoding=encoding)[1] == [["café"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("title\nidd,tier\n1,a\n", "heading 'id'. Line 2 has: idd, tier. Did you mean 'idd'"),
        ("id,tier\n1,a\n2,b,c\n", "line 3 has 3 cells, but the header on line 1 has 2"),
        ("id,tier,\n1,b,c\n", "line 2 has 3 cells"),
        ('id,tier\n1,"open\n2,b\n', "line 2 has a quote"),
        ("id,tier\n1,a\n2;b\n", "line 3 is separated by ';'"),
        ("id,tier,TIER\n", "line 1 has the heading 'TIER' twice"),
        ("id,a;id\n", "line 1 could be separated by ',' or by ';'"),
        (b"id\n1\ncaf\xe9\n", "line 3 is not utf-8 text"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(SpreadsheetError, match=message):
        read(text)


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.text('ab,;|\t"\r\n é', max_size=6), min_size=3, max_size=3), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_it_reads_what_the_csv_module_writes(rows, separator):
    text = StringIO()
    csv.writer(text, delimiter=separator).writerows([["x", "id", "y"], *rows])
    stripped = [[cell.strip() for cell in row] for row in rows]
    assert read(text.getvalue())[1] == [row for row in stripped if any(row)]


@pytest.mark.parametrize("cell", ["x,", '"\n",'])
def test_an_endless_row_is_refused_before_it_is_split(cell):
    with pytest.raises(SpreadsheetError, match="line 3 starts a row of over 1,000,000"):
        list(Sheet(f"id\n1\n{cell * 600_000}".encode(), ["id"]).rows())
