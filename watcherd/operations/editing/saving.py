"""Saves a definition in the config file, and puts a new app, a watcher or a job into use."""

import asyncio
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import structlog
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.file.diffs import diff_of
from watcherd.config.file.editing import Draft, ReadOnlyError, SharedValueError
from watcherd.config.model import EditedConfig
from watcherd.config.rules.references import broken_references
from watcherd.config.sections.apps import AppConfig
from watcherd.errors import ConfigError, WatcherdError
from watcherd.operations.editing.checks import check_app
from watcherd.operations.editing.entries import Entry, Kind, Lock, Settings, lock_of, read_only_lock
from watcherd.operations.editing.guards import Edit, guarded
from watcherd.operations.editing.names import refuse_slow_regexes
from watcherd.operations.editing.refusals import (
    ForbiddenEditError,
    SettingFault,
    WrongDefinitionError,
)
from watcherd.operations.workspace import Workspace
from watcherd.runs import deployments
from watcherd.text.wording import listed
from watcherd.watching.ledger import refuse_changed_identities

_NO_DIFF = (
    " No diff is shown, since the lines that change also hold other sections, and perhaps a secret."
)
_one_at_a_time = threading.Lock()

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Proposal:
    kind: Kind
    name: str
    definition: Settings
    key: str | None  # of the version that was edited; None for a new entry


@dataclass(frozen=True)
class Checked:
    """Describes a valid change, and whether it has been saved."""

    saved: bool
    message: str
    key: str | None  # for the next save
    diff: str | None  # empty if nothing changes; None if it might show a secret
    locked: Lock | None
    goes_live: bool  # it takes effect when it is saved, so the save must agree to that
    effects: list[str]
    unchecked: tuple[str, ...]


async def check(workspace: Workspace, proposal: Proposal) -> Checked:
    """Makes every check of a save, and gives its diff. Nothing is changed."""
    edit, draft = await asyncio.to_thread(_drafted, workspace.config.path, proposal)
    lock, goes_live = lock_of(edit.after, edit.new), edit.is_new or proposal.kind != "app"
    if goes_live and not lock:
        await workspace.state.read(_refuse_misfit, _in_use_with(workspace.config, edit), edit)
    unchecked = await check_app(edit) if proposal.kind == "app" else ()
    if proposal.kind == "watcher":
        await refuse_slow_regexes(edit.after.watchers[proposal.name])
    diff = await asyncio.to_thread(diff_of, edit.old.file, draft)
    message = "The change is valid. Nothing was saved." + (_NO_DIFF if diff is None else "")
    effects = list(_effects(edit))
    return Checked(False, message, proposal.key, diff, lock, goes_live, effects, unchecked)


async def save(workspace: Workspace, proposal: Proposal, *, go_live: bool) -> Checked:
    """Checks a definition, and saves it. An app that exists is never deployed by this."""
    checked = await check(workspace, proposal)
    if checked.locked:
        raise _locked_out(checked.locked, checked)
    if checked.diff == "":
        return replace(checked, message="Nothing has changed.")
    if checked.goes_live and not go_live:
        text = " ".join([*checked.effects, "To agree, send go_live: true. Nothing was saved."])
        raise WrongDefinitionError([SettingFault((), text)])
    try:
        edit = await asyncio.to_thread(_write, workspace.config.path, proposal)
    except ReadOnlyError:
        raise _locked_out(read_only_lock(workspace.config.path), checked) from None
    log.info("definition saved", kind=proposal.kind, name=proposal.name)
    if checked.goes_live:
        if proposal.kind == "app":
            definition = edit.after.apps[proposal.name].definition
            await workspace.state.write(_deploy_first, proposal.name, definition)
        workspace.config = _in_use_with(workspace.config, edit)
    ending = "and live" if checked.goes_live else "and not deployed"
    message = f"The {proposal.kind} {proposal.name} is saved, {ending}."
    return replace(checked, saved=True, message=message, key=edit.new.key)


