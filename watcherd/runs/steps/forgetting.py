"""Removes from the state and the runs' folders every text that may quote a hit.

An error can quote any value, changed by any expression, so no search would find them all. What is
known to hold none stays: figures, the loader's causes, and a log's lines of progress.
"""

import re
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import structlog
from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import ColumnElement, event, func, select
from sqlalchemy.orm import Session

from watcherd.contract.audit import AuditStatus, DayAudit
from watcherd.contract.platform import PlatformBatch
from watcherd.contract.result import StepStatus
from watcherd.notify.notice import Notice, Paragraph, Verbatim
from watcherd.runs.spark.log_file import log_path
from watcherd.state.database import BUSY_SECONDS
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import AuditRow, OutboxRow, PlatformBatchRow, RunRow, StepRow

log = structlog.get_logger(__name__)

REMOVED_CAUSE = "An erasure removed the cause, which may have quoted a hit. A retry gives it anew."
_REMOVED_LINES = b"[an erasure removed lines here]\n"
_OWN_NOTE = rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC watcherd: "
_PROGRESS = re.compile(_OWN_NOTE + rb"|\d\d:\d\d:\d\d INFO [\w:.-]+: ")
_SUBMIT_STARTS = re.compile(_OWN_NOTE + rb"run \d+ of \S+ starts")
_KEPT_FILES = ("log.txt", "spec.json")


def forget_quotes(session: Session, erasing: RunRow) -> None:
    """Removes every text that may quote a hit, after an erasure or a scrub.

    It covers every app's runs, since an app can read another's tables and a script any.
    """
    database = Path(session.get_bind().engine.url.database or "")
    _forget_errors(session)
    _forget_audits_failures(session)
    _forget_audited_items(session)
    _forget_platforms_reasons(session)
    _forget_waiting_notices(session)
    _clear_run_folders(session, database.parent / "runs", erasing)
    event.listen(session, "after_commit", partial(_drop_free_space, database), once=True)


def _forget_errors(session: Session) -> None:
    # A partial step's error is the loader's, and names only files and row numbers.
    may_quote = (StepRow.error != REMOVED_CAUSE) & (StepRow.status != StepStatus.PARTIAL)
    for run in session.scalars(select(RunRow).where(RunRow.steps.any(may_quote))).all():
        for step in run.steps:
            if step.error and step.status != StepStatus.PARTIAL:
                step.error = REMOVED_CAUSE
        run.error = "\n".join(step.error for step in run.steps if step.error)


def _forget_audits_failures(session: Session) -> None:
    """Blanks the cause in each audit report that has no comparisons.

    That cause is its step's error, which release 0.1.0 did not redact.
    """
    for row in session.scalars(select(AuditRow).filter_by(status=AuditStatus.NOT_AUDITED)):
        if row.report and not row.report["comparisons"]:
            row.report = row.report | {"failures": [REMOVED_CAUSE]}


def _forget_audited_items(session: Session) -> None:
    for row in session.scalars(select(AuditRow)):
        if row.report and any(one["largest"] for one in row.report.get("breakdowns", ())):
            row.report = DayAudit.model_validate(row.report).without_items().model_dump(mode="json")


def _forget_platforms_reasons(session: Session) -> None:
    has_errors = func.json_array_length(PlatformBatchRow.batch, "$.errors") > 0
    for row in session.scalars(select(PlatformBatchRow).where(has_errors)):
        row.batch = PlatformBatch.model_validate(row.batch).without_hits().model_dump(mode="json")


def _forget_waiting_notices(session: Session) -> None:
    for row in session.scalars(select(OutboxRow)):
        notices = TypeAdapter(list[Notice]).validate_json(row.notices)
        row.notices = to_json([_without_cause(one.without_hits()) for one in notices]).decode()


def _without_cause(notice: Notice) -> Notice:
    """Takes the error and the log out of a failed run's notice that release 0.1.0 wrote.

    Later releases only name the command that shows them.
    """
    commands = [block for block in notice.blocks if isinstance(block, Verbatim)]
    retries = [one for one in commands if one.text.startswith("watcherctl retry")]
    if not retries or any(one.text.startswith("watcherctl logs") for one in commands):
        return notice
    return notice.model_copy(update={"blocks": (Paragraph(text=REMOVED_CAUSE), *retries)})


def _clear_run_folders(session: Session, runs: Path, erasing: RunRow) -> None:
    """Cuts each run's log, and deletes its other files that may hold hits.

    It goes by folder, since a lost or restored state leaves folders that have no run.
    """

    def ids(*conditions: ColumnElement[bool]) -> set[str]:
        return set(map(str, session.scalars(select(RunRow.id).where(*conditions))))

    running = ids(RunRow.status == RunStatus.RUNNING, RunRow.id != erasing.id)
    # A cluster's application is ended by files in its folder, and a script's files are its own.
    keeps_files = ids(RunRow.left_running | RunRow.app.is_(None))
    for folder in runs.glob("*/"):
        if folder.name in running:
            continue
        _cut_log(log_path(folder), keep_last_submit=folder.name == str(erasing.id))
        for path in folder.iterdir() if folder.name not in keeps_files else ():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name not in _KEPT_FILES:  # such as a JVM's crash report or heap dump
                path.unlink(missing_ok=True)


def _cut_log(path: Path, *, keep_last_submit: bool) -> None:
    """Cuts a run's log down to its lines of progress.

    The erasing submit has read only what was left, so with `keep_last_submit` its errors stay.
    """
    with suppress(FileNotFoundError):
        lines, kept = path.read_bytes().splitlines(keepends=True), list[bytes]()
        starts = [number for number, line in enumerate(lines) if _SUBMIT_STARTS.match(line)]
        end = starts[-1] if keep_last_submit and starts else len(lines)
        for line in lines[:end]:
            if _PROGRESS.match(line):
                kept.append(line)
            elif kept[-1:] != [_REMOVED_LINES]:
                kept.append(_REMOVED_LINES)
        if kept != lines[:end]:
            path.write_bytes(b"".join(kept + lines[end:]))


def _drop_free_space(database: Path, _: Session) -> None:
    """Vacuums the state, since SQLite may keep deleted text, such as sent messages, in its file."""
    try:
        with closing(sqlite3.connect(database, timeout=BUSY_SECONDS)) as connection:
            connection.execute("VACUUM")
    except sqlite3.Error as error:
        log.error("the state's deleted text stays until the next erasure", cause=str(error))
