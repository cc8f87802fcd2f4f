"""An erasure reaches or names every copy that watcherd made, beside the tables."""

import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.crashes.stand_in import use_stand_in
from tests.support.privacy import DAY, EMAIL, VISITOR, cut_short, files_holding, her_hit, hit
from tests.support.site import eventually, free_port
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.runs.spark.scratch import clear_abandoned, held_folder, scratch_folder
from watcherd.runs.steps.forgetting import REMOVED_CAUSE

PERIOD = Period(DAY)
DATES = ("--from", DAY, "--to", DAY)


@pytest.fixture
def shop(site):
    """Has a day with her and one other visitor delivered, and needs no JVM."""
    use_stand_in(site)
    site.watcher["frequency"] = "daily"
    site.app.update(product=False, session=False, visitor=False)
    write_delivery(
        site.feed, "shop", PERIOD, [her_hit(PERIOD, 0, post_evar5=EMAIL), hit(PERIOD, 1)]
    )
    return site


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def not_erased(site, *options):
    shown = " ".join(site.do("erase", VISITOR, "--dry-run", *options).split())
    return shown.partition("Not reached")[0].split("Not erased: ")[1:]


def test_a_joins_error_that_quotes_her_is_gone(warm_site, mailbox):
    site, state = warm_site, warm_site.workspace.config.state_dir
    site.watcher["frequency"] = "daily"
    site.settings["email"]["port"] = free_port()  # so that the notice waits in the outbox
    (site.feed / "crm.csv").write_text(f"id,segment\n{EMAIL},a\n{EMAIL},b\n")
    join = {"type": "left", "dataset": "crm.csv", "alias": "crm", "left": "post_evar5"}
    site.app.update(product=False, session=False, visitor=False)
    site.app["event"] = {"joins": [join | {"right": "id", "connection": "drop"}]}
    write_delivery(
        site.feed, "shop", PERIOD, [her_hit(PERIOD, 0, post_evar5=EMAIL), hit(PERIOD, 1)]
    )
    assert not site.once()
    assert files_holding(state) == {"watcherd.db"}
    assert files_holding(site.folder / "lake/_watcherd/aa/results")

    site.do("erase", "--column", "evar5", EMAIL, "--yes")

    assert files_holding(state) == files_holding(site.folder / "lake") == set()
    assert site.json("runs")[-1]["error"] == REMOVED_CAUSE
    site.settings["email"] = mailbox.settings
    site.once()
    assert any("several matches for a key" in text for text in mailbox.texts)
    assert not any(EMAIL in text for text in mailbox.texts)


def test_what_spark_printed_or_dumped_is_gone_and_the_progress_stays(shop):
    script, state = shop.folder / "spark-submit", shop.workspace.config.state_dir
    quiet = script.read_text()
    noise = f'echo "09:00:00 INFO event: started"\necho "ERROR: {EMAIL}" | tee hs_err_pid1.log\n'
    script.write_text(quiet.replace("export", noise + "export"))
    assert shop.once()
    script.write_text(quiet)
    shutil.copytree(state / "runs/1", state / "runs/700")  # as a lost state leaves
    with closing(sqlite3.connect(state / "watcherd.db")) as database:
        database.executescript(
            f"PRAGMA secure_delete = OFF; CREATE TABLE sent AS SELECT '{EMAIL * 9000}' AS text;"
            "DROP TABLE sent"
        )
    assert len(files_holding(state)) == 5

    shop.do("erase", VISITOR, "--yes")

    assert files_holding(state) == set()
    lines = shop.do("logs", 1).splitlines()
    assert lines[1:3] == ["09:00:00 INFO event: started", "[an erasure removed lines here]"]


def test_a_damaged_deliverys_cause_never_quotes_her_and_so_stays(shop):
    rows = [hit(PERIOD, 0), *(cut_short(her_hit(PERIOD, n)) for n in range(11))]
    write_delivery(shop.feed, "shop", PERIOD, rows)
    assert not shop.once()
    assert files_holding(shop.workspace.config.state_dir) == set()
    shop.do("erase", VISITOR, "--yes")
    assert "max_rejects" in shop.json("runs")[-1]["error"]


@pytest.mark.parametrize(
    ("change", "has_notes"),  # release 0.1.0 wrote none
    [("path", True), ("path", False), ("no app", True), ("no app", False), ("prefix", True)],
)
def test_a_copy_that_the_config_has_left_is_named_until_it_is_deleted(shop, change, has_notes):
    shop.app["publish"] = {"out": {"path": "first", "tables": ["event"]}}
    assert shop.once()
    assert not_erased(shop) == []
    if change == "no app":
        shop.settings["apps"] = {"other": {"watcher": "shop", "store": "lake", "prefix": "bb"}}
    else:
        moved = {"publish": {"out": {"path": "second", "tables": ["event"]}}}
        shop.app.update(moved if change == "path" else {"prefix": "bb"})
        shop.do("deploy", "web", "--yes")
    if has_notes:
        shutil.rmtree(shop.workspace.config.state_dir)
    else:
        shutil.rmtree(shop.folder / "lake/_watcherd/aa/copies")
        shutil.rmtree(shop.workspace.config.state_dir / "runs")

    [note] = not_erased(shop)
    assert note.startswith(f"the copy of aa_tb_event in file://{shop.folder}/lake/first.")
    shutil.rmtree(shop.folder / "lake/first")
    assert not_erased(shop) == []


