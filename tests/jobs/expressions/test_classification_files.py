"""Adobe's classification exports as a join's dataset."""

import pytest

from watcherd.contract.access import Credentials
from watcherd.contract.enrich import JoinSpec
from watcherd.contract.places import Place
from watcherd_jobs.expressions.datasets import open_dataset
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.lake import Lake

PREAMBLE = (
    "## SC\tSiteCatalyst SAINT Import File\tv:{}\n"
    "## SC\t'## SC' indicates a SiteCatalyst pre-process header. Do not remove these lines.\n"
    "## SC\tD:2026-03-02 09:00:00\tA:0:0\n\n"
)


def rows_of(folder, text, right="lower(Key)"):
    (folder / "campaigns.tab").write_bytes(text.encode())
    place = Place(uri=f"file://{folder}")
    join = JoinSpec(dataset=place / "campaigns.tab", format="csv", alias="c", left="x", right=right)
    dataset = open_dataset(join, Lake(place, Credentials()))
    assert dataset.columns == ("Key", "Name")
    return [tuple(row.values()) for row in dataset.read(dataset.columns).to_pylist()]


@pytest.mark.parametrize("right", ["Key", "lower(Key)", "trim(c.`Key`)", "'a'"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_header_is_the_first_line_that_is_no_comment(tmp_path, right, end):
    text = PREAMBLE.format("2.1") + 'Key\tName\n# a "note\nEM1\ta, b, c, d\nx,y\n'
    assert rows_of(tmp_path, text.replace("\n", end), right) == [
        ("EM1", "a, b, c, d"),
        ("x,y", None),
    ]


@pytest.mark.parametrize("preamble", [PREAMBLE.format("2.0"), "## SC\tImport File\n"])
def test_before_version_2_1_quotes_are_text(tmp_path, preamble):
    text = preamble + 'Key\tName\na\t"Cut off\nb\tPlain\nc\tMonitor 27"\n'
    assert rows_of(tmp_path, text) == [("a", '"Cut off'), ("b", "Plain"), ("c", 'Monitor 27"')]


def test_in_version_2_1_they_quote(tmp_path):
    text = PREAMBLE.format("2.1") + 'Key\tName\na\t"Monitor 27"""\nb\t"two\n# lines"\n'
    assert rows_of(tmp_path, text) == [("a", 'Monitor 27"'), ("b", "two\n# lines")]
    with pytest.raises(ExpressionError, match="line 9 has a quote that does not end"):
        rows_of(tmp_path, text + 'c\t"Cut off\n')


def test_so_they_do_once_a_spreadsheet_has_saved_it_as_csv(tmp_path):
    text = PREAMBLE.format("2.0").replace("\t", ",") + 'Key,Name,\na,"b, c",\n'
    assert rows_of(tmp_path, text) == [("a", "b, c")]


def test_with_no_preamble_the_expression_tells_the_header_from_a_wider_row(tmp_path):
    assert rows_of(tmp_path, "Key\tName\nEM1\ta, b, c, d\n") == [("EM1", "a, b, c, d")]
