import random

import pytest

from tests.support.expressions import map_sessions, mapping
from watcherd_jobs.errors import JobError

N = None
SESSIONS = {"_id": [1, 2, 3], "session_id": list("abc"), "hits": [4, 1, 2], "revenue": [9, 0, 5]}
# session, place in it, page_name, revenue, post_evar1, post_evar3
HITS = [
    (1, 1, N, 0, "", "10"),
    (1, 2, "zoo", 4, "007", "9"),
    (1, 3, "ant", 5, "8", "n/a"),
    (1, 4, "", 0, N, "?"),
    (2, 1, N, 0, N, N),
    (3, 1, "ant", 0, "8", "1.5"),
    (3, 2, "ant", 5, "8", N),
]


def run(spark, section, folder=None, seed=0, tasks=1):
    ids, order, pages, revenue, evar1, evar3 = map(
        list, zip(*random.Random(seed).sample(HITS, len(HITS)), strict=True)
    )
    hits = {"_id": ids, "_order": order, "page_name": pages, "revenue": revenue}
    hits["session_id"] = ["abc"[number - 1] for number in ids]
    feed = {"post_evar1": evar1, "post_evar3": evar3}
    return map_sessions(spark, section, SESSIONS, hits, feed, folder or "/", tasks)


@pytest.mark.parametrize(("seed", "tasks"), [(1, 1), (2, 5)])
def test_aggregates_follow_hit_order_and_skip_empty_values(spark, seed, tasks):
    expected = {
        "first(page_name)": ["zoo", N, "ant"],
        "last(page_name)": ["ant", N, "ant"],
        "first_value(post_evar1) IGNORE NULLS": ["007", N, "8"],
        "LAST(post_evar1, true) FILTER (WHERE revenue = 4)": ["007", N, N],
        "collect_list(page_name)": [["zoo", "ant"], [], ["ant", "ant"]],
        "collect_set(page_name) FILTER (WHERE revenue > 0)": [["zoo", "ant"], [], ["ant"]],
        "listagg(page_name, ' > ')": ["zoo > ant", N, "ant > ant"],
        "mode(nullif(page_name, ''))": ["ant", N, "ant"],
        "count(DISTINCT post_evar1)": [3, 0, 1],
        "count(*) = hits": [True, True, True],
        "revenue - max(revenue)": [4, 0, 0],
        "sum(post_evar3)": [19, N, 1.5],
        "count_if(post_evar3 > 1)": [2, 0, 1],
        "last(post_evar3) * 1": [N, N, 1.5],
        "sum(post_evar3) FILTER (WHERE post_evar3 != '?')": [19, N, 1.5],
        "first(cast(post_evar3 AS int))": [10, N, 1],
        "upper(c0)": ["ZOO", N, "ANT"],
    }
    entries = mapping(**{f"c{number}": function for number, function in enumerate(expected)})

    outcome = run(spark, {"mapping": entries}, seed=seed, tasks=tasks)

    assert {text: outcome[f"c{number}"] for number, text in enumerate(expected)} == expected
    assert outcome.tally.failed_casts == {"c11": 2, "c12": 2, "c13": 1, "c14": 1, "c15": 2}


def test_filters_keep_or_remove_whole_groups(spark):
    filters = ["hits > 1", "page_name = 'zoo'", "sum(revenue) > 0"]
    outcome = run(spark, {"filters": filters, "mapping": mapping(counted="count(*)")})
    assert (outcome["_id"], outcome["counted"]) == ([1], [4])
    assert outcome.tally.filtered == dict(zip(filters, [1, 1, 0], strict=True))


def test_a_word_of_sql_is_not_taken_for_a_hits_column_of_that_name(spark):
    sessions = {"_id": [1], "start": ["2026-03-01 10:00:00"]}
    hits = {"_id": [1], "_order": [1], "date": ["x"], "day": [7], "end": ["y"]}
    section = {
        "mapping": mapping(
            a="CASE WHEN true THEN extract(DAY FROM start::date + INTERVAL 1 DAY) END",
            b="timestampdiff(DAY, date'2026-02-27', start) + max(day)",
        ),
        "filters": ["cast(start AS date) > '2026-01-01'", "day = 7"],
    }
    outcome = map_sessions(spark, section, sessions, hits, {})
    assert (outcome["a"], outcome["b"]) == ([2], [9])


def test_a_join_is_made_on_hits_or_on_groups_as_its_left_value_is(spark, tmp_path):
    (tmp_path / "crm.csv").write_text("id,segment\n007,Gold\n8,Blue\na,First\n")
    join = {"dataset": "crm.csv", "right": "id"}
    section = {
        "joins": [
            join | {"alias": "each", "left": "post_evar1", "type": "inner"},
            join | {"alias": "latest", "left": "last(post_evar1)"},
            join | {"alias": "own", "left": "session_id"},
        ],
        "mapping": mapping(
            a="first(each.segment)", b="latest.segment", c="own.segment", d="max(own.segment)"
        ),
    }
    outcome = run(spark, section, tmp_path)
    assert [outcome[name] for name in "abcd"] == [
        ["Gold", "Blue"],
        ["Blue", "Blue"],
        ["First", N],
        ["First", N],
    ]
    assert outcome.tally.filtered == {"join each": 1}


def test_a_join_that_would_multiply_hits_fails(spark, tmp_path):
    (tmp_path / "crm.csv").write_text("id\n8\n8\n")
    join = {"dataset": "crm.csv", "alias": "crm", "left": "post_evar1", "right": "id"}
    with pytest.raises(JobError, match=r"^session join 'crm': .* for '8'"):
        run(spark, {"joins": [join]}, tmp_path)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"mapping": mapping(x="lower(post_evar1)")}, r"such as first\(post_evar1\)"),
        ({"mapping": mapping(x="has_event('purchase')")}, r"first\(has_event\(\.\.\.\)\)"),
        ({"mapping": mapping(x="max(sum(revenue))")}, "not inside each other"),
        ({"mapping": mapping(x="first(page_name, false)")}, "always skips empty values"),
        ({"mapping": mapping(x="first(page_name) RESPECT NULLS")}, "always skips empty values"),
        ({"mapping": mapping(x="first(page_nme)")}, "Did you mean 'page_name'"),
        ({"filters": ["revenue > 1 AND page_name = 'a'"]}, "'revenue' is the session's"),
    ],
)
def test_mixing_up_hits_and_groups_is_explained(spark, section, cause):
    with pytest.raises(JobError, match=f"^session .*{cause}"):
        run(spark, section)
