"""`watcherctl erase`, on the whole product."""

import shutil

from deltalake import DeltaTable

from tests.support.privacy import (
    DAY,
    ECID,
    EMAIL,
    VISITOR,
    cut_short,
    files_holding,
    her_hit,
    hit,
)
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period

PERIOD = Period(DAY)
DATES = ("--from", DAY, "--to", DAY)


def deliver(site, others):
    """Most of the hits are hers, and come first, so that the others' positions shift."""
    hers = [her_hit(PERIOD, n, post_evar5=EMAIL if n == 0 else "") for n in range(8)]
    rejects = [cut_short(her_hit(PERIOD, 8)), cut_short(hit(PERIOD, 9))]
    rest = [hit(PERIOD, 10 + n) for n in range(others)]
    write_delivery(site.feed, "shop", PERIOD, [*hers, *rejects, *rest], parts=2)


def test_no_file_holds_an_erased_visitor_and_a_resend_leaves_it_so(warm_site, mailbox):
    site, store = warm_site, warm_site.folder / "lake"
    site.watcher["frequency"] = "daily"
    site.app["connector"] = {"profile": {}}
    site.app["publish"] = {"copy": {"format": "text", "tables": ["raw", "event"]}}
    deliver(site, others=2)
    assert site.once()
    site.do("run", "web", *DATES, "--dev", "--process", "loader,event")
    # What time leaves behind: an old version, a table of an earlier name, a checkpoint, an
    # orphan, and a landed copy.
    shutil.copytree(store / "aa_tb_session", store / "aa_old_sessions")
    site.do("run", "web", *DATES, "--process", "visitor")
    DeltaTable(store / "aa_tb_event").create_checkpoint()
    [events, *_] = (store / "aa_tb_event").rglob("run*.parquet")
    shutil.copy(events, events.with_name("run9-part-orphan.parquet"))
    shutil.copytree(site.feed, store / "_watcherd/aa/landing/left")

    places = {path.split("/")[0] for path in files_holding(store)}
    tables = ("raw", "rejects", "event", "product", "session", "visitor", "xdm", "profile")
    assert places == {
        *(f"aa_tb_{name}" for name in tables),
        *("aa_old_sessions", "_dev", "_watcherd", "published"),
    }

    request = site.folder / "request.csv"
    request.write_text(
        f"Requests of March\n\nTicket;EVAR5\n7;{EMAIL.upper()}\n8;nobody@example.org\n"
    )
    shown = site.do("erase", "--column", "evar5", "--file", request, "--yes")

    counts = {
        line.split()[1]: line.split()[-2]
        for line in shown.splitlines()
        if DAY.isoformat() in line and line.startswith("web")
    }
    assert counts.items() >= {"aa_tb_raw": "8", "aa_tb_rejects": "1", "aa_tb_visitor": "1"}.items()
    assert "kept out of later loads: nobody@example.org" in shown
    assert files_holding(store) == set()
    assert files_holding(site.workspace.config.state_dir) == set()
    rows = site.json("query", "select page_name, raw_row from aa_tb_event order by 2")
    assert rows == [{"page_name": "page10", "raw_row": 0}, {"page_name": "page11", "raw_row": 1}]
    assert files_holding(store / "published", ["page10"])

    deliver(site, others=3)
    assert site.once()

    assert files_holding(store) == set()
    assert files_holding(store / "aa_tb_xdm", ["page12"])
    account = " ".join(mailbox.texts[-1].split())
    for line in ("Rows delivered 13", "Rejected -1", "Erased -9", "Events 3"):
        assert line in account
    assert "lost rows" not in account


def test_a_custom_field_stands_for_its_evar_even_a_hashed_one(warm_site, monkeypatch):
    site = warm_site
    monkeypatch.setenv("PEPPER", "pepper")
    site.watcher["frequency"] = "daily"
    site.app.update(product=False, session=False, visitor=False)
    site.app["privacy"] = {"hash": ["evar5"], "key": "${PEPPER}"}
    hits = [her_hit(PERIOD, 0, post_evar5=EMAIL), hit(PERIOD, 1)]
    write_delivery(site.feed, "shop", PERIOD, hits)
    assert site.once()

    assert "Found 1 visitor" in site.do("erase", "--column", "cust_field5", EMAIL, "--yes")
    write_delivery(site.feed, "shop", PERIOD, [*hits, hit(PERIOD, 2, post_evar5=EMAIL)])
    assert site.once()
    assert site.value("select list(post_pagename) from aa_tb_raw") == ["page1"]


def test_it_asks_first_and_a_dry_run_changes_nothing(site):
    assert "kept out of later loads" in site.do("erase", ECID, "--dry-run")
    refusal = site.ctl("erase", VISITOR)
    assert (refusal.code, "--yes" in refusal.err) == (2, True)
    assert site.json("runs") == []
    assert not list(site.folder.rglob("_erased"))
