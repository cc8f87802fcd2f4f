"""Nothing that quotes a hit goes where an erasure cannot follow it."""

from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pydantic_core import to_json
from structlog.testing import capture_logs

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from tests.support.privacy import DAY, EMAIL, VISITOR, files_holding, her_hit, hit
from tests.support.site import free_port
from watcherd.contract.processes import PROCESSES
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.notify.notice import Notice, Paragraph, Verbatim
from watcherd.state.tables import OutboxRow
from watcherd_jobs.errors import JobError, describe
from watcherd_jobs.expressions.accounting import Tally

PERIOD = Period(DAY)


@pytest.fixture
def shop(site):
    site.watcher["frequency"] = "daily"
    site.app.update(product=False, session=False, visitor=False)
    write_delivery(site.feed, "shop", PERIOD, [her_hit(PERIOD, 0), hit(PERIOD, 1)])
    with in_process(StandIn()):
        yield site


def repeated_key(*_):
    Tally({}, {}, {}, {"event join 'crm'": [EMAIL]}).raise_if_multiplied()


def arrows_words(*_):
    pa.array([EMAIL]).cast(pa.int64())


def a_bug(*_):
    return {}[EMAIL]


def store_down(*_):
    raise ConnectionRefusedError("The store refused the connection")


def wrong_expression(*_):
    raise JobError("event mapping 'x': there is no column 'evar500'.")


def fail_by(monkeypatch, process):
    failing = replace(PROCESSES["event"], entry=f"{__name__}:{process.__name__}")
    monkeypatch.setitem(PROCESSES, "event", failing)


@pytest.mark.parametrize(
    ("process", "kept", "told"),
    [
        (repeated_key, EMAIL, "event join 'crm': it would multiply rows"),
        (arrows_words, EMAIL, "ArrowInvalid"),
        (a_bug, EMAIL, "KeyError"),
        (store_down, "refused", "The store refused the connection"),
        (wrong_expression, "evar500", "there is no column 'evar500'"),
    ],
)
def test_a_failure_is_told_without_her_value(shop, mailbox, monkeypatch, process, kept, told):
    fail_by(monkeypatch, process)
    with capture_logs() as logged:
        assert not shop.once()

    [message] = [" ".join(text.split()) for text in mailbox.texts if "failed at its" in text]
    [cause] = [one["cause"] for one in logged if one["event"] == "run failed"]
    assert told in message
    assert told in cause
    assert "watcherctl logs 1" in message
    assert EMAIL not in f"{mailbox.texts} {logged} {shop.json('status')}"
    assert kept in shop.json("runs")[-1]["error"]


def test_an_erasure_blanks_only_the_waiting_notices_of_the_first_release(
    shop, mailbox, monkeypatch
):
    shop.settings["email"] = mailbox.settings | {"port": free_port()}
    with monkeypatch.context() as broken:
        fail_by(broken, repeated_key)
        assert not shop.once()
    blocks = (Paragraph(text=EMAIL), Verbatim(text="watcherctl retry 1"), Verbatim(text=EMAIL))
    old = to_json([Notice(event="step", tone="bad", title="Old", blocks=blocks)]).decode()
    now = datetime.now(UTC)
    row = OutboxRow(
        channel="email", message_id="old", recipients=[], notices=old, created_at=now, due_at=now
    )
    with shop.workspace.state.writing() as session:
        session.add(row)

    shop.do("erase", VISITOR, "--yes")

    assert files_holding(shop.workspace.config.state_dir) == set()
    shop.settings["email"] = mailbox.settings
    shop.once()
    assert any("An erasure removed the cause" in text for text in mailbox.texts)
    assert any("would multiply rows" in text for text in mailbox.texts)


def test_what_spark_and_its_tasks_say_of_a_value_is_redacted(spark):
    with pytest.raises(Exception, match=EMAIL) as in_sql:
        spark.sql(f"SELECT raise_error('{EMAIL}')").collect()
    assert "[USER_RAISED_EXCEPTION]" in describe(in_sql.value).redacted
    errors = [in_sql.value]
    for process in (repeated_key, arrows_words):
        with pytest.raises(Exception, match=EMAIL) as in_task:
            spark.sparkContext.parallelize([0], 1).map(process).collect()
        errors.append(in_task.value)
    for cause in map(describe, errors):
        assert EMAIL in cause.text
        assert EMAIL not in cause.redacted
