"""What users type and save: ids, files and settings. And an erasure's place in the queue."""

import pytest

from tests.support.privacy import ECID, HIGH, LOW, VISITOR
from watcherd.clock import utc_now
from watcherd.errors import UsageError
from watcherd.operations.data.erasing_input import read_values, visitor_id
from watcherd.runs.queue.batches import Order
from watcherd.runs.queue.claiming import claim, next_run
from watcherd.runs.steps.erasures import queue_rewrite


def ids_in(tmp_path, text, heading=None):
    file = tmp_path / "ids.csv"
    file.write_bytes(text.encode())
    return [visitor_id(one, is_mapped=False) for one in read_values(file, None, heading, "utf-8")]


@pytest.mark.parametrize(
    "text",
    [
        f"{VISITOR}\n1-2",
        f'\ufeff"{VISITOR}"\r\n\r\n 1-2 ,,\r\n',
        f"{HIGH}{LOW}\n1-2\n",
        f"{int(HIGH):016X}-{int(LOW):016X}\n{1:016}-{2:016}\n",
        f"Erasure requests\n\nTicket;Visitor_ID\n1;{VISITOR}\n;\n2;1-2\n",
        f"visitor_id\tECID\n{VISITOR}\t\n\t{1:019}{2:019}\n",
    ],
)
def test_ids_are_read_however_they_were_saved(tmp_path, text):
    assert ids_in(tmp_path, text) == [VISITOR, "1-2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "ecid\n4.09918E+37\n",
            "line 2: '4.09918E\\+37' is a number that a spreadsheet has rounded",
        ),
        (f"ticket,cookie\n1,{ECID}\n", "line 1 has several cells.*--heading"),
        (f"{ECID[:-1]}\n", "neither a visitor id"),
        ("ecid\n", "no value to erase"),
        ("0" * 38, "hits without an id"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        ids_in(tmp_path, text)


def test_a_heading_can_be_named(tmp_path):
    assert ids_in(tmp_path, f"ticket,Cookie\n1,{VISITOR}\n", "cookie") == [VISITOR]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"privacy": {"hash": "ip"}}, "needs a `key`"),
        ({"privacy": {"hash": "ip", "key": "pepper"}}, "not the key itself"),
        ({"privacy": {"drop": "Post_Visid_High"}}, "must stay"),
        ({"privacy": {"drop": "ip, ipv6"}}, "Write a list"),
        ({"privacy": {"drop": "evar5", "hash": "post_evar5", "key": "${K}"}}, "both"),
        ({"retention": {"tb_evnt": "30d"}}, "tb_event"),
        ({"retention": {"raw": "0"}}, "whole days"),
    ],
)
def test_unsafe_settings_are_refused(site, settings, cause):
    site.app.update(settings)
    reply = site.ctl("list")
    assert (reply.code, cause in reply.err, "pepper" in reply.err) == (2, True, False)


@pytest.mark.parametrize("erasure_runs", [True, False])
def test_an_erasure_never_runs_beside_development(site, erasure_runs):
    site.runtime["max_runs"] = 2
    workspace, now = site.workspace, utc_now()
    config = workspace.config
    with workspace.state.writing() as session:
        session.add(Order("web", "web", ("event",), "default", "user", dev=True).new_run(now))
        queue_rewrite(session, config, "web", "erase", now)
        first = next_run(session, config, now, ["web" if erasure_runs else "web/dev"], (), ())
        claim(session, config, first, now, early=False)
        assert next_run(session, config, now, None, (), ()) is None
