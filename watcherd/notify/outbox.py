"""Sends what the outbox holds: at least once, in order, and each channel on its own."""

import asyncio
from datetime import datetime, timedelta

import structlog
from pydantic import TypeAdapter
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from watcherd.clock import back_off, utc_now
from watcherd.config.model import Config
from watcherd.config.sections.alerts import EMAIL
from watcherd.errors import WatcherdError, crash_text
from watcherd.notify.channels import sending
from watcherd.notify.channels.message import Envelope, SendError
from watcherd.notify.notice import Notice
from watcherd.state.database import State
from watcherd.state.tables import OutboxRow

FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=10)
UNDELIVERABLE_KEPT = timedelta(days=7)

log = structlog.get_logger(__name__)


class Courier:
    """Sends the outbox in the background, with a task for each channel.

    Only the process that holds the queue lock may use one.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._rounds: dict[str, asyncio.Task[None]] = {}

    async def tick(self, config: Config, *, early: bool = False) -> None:
        """Starts sending on each channel with a message due or, with `early`, with any waiting."""
        for channel in [name for name, task in self._rounds.items() if task.done()]:
            self._rounds.pop(channel).result()
        if expired := await self._state.read(_expired, config, utc_now()):
            await self._state.write(_forget, expired)
        due = await self._state.read(_due_channels, config, utc_now(), early)
        for channel in due - self._rounds.keys():
            one_round = _send_round(self._state, config, channel, early)
            self._rounds[channel] = asyncio.create_task(one_round, name=f"send to {channel}")

    async def finish(self) -> None:
        await asyncio.gather(*self._rounds.values())

    async def stop(self) -> None:
        for task in self._rounds.values():
            task.cancel()
        await asyncio.gather(*self._rounds.values(), return_exceptions=True)


async def send_outbox(state: State, config: Config, *, early: bool = False) -> None:
    courier = Courier(state)
    try:
        await courier.tick(config, early=early)
        await courier.finish()
    finally:
        await courier.stop()


def _expired(session: Session, config: Config, now: datetime) -> list[int]:
    """Finds old messages that will never be sent: they were refused, or their channel has gone."""
    is_stranded = OutboxRow.due_at.is_(None) | OutboxRow.channel.not_in(
        sending.channel_names(config)
    )
    is_old = OutboxRow.created_at < now - UNDELIVERABLE_KEPT
    return list(session.scalars(select(OutboxRow.id).where(is_stranded, is_old)))


def _due_channels(session: Session, config: Config, now: datetime, early: bool) -> set[str]:
    """Finds the channels that have a message to send now.

    It reads only the first row for each set of recipients, so it stays cheap however long a channel
    has been broken.
    """
    firsts = (
        select(func.min(OutboxRow.id))
        .where(OutboxRow.due_at.is_not(None), OutboxRow.channel.in_(sending.channel_names(config)))
        .group_by(OutboxRow.channel, OutboxRow.recipients)
    )
    due, behind = set(), set[tuple[str, str]]()
    for row in session.scalars(select(OutboxRow).where(OutboxRow.id.in_(firsts)).order_by("id")):
        owed = {(row.channel, one) for one in _recipients(config, row)}
        if (early or _is_due(row, now)) and owed - behind:
            due.add(row.channel)
        behind |= owed
    return due


def _recipients(config: Config, row: OutboxRow) -> list[str]:
    everyone = config.email.to if row.channel == EMAIL and config.email else [row.channel]
    return row.recipients or list(everyone)


def _is_due(row: OutboxRow, now: datetime) -> bool:
    return row.due_at is not None and row.due_at <= now


async def _send_round(state: State, config: Config, channel: str, early: bool) -> None:
    """Tries each of a channel's due messages once, in order.

    A recipient gets no message while an earlier one still waits for them. Other recipients are not
    held up.
    """
    behind: set[str] = set()
    for row in await state.read(_waiting, channel):
        owed, is_due = _recipients(config, row), early or _is_due(row, utc_now())
        if is_due and (ready := [one for one in owed if one not in behind]):
            owed = await _try_sending(state, config, row, owed, ready)
        behind.update(owed)


async def _try_sending(
    state: State, config: Config, row: OutboxRow, owed: list[str], ready: list[str]
) -> list[str]:
    """Sends a message to the `ready` recipients, and returns all for whom it still waits."""
    notices = TypeAdapter(list[Notice]).validate_json(row.notices)
    envelope = Envelope(row.message_id, notices, row.created_at, config.http.url)
    # Write before sending. If the disk is too full to record that a message was sent, it would
    # otherwise go out again every second.
    await state.write(_delay_before_sending, row.id)
    try:
        refused = await sending.send(config, row.channel, envelope, ready)
    except Exception as error:
        failure = _as_failure(error)
        await state.write(_postpone, row.id, row.recipients, failure)
        return owed if failure.retryable else []
    if len(refused) < len(ready):
        log.info("sent", channel=row.channel, subject=envelope.subject)
    left = [one for one in owed if one not in ready or refused.get(one, 500) < 500]
    if refused:
        failure = SendError(sending.refusal_text(refused), retryable=bool(left))
        await state.write(_postpone, row.id, left or list(refused), failure)
    elif left:
        await state.write(_readdress, row.id, left)
    else:
        await state.write(_forget, [row.id])
    return left


def _as_failure(error: Exception) -> SendError:
    if isinstance(error, WatcherdError):
        return error if isinstance(error, SendError) else SendError(str(error))
    # A message that cannot be rendered must not stop the daemon at every start.
    log.exception("sending crashed")
    return SendError(crash_text(error), retryable=False)


def _waiting(session: Session, channel: str) -> list[OutboxRow]:
    rows = select(OutboxRow).where(OutboxRow.channel == channel, OutboxRow.due_at.is_not(None))
    return list(session.scalars(rows.order_by(OutboxRow.id)))


def _forget(session: Session, row_ids: list[int]) -> None:
    session.execute(delete(OutboxRow).where(OutboxRow.id.in_(row_ids)))


def _delay_before_sending(session: Session, row_id: int) -> None:
    session.get_one(OutboxRow, row_id).due_at = utc_now() + FIRST_RETRY


def _readdress(session: Session, row_id: int, recipients: list[str]) -> None:
    row = session.get_one(OutboxRow, row_id)
    row.recipients, row.due_at = recipients, utc_now()


def _postpone(session: Session, row_id: int, recipients: list[str], failure: SendError) -> None:
    row = session.get_one(OutboxRow, row_id)
    row.recipients, row.error = recipients, f"{row.channel}: {failure}"
    row.failures += 1
    delay = max(failure.wait, back_off(row.failures, FIRST_RETRY, LONGEST_RETRY))
    row.due_at = utc_now() + delay if failure.retryable else None
    log.warning("not sent", channel=row.channel, cause=str(failure), will_retry=failure.retryable)
