"""Sets up structured logs: coloured in a terminal, with priorities in journald, or as JSON."""

import logging
import os
import sys
from typing import Literal

from watcherd.contract.imports import hidden

with hidden("rich"):  # structlog would load 3 MB of it, for tracebacks that are never printed
    import structlog
    from structlog.typing import EventDict, Processor, WrappedLogger

LogFormat = Literal["auto", "json"]

_SYSLOG_PRIORITY = {"critical": 2, "error": 3, "warning": 4, "info": 6, "debug": 7}


def configure_logging(level: int = logging.INFO, style: LogFormat = "auto") -> None:
    shared: list[Processor] = [structlog.processors.add_log_level]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                # Plain tracebacks only: richer ones print local variables, secrets among them.
                structlog.processors.format_exc_info,
                *_renderers(style),
            ],
        )
    )
    # Libraries stay at WARNING: below that, they log signed URLs and headers.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("watcherd").setLevel(level)


def _renderers(style: LogFormat) -> list[Processor]:
    if style == "json":
        return [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.JSONRenderer(default=str),
        ]
    if _writes_to_journal():
        return [_journal_line]
    return [
        structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
        structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            sort_keys=False,
            pad_event_to=24,
            exception_formatter=structlog.dev.plain_traceback,
        ),
    ]


def _writes_to_journal() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _journal_line(logger: WrappedLogger, method: str, event: EventDict) -> str:
    priority, message = _SYSLOG_PRIORITY[event.pop("level")], event.pop("event")
    return f"<{priority}>{message} {structlog.processors.LogfmtRenderer()(logger, method, event)}"
