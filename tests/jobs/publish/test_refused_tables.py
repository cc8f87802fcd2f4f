"""A table that a real PostgreSQL refuses holds up no other, and keeps nobody who was erased."""

from datetime import timedelta

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from tests.support.privacy import DAY, EMAIL, VISITOR, her_hit, hit
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period

DAYS = [DAY + timedelta(days=n) for n in range(3)]
RETYPE = "ALTER TABLE aa_tb_event ALTER event_hour TYPE bigint"


def send(site, day, *, with_her=False):
    period = Period(day)
    hits = [hit(period, 1), *([her_hit(period, 0)] if with_her else [])]
    write_delivery(site.feed, "shop", period, hits, columns=list(hits[-1]))


@pytest.fixture
def shop(site, postgres, monkeypatch):
    """Has published two days. She is in the second."""
    monkeypatch.setenv("PRIVACY_KEY", "a long and random key")
    site.watcher["frequency"] = "daily"
    site.settings["connections"]["rds"] = dict(postgres.entry)
    site.app["publish"] = {"out": {"connection": "rds", "schema": postgres.schema}}
    send(site, DAYS[0])
    send(site, DAYS[1], with_her=True)
    with in_process(StandIn()):
        assert site.once()
        postgres("DROP VIEW aa_vw_event")
        yield site


@pytest.fixture
def dates(postgres):
    return lambda table: [day for (day,) in postgres(f"SELECT event_date FROM {table} ORDER BY 1")]


def test_the_other_tables_go_on_and_an_erasure_reaches_all(shop, postgres, dates):
    first, second, third = DAYS
    postgres(RETYPE)
    send(shop, third)
    assert not shop.once()
    assert "event_hour from bigint to integer" in shop.json("runs")[0]["error"]
    assert dates("aa_tb_event") == [first, second, second]
    assert dates("aa_tb_session") == [first, second, second, third]
    assert set(dates("aa_tb_loads")) == {first, second}

    assert shop.ctl("erase", VISITOR, "--yes").code == 1
    assert dates("aa_tb_event") == [first]
    assert dates("aa_tb_session") == DAYS
    assert set(dates("aa_tb_loads")) == {first}

    postgres("DROP TABLE aa_tb_event")
    shop.do("retry", shop.json("runs")[0]["id"])
    assert dates("aa_tb_event") == DAYS
    assert set(dates("aa_tb_loads")) == set(DAYS)


@pytest.mark.parametrize("command", [("erase", VISITOR), ("scrub", "web")])
def test_a_retry_deletes_what_a_server_that_was_down_has_kept(shop, postgres, dates, command):
    postgres(RETYPE)
    if command[0] == "scrub":
        shop.app["privacy"] = {"hash": ["ip"], "key": "${PRIVACY_KEY}"}
        shop.do("deploy", "web", "--yes")
    shop.settings["connections"]["rds"]["password"] = "wrong"
    assert shop.ctl(*command, "--yes").code == 1
    assert len(dates("aa_tb_event")) == 3

    shop.settings["connections"]["rds"] = dict(postgres.entry)
    assert shop.ctl("retry", shop.json("runs")[0]["id"]).code == 1
    assert dates("aa_tb_event") == ([DAYS[0]] if command[0] == "erase" else [])


def test_an_erasure_that_the_table_has_had_deletes_nothing_later(shop, postgres, dates):
    shop.do("erase", VISITOR, "--yes")
    postgres(f"DROP VIEW IF EXISTS aa_vw_event; {RETYPE}")
    assert shop.ctl("run", "web", "--from", DAYS[0], "--to", DAYS[1], "--yes").code == 1
    assert dates("aa_tb_event") == DAYS[:2]


def test_the_servers_words_about_a_row_stay_out_of_the_alert(shop, postgres, dates, mailbox):
    postgres(f"ALTER TABLE aa_tb_event ADD CHECK (concat('{EMAIL}', hit_id)::int > 0) NOT VALID")
    send(shop, DAYS[2])
    assert not shop.once()
    assert EMAIL in shop.json("runs")[0]["error"]
    assert any("refused rows: InvalidTextRepresentation" in text for text in mailbox.texts)
    assert not any(EMAIL in text for text in mailbox.texts)
    assert DAYS[2] in dates("aa_tb_session")
