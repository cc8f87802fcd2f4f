"""Reads what Adobe has said of the periods that a watcher lacks."""

from collections.abc import Collection
from datetime import date

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from watcherd.feeds.period import Period
from watcherd.state.queries import IS_LOADABLE
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DeliveryRow, InquiryRow, LoadRow


def inquiry_row(session: Session, name: str, period: Period) -> InquiryRow:
    if (row := session.get(InquiryRow, (name, period.key))) is None:
        session.add(row := InquiryRow(watcher=name, period=period.key, day=period.day))
        session.flush()
    return row


def inquiries(session: Session, name: str, first: date, last: date) -> list[InquiryRow]:
    query = select(InquiryRow).filter_by(watcher=name).where(InquiryRow.day.between(first, last))
    return list(session.scalars(query.order_by(InquiryRow.period)))


def damaged_periods(
    session: Session, name: str, apps: Collection[str], *conditions: ColumnElement[bool]
) -> set[str]:
    """Returns the periods, skipped ones aside, whose present files an app has found damaged."""
    query = (
        select(LoadRow.period)
        .join(DeliveryRow, DeliveryRow.period == LoadRow.period)
        .where(LoadRow.status == LoadStatus.DAMAGED, LoadRow.app.in_(apps))
        .where(DeliveryRow.watcher == name, IS_LOADABLE, *conditions)
        .where(LoadRow.fingerprint == DeliveryRow.fingerprint)
        .where(LoadRow.files_version.is_not_distinct_from(DeliveryRow.files_version))
    )
    return set(session.scalars(query))


def remarks(
    session: Session, name: str, first: date, last: date, damaged: Collection[str] = ()
) -> dict[str, str]:
    """Gives, by period, what Adobe says of those that have not arrived, and of the `damaged`."""
    rows = inquiries(session, name, first, last)
    if not rows:
        return {}
    deliveries = select(DeliveryRow).filter_by(watcher=name)
    in_span = DeliveryRow.day.between(rows[0].day, rows[-1].day)
    begun = {one.period: one for one in session.scalars(deliveries.where(in_span))}

    def is_current(row: InquiryRow) -> bool:
        delivery = begun.get(row.period)
        if delivery is None or row.period in damaged:
            return True
        return not (delivery.fingerprint or delivery.skip_reason or row.is_empty)

    return {row.period: text for row in rows if is_current(row) and (text := _remark(row))}


def _remark(row: InquiryRow) -> str:
    fault = row.fault and f"Adobe could not be asked{' again' if row.answer else ''}: {row.fault}"
    return " ".join(filter(None, (row.answer, row.request_note, fault)))
