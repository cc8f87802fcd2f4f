"""The real job, with kill points. Run by spark-submit, or alone with a stand-in for Spark."""

import os
import re
import runpy
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from deltalake import DeltaTable

from tests.crashes import points
from tests.crashes.stand_in import run_spec_file
from watcherd_jobs import steps
from watcherd_jobs.lake import Lake, commit, upkeep
from watcherd_jobs.lake.merged_file import MergedFiles
from watcherd_jobs.publish.targets.folders import StoreFolder
from watcherd_jobs.publish.targets.postgres import Postgres


def main(spec_file):
    _note_other_writers()
    points.note_syncs()
    _surround_durable_steps()
    if points.orders()["mutation"] == "split_commit":
        _remove_and_add_in_two_commits()
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return runpy.run_module("watcherd_jobs.main", run_name="__main__")
    return run_spec_file(spec_file)


def _note_other_writers():
    """Every process of an earlier submit of this site, the JVM and its workers too."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            marks = process.environ()
            is_ours = marks.get(points.FOLDER_VARIABLE) == os.environ[points.FOLDER_VARIABLE]
            is_other = marks.get("WATCHERD_SUBMIT") not in (None, os.environ["WATCHERD_SUBMIT"])
            if is_ours and is_other and _is_a_job(process):
                points.note("orphan", " ".join(process.cmdline())[:200])


def _is_a_job(process):
    return not any(word.endswith("script.py") for word in process.cmdline())


def _surround_durable_steps():
    step, start = "start", steps._Report.start

    def note_step(report, name):
        nonlocal step
        step = name
        start(report, name)

    def surround(owner, attribute, name_of):
        points.surround(owner, attribute, lambda *arguments: f"{step}: {name_of(*arguments)}")

    steps._Report.start = note_step
    surround(Lake, "write", lambda _, table, *rest: f"file of {table}")
    surround(MergedFiles, "write", lambda _, sources: f"merged file of {sources[0].table}")
    surround(Lake, "write_bytes", _small_file)
    surround(Lake, "delete", lambda _, path: f"delete {_kind_of(path)}")
    surround(commit, "create_table_with_add_actions", lambda uri, *_: f"commit {_table_at(uri)}")
    surround(DeltaTable, "create_write_transaction", _commit)
    surround(upkeep, "vacuum", lambda table, *_: f"vacuum {_name_of(table.delta)}")
    surround(shutil, "copyfile", lambda *_: "draft of a file")
    surround(StoreFolder, "put", lambda _, file, path: f"put {Path(path).suffix}")
    surround(Postgres, "_copy", lambda *_: "COPY")
    surround(Postgres, "replace", lambda *_: "transaction in PostgreSQL")


def _small_file(_, path, content):
    if "/" in path:
        return f"write {_kind_of(path)}"
    return "result of its start" if b'"running"' in content else "result of its end"


def _commit(table, actions, *_):
    is_compaction = actions and not any(action.data_change for action in actions)
    return f"commit {_name_of(table)}{', compacted' if is_compaction else ''}"


def _kind_of(path):
    """Without the dates and random names that differ between runs."""
    return re.sub(r"^_watcherd/(aa/)?|/[^/]*\d.*", "", path)


def _name_of(table):
    return _table_at(table.table_uri)


def _table_at(uri):
    return re.search(r"(_dev/)?aa_tb_\w+", uri)[0]


def _remove_and_add_in_two_commits():
    append = commit._append

    def in_two(lake, table, old, new, *rest, **options):
        append(lake, table, old, [], *rest, **options)
        append(lake, lake.table(table.name), [], new, *rest, **options)

    commit._append = in_two


if __name__ == "__main__":
    sys.exit(main(sys.argv[-1]))
