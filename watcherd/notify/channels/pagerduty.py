"""Turns an incident's notice into an event of PagerDuty's Events API v2."""

import hashlib
import json
import re
from typing import Any

from watcherd.config.sections.alerts import PagerDutyConfig
from watcherd.notify.channels.message import Envelope, SendError
from watcherd.notify.channels.plain_text import details, shortened
from watcherd.notify.channels.posting import Post

LONGEST_KEY = 255
LONGEST_SUMMARY = 1024
LONGEST_DETAILS = 20_000  # far below an event's 512 KB, however it is escaped


def request(settings: PagerDutyConfig, envelope: Envelope) -> Post:
    [notice] = envelope.notices
    event: dict[str, Any] = {
        "routing_key": _routing_key(settings),
        "dedup_key": _dedup_key(f"{settings.source}/{notice.incident}"),
        "event_action": "resolve" if notice.resolves else "trigger",
    }
    if not notice.resolves:
        severity = "error" if notice.tone == "bad" else "warning"
        event["client"] = "watcherd"
        event["payload"] = {
            "summary": shortened(envelope.subject, LONGEST_SUMMARY),
            "source": settings.source,
            "severity": "info" if notice.event == "test" else severity,
            "timestamp": envelope.created_at.isoformat(),
            "class": notice.event,
            "custom_details": {"details": shortened(details(notice), LONGEST_DETAILS)},
        }
        if link := envelope.link(notice):
            event["links"] = [{"href": link, "text": "Open in the console"}]
    return Post(json.dumps(event).encode())


def _routing_key(settings: PagerDutyConfig) -> str:
    """Returns the routing key, after checking its form.

    PagerDuty would refuse a malformed key for good. Failing here instead keeps alerts waiting until
    the key is corrected.
    """
    key = settings.routing_key.reveal().strip()
    if not re.fullmatch(r"\S{32}", key):
        raise SendError("Its routing_key is not an integration key, which has 32 characters.")
    return key


def _dedup_key(key: str) -> str:
    encoded = key.encode()
    if len(encoded) <= LONGEST_KEY:
        return key
    digest = hashlib.sha256(encoded).hexdigest()
    return encoded[: LONGEST_KEY - len(digest)].decode(errors="ignore") + digest
