"""Against a real server."""

import hashlib
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from psycopg.errors import DependentObjectsStillExist

from tests.support.publishing import AWKWARD, FIRST, LABEL, SCHEMA, SECOND, hits
from tests.support.servers import WRONG_SECRET
from watcherd.contract.impact import Impact, TableImpact
from watcherd.operations.apps.deploying import with_targets
from watcherd.operations.apps.effects import effects
from watcherd_jobs.errors import JobError, RetryableError


@pytest.fixture
def shelf(shelf, postgres):
    shelf.target(postgres.entry, schema=postgres.schema)
    return shelf


def test_values_and_labels_arrive_as_they_are(shelf, postgres):
    shelf.commit({FIRST: hits(FIRST, [*AWKWARD, "nul\0byte"])})
    shelf.publish()
    expected = [tuple(row.values()) for row in hits(FIRST, [*AWKWARD, "nul\\x00byte"])]
    assert postgres("select * from aa_tb_event order by hit_id") == expected
    assert postgres("select * from aa_vw_event order by hit_id") == expected
    assert postgres.names[-1] == LABEL


def test_dates_are_replaced_and_columns_added(shelf, postgres):
    shelf.commit({FIRST: hits(FIRST, "abc"), SECOND: hits(SECOND, "d")})
    shelf.publish()
    long_names = {"cust_field2": "é" * 40 + "1", "web": "é" * 40 + "2"}
    wider = SCHEMA.append(pa.field("web", pa.struct({"name": pa.string()})))
    resent = hits(FIRST, "x", web={"name": "a\0b\\u0000"})
    shelf.commit({FIRST: resent}, wider, labels=long_names)
    assert shelf.publish() == {"aa_tb_event": [FIRST]}
    assert [row[-2:] for row in postgres("select * from aa_vw_event order by hit_id")] == [
        ("x", {"name": "a\\x00b\\u0000"}),
        ("d", None),
    ]
    assert all(name.startswith("é" * 28) for name in postgres.names[-2:])

    shelf.commit({FIRST: []}, wider, labels=long_names)
    shelf.publish()
    assert postgres("select cust_field2 from aa_tb_event") == [("d",)]
    postgres("drop table aa_tb_event cascade")
    assert shelf.publish() == {"aa_tb_event": [SECOND]}
    assert postgres("select count(*) from aa_vw_event") == [(1,)]


def test_a_failed_copy_changes_nothing(shelf, postgres):
    shelf.commit({FIRST: hits(FIRST, "ab")})
    shelf.publish()
    postgres("alter table aa_tb_event add constraint no_z check (cust_field2 <> 'z')")
    shelf.commit({FIRST: hits(FIRST, "yz")})
    with pytest.raises(JobError, match="no_z"):
        shelf.publish()
    assert postgres("select cust_field2 from aa_tb_event order by 1") == [("a",), ("b",)]
    postgres("alter table aa_tb_event drop constraint no_z")
    shelf.publish()
    assert postgres("select cust_field2 from aa_tb_event order by 1") == [("y",), ("z",)]


def test_a_table_past_both_limits_loses_no_value(shelf, postgres):
    """Texts of 23 bytes are the worst: they are too short to be moved out of the row."""
    names = [f"cust_field{n}" for n in range(3, 1700)]
    schema = pa.schema([*SCHEMA, *((name, pa.string()) for name in names)])
    full = {name: hashlib.md5(name.encode()).hexdigest()[:23] for name in names}
    shelf.commit({FIRST: hits(FIRST, "a", cust_field1699="early")}, schema)
    shelf.publish()
    shelf.commit({SECOND: hits(SECOND, "b", **full)}, schema)
    shelf.publish()

    first, second = (
        row for (row,) in postgres("select to_jsonb(t) from aa_tb_event t order by hit_id")
    )
    assert (first["cust_field1699"], first["_overflow"]) == ("early", None)
    assert {name: (second | second["_overflow"])[name] for name in names} == full
    [(shown,)] = postgres(f"select to_jsonb(v) from aa_vw_event v where event_date = '{SECOND}'")
    assert len(shown) == 1600
    assert all(shown[name] == full[name] for name in shown.keys() & full.keys())


def test_the_visit_view_joins_what_midnight_cut(shelf, postgres):
    time = pa.timestamp("us", "UTC")
    schema = pa.schema(
        {
            **{"event_date": pa.date32(), "session_id": pa.string(), "hits": pa.int64()},
            **{"start_time": time, "end_time": time, "duration_seconds": pa.int64()},
            **{"entry_page": pa.string(), "exit_page": pa.string()},
        }
    )
    midnight, minute = datetime(2026, 3, 2, tzinfo=UTC), timedelta(minutes=1)
    halves = [
        (FIRST, "s", 2, midnight - 3 * minute, midnight - minute, 120, None, "cart"),
        (SECOND, "s", 1, midnight + minute, midnight + minute, 0, "pay", None),
    ]
    rows = {half[0]: [dict(zip(schema.names, half, strict=True))] for half in halves}
    shelf.commit(rows, schema, "session", labels={})
    shelf.publish()
    assert postgres("select * from aa_vw_visit") == [
        (FIRST, "s", 3, midnight - 3 * minute, midnight + minute, 240, "pay", "cart")
    ]


def test_a_changed_type_drops_nothing_unasked(shelf, postgres):
    shelf.commit({FIRST: hits(FIRST, "a")})
    shelf.publish()
    shelf.commit({FIRST: hits(FIRST, [7])}, SCHEMA.set(5, pa.field("cust_field2", pa.int64())))
    with pytest.raises(JobError, match="cust_field2 from text to bigint") as fault:
        shelf.publish()
    advice = str(fault.value).split("`")[1]
    postgres("create view theirs as select cust_field2 from aa_tb_event")
    with pytest.raises(DependentObjectsStillExist, match="theirs"):
        postgres(advice)
    assert postgres("select * from theirs") == [("a",)]
    postgres("drop view theirs")
    postgres(advice)
    shelf.publish()
    assert postgres("select * from aa_vw_event")[0][-1] == 7


def test_deploy_names_the_targets_that_a_changed_type_will_stop(shelf):
    targets = shelf.site.app["publish"]
    targets |= {"files": {}, "few": targets["out"] | {"schema": "few", "tables": "session"}}

    def described(column):
        retyped = {column: ("string", "bigint")}
        table = TableImpact(process="event", table="aa_tb_event", exists=True, retyped=retyped)
        config = shelf.site.workspace.config
        impact = Impact(tables=(with_targets(config, "web", table),))
        return " ".join(effects(None, config, "web", impact)[0].changes)

    assert "keeps the old type in out" in described("cust_field2")
    assert "copy" not in described("_acme.code")


def test_tls_is_verified_by_default_and_a_password_is_never_shown(shelf, postgres, servers):
    shelf.commit({FIRST: hits(FIRST, "a")})
    default = {key: value for key, value in postgres.entry.items() if key != "tls"}
    shelf.target(default)
    with pytest.raises(RetryableError, match=r"certificate verify failed.*`ca_file`"):
        shelf.publish()
    trusting = default | {"ca_file": str(servers("postgres").folder / "server.crt")}
    shelf.target(trusting, schema=postgres.schema)
    assert shelf.publish() == {"aa_tb_event": [FIRST]}
    shelf.target(postgres.entry | {"password": WRONG_SECRET})
    with pytest.raises(RetryableError, match="password authentication failed") as refused:
        shelf.publish()
    assert WRONG_SECRET not in str(refused.value)
