from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from tests.support.expressions import map_events, mapping, plan_of
from watcherd_jobs.errors import JobError
from watcherd_jobs.expressions import Scope, datasets

N = None
FEED = {"post_evar1": ["007", "7", "x", N, ""]}
CLEAN = "id,segment\n007,Gold\n7,Café\n,Nobody\n"
JOIN = {"dataset": "crm.csv", "alias": "crm", "left": "post_evar1", "right": "id"}


def joined(spark, folder, csv=CLEAN, feed=FEED, columns=None, **join):
    (folder / "crm.csv").write_text(csv)
    section = {"joins": [JOIN | join], "mapping": mapping(segment="CRM.Segment")}
    return map_events(spark, section, feed, columns, folder)


def test_keys_are_text_and_empty_ones_never_match(spark, tmp_path):
    assert joined(spark, tmp_path)["segment"] == ["Gold", "Café", N, N, N]


def test_a_classification_export_joins_with_no_format(spark, tmp_path):
    preamble = "## SC\tSiteCatalyst SAINT Import File\tv:2.1\n## SC\tA note\n## SC\tD:1\tA:0:0\n"
    (tmp_path / "campaigns.tab").write_text(f"{preamble}Key\tSegment\nX\tGold\n")
    outcome = joined(spark, tmp_path, dataset="campaigns.tab", right="lower(Key)")
    assert outcome["segment"] == [N, N, "Gold", N, N]


def test_an_inner_join_counts_the_rows_that_it_drops(spark, tmp_path):
    outcome = joined(spark, tmp_path, type="inner")
    assert (outcome["_id"], outcome.tally.filtered) == ([0, 1], {"join crm": 3})


def test_a_join_that_would_multiply_shows_the_keys(spark, tmp_path):
    repeats = CLEAN + "7,Again\nunused,A\nunused,B\n,Nobody\n"
    with pytest.raises(JobError, match=r"^event join 'crm': .* matches for '7'\. .*may_multiply"):
        joined(spark, tmp_path, repeats)
    assert joined(spark, tmp_path, repeats, may_multiply=True)["_id"] == [0, 1, 1, 2, 3, 4]


def test_keys_that_repeat_only_as_numbers_or_ranges_are_found(spark, tmp_path):
    with pytest.raises(JobError, match="matches for '7'"):
        joined(spark, tmp_path, feed={}, columns={"post_evar1": [7]})
    with pytest.raises(JobError, match="matches for '10'"):
        joined(spark, tmp_path, feed={"post_evar1": ["10", "1"]}, operator=">=")


def test_every_operator(spark, tmp_path):
    rights = {
        "!=": ("9", [N, "y", "y", N]),
        "<": ("10", ["y", N, N, N]),
        "<=": ("10", ["y", "y", N, N]),
        ">": ("9", [N, "y", "y", N]),
        "like": ("a%", [N, N, N, N]),
        "ilike": ("a%", [N, N, "y", N]),
        "rlike": ("^[0-9]+$", ["y", "y", N, N]),
        "not contains": ("0", ["y", N, "y", N]),
        "starts with": ("A", [N, N, "y", N]),
        "ends with": ("0", [N, "y", N, N]),
    }
    joins = []
    for number, (operator, (key, _)) in enumerate(rights.items()):
        (tmp_path / f"{number}.csv").write_text(f"id,hit\n{key},y\n")
        own = {"dataset": f"{number}.csv", "alias": f"j{number}", "operator": operator}
        joins.append(JOIN | own | {"may_multiply": True})
    entries = mapping(**{f"c{number}": f"j{number}.hit" for number in range(len(rights))})
    feed = {"post_evar1": ["9", "10", "Ab", ""]}

    outcome = map_events(spark, {"joins": joins, "mapping": entries}, feed, folder=tmp_path)

    found = {operator: outcome[f"c{number}"] for number, operator in enumerate(rights)}
    assert found == {operator: matches for operator, (_, matches) in rights.items()}


def test_typed_datasets_chained_joins_and_failed_casts_on_both_sides(spark, tmp_path):
    people = {
        "ID": pa.array([7, 2**64 - 1], pa.uint64()),
        "tier": pa.array(["1", "2"]).dictionary_encode(),
        "since": pa.array([0, 1], pa.timestamp("ns")),
    }
    pq.write_table(pa.table(people), tmp_path / "people.parquet")
    write_deltalake(tmp_path / "tiers", pa.table({"n": ["1", "two"], "Tier Name": ["Gold", "?"]}))
    section = {
        "joins": [
            JOIN | {"dataset": "people.parquet"},
            {"dataset": "tiers", "alias": "t", "left": "int(crm.tier)", "right": "trim(t.n)"},
        ],
        "mapping": mapping(tier="t.`tier name`", since="to_date(crm.since)"),
    }
    feed = {"post_evar1": ["007", "7.5", "x", str(2**64 - 1), str(2**64 - 2)]}

    outcome = map_events(spark, section, feed, folder=tmp_path)

    assert outcome["tier"] == ["Gold", N, N, N, N]
    assert outcome["since"] == [date(1970, 1, 1), N, N, date(1970, 1, 1), N]
    assert outcome.tally.failed_casts == {"join crm": 1, "join t": 1}


def test_a_dataset_with_no_rows_matches_nothing(spark, tmp_path):
    assert joined(spark, tmp_path, "id,segment\n")["segment"] == [N] * 5


@pytest.mark.parametrize(
    ("content", "join", "cause"),
    [
        (b"id\n1\n", {"dataset": "crn.csv"}, "no such file .* Did you mean 'crm.csv'"),
        (b"id\n1\n", {"dataset": "crm"}, "no such table"),
        (b"id\n1\n", {"format": "parquet"}, "not a whole Parquet file"),
        (b"", {}, "crm.csv: the file is empty"),
        (b"PK\x03\x04", {}, "workbook"),
        (b"id,segment\n1,Caf\xe9\n", {}, "line 2 is not utf-8"),
        (b"ids,segment\n", {}, "heading 'id'.*Did you mean 'ids'"),
        (b"ids,segment\n", {"right": "lower(id)"}, "no column"),
        (b"id\n" + b"1\n" * 50, {}, "larger than 100 bytes"),
    ],
)
def test_a_wrong_dataset_names_the_join_and_the_cause(tmp_path, monkeypatch, content, join, cause):
    monkeypatch.setattr(datasets, "MAX_FILE_BYTES", 100)
    (tmp_path / "crm.csv").write_bytes(content)
    with pytest.raises(JobError, match=f"^event join 'crm': .*{cause}"):
        plan_of({"joins": [JOIN | join]}, Scope("event", pa.schema([]), list(FEED)), tmp_path)


@pytest.mark.parametrize(
    ("function", "hint"), [("crm.segmnt", "'segment'"), ("segment", "'crm.segment'")]
)
def test_a_wrong_dataset_column_gets_the_nearest(spark, tmp_path, function, hint):
    (tmp_path / "crm.csv").write_text(CLEAN)
    section = {"joins": [JOIN], "mapping": mapping(mine=function)}
    with pytest.raises(JobError, match=f"^event mapping 'mine': .*Did you mean {hint}"):
        map_events(spark, section, FEED, folder=tmp_path)
