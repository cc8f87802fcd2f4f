"""Lists what needs a person's attention, the worst first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import func, select

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.contract.audit import AuditStatus, DayAudit
from watcherd.feeds.completeness import DayStatus
from watcherd.notify.notices.audit_blocks import verdict_text
from watcherd.notify.notices.periods import times_text
from watcherd.operations.overview.status import RECENT, Incident, OpenDay, Status
from watcherd.operations.workspace import Workspace
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import AuditRow, RunRow
from watcherd.text.wording import counted

_WARNINGS = ("late", "volume", "file", "audit")


@dataclass(frozen=True)
class Concern:
    tone: Literal["bad", "warning"]
    title: str
    detail: str
    path: str  # its page
    watcher: str | None = None
    since: datetime | None = None
    error: str = ""  # a run's, which may quote a hit, as `detail` never does


def concerns(workspace: Workspace, config: DeployedConfig, now: Status) -> list[Concern]:
    short = defaultdict(list)
    for day in now.open_days:
        if day.status != DayStatus.WAITING:
            short[day.watcher].append(day)
    errors = {watcher.name: watcher.error for watcher in now.watchers if watcher.error}
    shown_elsewhere = {("timed_out", name) for name in short} | {("connection", n) for n in errors}
    differing = _differing_audits(workspace, config)
    stale_verdicts = tuple(f"audit/{app}/day/" for app in differing)
    found = [
        *(
            Concern("bad", f"{name}: the last poll failed", error, f"/watchers/{name}", name)
            for name, error in errors.items()
        ),
        *(_short_days(name, days) for name, days in short.items()),
        *(
            _incident(workspace, config, now, incident)
            for incident in now.incidents
            if tuple(incident.key.split("/")[:2]) not in shown_elsewhere
            and not incident.key.startswith(stale_verdicts)
        ),
        *differing.values(),
        *_chores(now),
    ]
    return sorted(found, key=lambda concern: concern.tone != "bad")


def _short_days(name: str, days: list[OpenDay]) -> Concern:
    newest = days[-1]
    lack = f"lacks {times_text(newest.overdue)}" if newest.received else "has no delivery"
    has_fired = newest.status == DayStatus.PARTIAL
    detail = "It fired with what had come." if has_fired else "It timed out, and has not fired."
    if others := len(days) - 1:
        detail += f" {counted(others, 'earlier day is', 'earlier days are')} short too."
    return Concern(
        tone="warning" if all(day.status == DayStatus.PARTIAL for day in days) else "bad",
        title=f"{name}: {newest.date} {lack}",
        detail=detail,
        path=f"/watchers/{name}/days/{newest.date}",
        watcher=name,
        since=days[0].deadline,
    )


def _differing_audits(workspace: Workspace, config: DeployedConfig) -> dict[str, Concern]:
    """Builds a concern for each app whose recent audits differ.

    It reads the audits as they stand now, since an incident keeps the title that it opened with.
    """
    apps = [name for name, app in config.apps.items() if app.audit]
    query = select(AuditRow).where(AuditRow.app.in_(apps), AuditRow.status == AuditStatus.DIFFERS)
    days = defaultdict(list)
    with workspace.state.reading() as session:
        for row in session.scalars(query.where(AuditRow.day >= (utc_now() - RECENT).date())):
            days[row.app].append(row)
    found = {}
    for app, rows in days.items():
        newest, others = max(rows, key=lambda row: row.day), len(rows) - 1
        more = counted(others, "earlier day differs", "earlier days differ")
        found[app] = Concern(
            tone="warning",
            title=f"{app}: {newest.day} {verdict_text(DayAudit.model_validate(newest.report))}",
            detail=f"{more} too." if others else "",
            path=f"/apps/{app}/audit",
            watcher=config.audited_watcher(app),
            since=newest.audited_at,
        )
    return found


def _incident(
    workspace: Workspace, config: DeployedConfig, now: Status, incident: Incident
) -> Concern:
    """Turns an incident into a concern with a link to its page. Its key is EVENT/OWNER/WHAT."""
    event, owner, what, *_ = [*incident.key.split("/"), "", ""]
    watcher = config.audited_watcher(owner) if owner in config.apps else None
    detail, error, path = "", "", f"/apps/{owner}" if owner in config.apps else "/runs"
    if event in ("late", "timed_out", "volume"):
        watcher, path = owner, f"/watchers/{owner}/days/{what[:10]}"
    elif event in ("connection", "file"):
        watcher, path = owner, f"/watchers/{owner}"
    elif event == "store" and what == "stopped":
        detail = now.store_faults.get(owner, "")
    elif event in ("delivery", "store") and watcher:
        path = f"/watchers/{watcher}/days/{what[:10]}"
    elif event == "classification":
        path += "#classifications"
    elif event == "audit":
        path = f"/apps/{owner}/audit"
    elif event == "step" and (run := _last_failure(workspace, owner)):
        error, path = run.error or "", f"/runs/{run.id}"
    tone: Literal["bad", "warning"] = "warning" if event in _WARNINGS else "bad"
    return Concern(tone, incident.title, detail, path, watcher, incident.since, error)


def _last_failure(workspace: Workspace, owner: str) -> RunRow | None:
    newest = select(func.max(RunRow.id)).where(
        RunRow.status == RunStatus.FAILED, RunRow.lane.in_([owner, f"/{owner}"])
    )
    with workspace.state.reading() as session:
        return session.get(RunRow, session.scalar(newest) or 0)


def _chores(now: Status) -> Iterator[Concern]:
    if now.send_error:
        unsent = counted(now.unsent_messages, "message")
        yield Concern("bad", f"{unsent} cannot be sent", now.send_error, "")
    for app in now.undeployed_apps:
        detail = "Production runs the version before them."
        yield Concern("warning", f"{app} has undeployed edits", detail, f"/apps/{app}#versions")
    for rebuild in now.rebuilds:
        if rebuild.progress:
            title = f"{rebuild.app}: {counted(rebuild.left, 'date')} to rebuild after an upgrade"
            yield Concern("warning", title, rebuild.progress, "/runs")
