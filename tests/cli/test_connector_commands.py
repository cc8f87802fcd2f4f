"""watcherctl dataflows and profile, where things go wrong."""

from tests.support.enriching import hit
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period


def test_dataflows_shows_rejects_and_failed_batches(warm_site, mailbox):
    site, entry = warm_site, {"target": "_acme.cabin", "source": "eVar1"}
    site.watcher["frequency"] = "daily"
    site.app |= {"product": False, "session": False, "visitor": False}
    site.app["connector"] = {
        "schema": {"fields": {"_acme.cabin": {"enum": ["coach"]}}},
        "mapping": [entry],
        "profile": {},
    }
    hits = [hit(post_evar1="coach"), hit(post_evar1="roof")]
    write_delivery(site.feed, "shop", Period.from_key("2026-03-02"), hits)
    assert site.once()
    assert mailbox.saying("1 hit broke the XDM schema")

    entry["source"] = "eVar2"
    assert "the feed has no column 'evar2'" in site.ctl("deploy", "web", "--yes").err
    assert site.ctl("run", "web", "--from", "2026-03-02", "--to", "2026-03-02", "--dev").code == 1
    day = site.folder / "lake/aa_tb_profile/event_date=2026-03-02"
    day.rename(site.folder / "moved")
    day.touch()
    assert site.ctl("run", "web", "--from", "2026-03-02", "--to", "2026-03-02").code == 1

    (flow,) = site.json("dataflows")
    assert [batch["status"] for batch in flow["batches"]] == ["failed", "ingested"]
    records = [flow[f"records_{what}"] for what in ("received", "ingested", "failed", "in_profile")]
    assert records == [2, 1, 1, 1]
    assert flow["errors"]["rejected: _acme.cabin is not one of coach"] == 1
    assert [event["_acme"] for event in flow["preview"]] == [{"cabin": "coach"}]
    assert site.json("dataflows", "--to", "2020-01-01", "--preview", 0)[0]["batches"] == []

    day.unlink()
    (site.folder / "moved").rename(day)
    assert site.json("profile", "aaid", "0000000000000009-0000000000000001")["events_found"] == 1
    assert "Did you mean 'ECID'?" in site.ctl("profile", "ECIDs", "1").err
    assert "no event under ECID 1" in site.ctl("profile", "ECID", "1").err