def _drafted(path: Path, proposal: Proposal) -> tuple[Edit, Draft]:
    old = Entry.read(path, proposal.kind, proposal.name)
    old.file.config()
    if old.key != proposal.key:
        raise WatcherdError(_conflict(old, proposal))
    edit = guarded(old, proposal.definition)
    try:
        return edit, old.file.with_value(old.keys, edit.new.own)
    except SharedValueError as error:
        raise ForbiddenEditError([SettingFault((), str(error))]) from None


def _write(path: Path, proposal: Proposal) -> Edit:
    """Makes the edit again and saves it, since the file may have changed during the checks."""
    with _one_at_a_time:
        edit, draft = _drafted(path, proposal)
        if lock := lock_of(edit.after, edit.new):
            raise ForbiddenEditError([SettingFault((), lock.text)])
        draft.save()
    return edit


def _conflict(entry: Entry, proposal: Proposal) -> str:
    subject = f"{entry.kind} '{entry.name}'"
    if proposal.key is None:
        return f"There already is the {subject}. Choose another name, or send its key to change it."
    change = "been removed" if entry.key is None else "changed"
    return f"The {subject} has {change} since you read it, so nothing was saved. Read it again."


def _locked_out(lock: Lock, checked: Checked) -> ForbiddenEditError:
    text = lock.text + (_NO_DIFF if checked.diff is None else "")
    return ForbiddenEditError([SettingFault((), text)], checked.diff)


def _in_use_with(in_use: EditedConfig, edit: Edit) -> EditedConfig:
    """Puts one entry into the daemon's config. The file's other edits still wait for a reload."""
    section, name = edit.new.keys
    entry = getattr(edit.after, section)[name]
    return in_use.model_copy(update={section: getattr(in_use, section) | {name: entry}})


def _refuse_misfit(session: Session, config: EditedConfig, edit: Edit) -> None:
    """Refuses an entry that fits the file, but not the state or what the daemon is running."""
    name = edit.new.name
    if edit.new.kind == "app" and deployments.live_version(session, name):
        text = f"An app called '{name}' was deployed before, and would run. Choose another name."
        raise WrongDefinitionError([SettingFault((), text)])
    try:
        refuse_changed_identities(session, config)
    except ConfigError as error:
        old, new = edit.old.own or {}, edit.new.own
        keys = (k for k in ("report_suite", "frequency", "timezone") if old.get(k) != new.get(k))
        raise WrongDefinitionError([SettingFault(tuple(keys)[:1], str(error))]) from None
    for _, message in broken_references(deployments.production(session, config)):
        raise WatcherdError(
            f"This fits the config file, but not what is running: {message}"
            " Deploy the app or reload the daemon first. Nothing was saved."
        )


def _deploy_first(session: Session, app: str, definition: str) -> None:
    if not deployments.live_version(session, app):
        deployments.add_version(session, app, definition, utc_now())


def _effects(edit: Edit) -> Iterator[str]:
    """Says what a save would set going."""
    name, before, after = edit.new.name, edit.before, edit.after
    if edit.new.kind == "watcher":
        state = "is polled" if after.watchers[name].active else "is not polled"
        yield f"The watcher {name} goes live when it is saved, and {state} from then on."
        if apps := list(after.apps_of(name)):
            yield f"It feeds {listed(apps)}."
        elif edit.is_new:
            yield "No app loads its deliveries yet."
    elif edit.new.kind == "job":
        yield f"The job {name} goes live when it is saved."
        for other in after.apps:
            if before.loading_job(other) and not after.loading_job(other):
                yield f"No job will load {other} when its watcher fires."
            for process in sorted(before.prompt_processes(other) - after.prompt_processes(other)):
                yield f"The {process} process of {other} will wait for a set time, or a person."
    elif edit.is_new:
        app = after.apps[name]
        yield f"The app {name} is deployed when it is saved, and writes in the store {app.store}."
        if app.watcher:
            yield f"It loads the deliveries of {app.watcher}."
        if app.publish:
            yield f"It publishes to {listed(list(app.publish))}."
    else:
        old, app = before.apps[name], after.apps[name]
        keys = sorted(AppConfig.UNVERSIONED - {"extends", "without"})
        if changed := [key for key in keys if getattr(old, key) != getattr(app, key)]:
            yield f"The change of {listed(changed, len(changed))} needs no deploy."
