"""Conditions on deliveries and runs that many queries share."""

from watcherd.state.tables import DayRow, DeliveryRow, RunRow

IS_LOADABLE = DeliveryRow.fingerprint.is_not(None) & DeliveryRow.skip_reason.is_(None)
ON_ITS_DAY = (DayRow.watcher == DeliveryRow.watcher) & (DayRow.day == DeliveryRow.day)
IS_UNFINISHED = RunRow.due_at.is_not(None) | (RunRow.status == "running")