def test_a_renamed_target_loses_a_date_that_only_she_had(shop):
    write_delivery(shop.feed, "shop", PERIOD, [her_hit(PERIOD, 0)])
    shop.app["publish"] = {"out": {"path": "first"}}
    assert shop.once()
    assert files_holding(shop.folder / "lake/first")
    shop.app["publish"] = {"renamed": {"path": "first"}}
    shop.do("deploy", "web", "--yes")
    assert "Not erased" not in shop.do("erase", VISITOR, "--yes")
    assert files_holding(shop.folder / "lake") == set()


def test_a_warehouse_is_erased_and_its_former_schema_and_server_are_named(shop, postgres):
    entry = shop.settings["connections"]["rds"] = dict(postgres.entry)
    target = {"connection": "rds", "schema": postgres.schema, "tables": ["event"]}
    shop.app["publish"] = {"out": target}
    assert shop.once()
    assert "Not erased" not in shop.do("erase", VISITOR, "--yes")
    assert postgres("SELECT page_name FROM aa_tb_event") == [("page1",)]
    server = f"PostgreSQL {entry['host']}:{entry['port']}/{entry['database']}"
    named = f"the copy of aa_tb_event in schema {postgres.schema} on {server}."

    entry["database"] = "another"
    [note] = not_erased(shop)
    assert note.startswith(named)
    entry["database"], target["schema"] = postgres.entry["database"], "another"
    shop.do("deploy", "web", "--yes")
    [note] = not_erased(shop)
    assert note.startswith(named)


@pytest.mark.parametrize("forgotten", ["runs", "stores"])
def test_a_store_that_an_app_has_left_is_named(shop, forgotten):
    assert shop.once()
    shop.settings["stores"]["lake"]["location"] = "elsewhere"
    state = shop.workspace.config.state_dir
    shutil.rmtree(state / forgotten)
    with closing(sqlite3.connect(state / "watcherd.db")) as database:
        database.executescript("DELETE FROM apps")
    [note] = not_erased(shop)
    assert note.startswith(f"the aa_ tables in file://{shop.folder}/lake.")


def test_what_a_vanished_apps_first_load_left_is_named(shop):
    shutil.copytree(shop.feed, shop.folder / "lake/_watcherd/zz/landing/left")
    [note] = not_erased(shop)
    assert note.startswith(f"file://{shop.folder}/lake/_watcherd/zz/landing,")


SPILLS = f'echo {EMAIL} | tee "$TMPDIR/spool" > "${{SPARK_LOCAL_DIRS##*,}}/shuffle"\n'


@pytest.mark.parametrize("chosen_in", [None, "conf", "environment", "defaults"])
def test_a_killed_submits_scratch_is_cleared(shop, temporary, monkeypatch, chosen_in):
    disks = [temporary.with_name(name) for name in ("disk1", "disk2")]
    chosen = ",".join(map(str, disks))
    if chosen_in == "conf":
        shop.runtime["conf"] = {"spark.local.dir": chosen}
    elif chosen_in == "environment":
        monkeypatch.setenv("SPARK_LOCAL_DIRS", chosen)
    elif chosen_in == "defaults":
        (shop.folder / "spark-defaults.conf").write_text(f"spark.local.dir  {chosen}\n")
        monkeypatch.setenv("SPARK_CONF_DIR", str(shop.folder))
    shop.use_script_as_spark_submit(f"{SPILLS}echo $SPARK_LOCAL_DIRS > {shop.folder}/d\nkill -9 $$")
    assert not shop.once()
    used = [Path(one).parent for one in (shop.folder / "d").read_text().strip().split(",")]
    assert used == (disks if chosen_in else [temporary])
    assert [path for parent in (temporary, *used) for path in parent.iterdir()] == []


def test_recovery_clears_the_scratch_of_a_killed_daemons_submit(shop, temporary, monkeypatch):
    shop.use_script_as_spark_submit(f"{SPILLS}exec sleep 100")
    daemon = shop.start_daemon()
    eventually(lambda: len(files_holding(temporary)) == 2)
    daemon.kill()
    daemon.wait()
    clear_abandoned(temporary)
    assert len(files_holding(temporary)) == 2  # its Spark still runs

    monkeypatch.setattr(tempfile, "tempdir", str(shop.folder))
    use_stand_in(shop)
    assert shop.once()
    assert list(temporary.iterdir()) == []


def test_real_spark_keeps_its_files_in_our_folder(site, temporary):
    site.watcher["frequency"] = "daily"
    site.deliver(PERIOD)
    daemon = site.start_daemon()
    [blocks] = eventually(lambda: list(temporary.glob("watcherd-scratch-*/blockmgr-*")))
    [java] = [one for one in psutil.Process(daemon.pid).children() if one.name() == "java"]
    os.kill(java.pid, signal.SIGKILL)
    eventually(lambda: not blocks.parent.exists())


def test_a_new_scratch_folder_clears_only_the_abandoned_ones(temporary):
    (temporary / "anothers").mkdir()
    with held_folder(temporary) as abandoned:  # as a killed query or `load` leaves it
        (abandoned / "spill").write_text(EMAIL)
    with scratch_folder() as held, scratch_folder() as new:
        assert set(temporary.iterdir()) == {temporary / "anothers", held, new}
