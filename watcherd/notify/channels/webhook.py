"""Turns a notice into JSON, signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
from datetime import datetime

from watcherd.config.sections.alerts import WebhookConfig
from watcherd.notify.channels.message import Envelope, SendError
from watcherd.notify.channels.plain_text import details
from watcherd.notify.channels.posting import Post

_ENCODED = "whsec_"


def request(settings: WebhookConfig, envelope: Envelope, now: datetime) -> Post:
    [notice] = envelope.notices
    action = "resolve" if notice.resolves else "trigger" if notice.incident else "inform"
    payload = {
        "type": f"{notice.event}.{action}",
        "timestamp": envelope.created_at.isoformat(),
        "data": {
            "event": notice.event,
            "action": action,
            "incident": notice.incident,
            "tone": notice.tone,
            "title": notice.title,
            "text": details(notice),
            "url": envelope.link(notice),
        },
    }
    body, timestamp = json.dumps(payload).encode(), str(int(now.timestamp()))
    signature = hmac.digest(_key(settings), f"{envelope.id}.{timestamp}.".encode() + body, "sha256")
    return Post(
        body,
        {
            "webhook-id": envelope.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        },
    )


def _key(settings: WebhookConfig) -> bytes:
    secret = settings.secret.reveal()
    try:
        key = secret.encode()
        if secret.startswith(_ENCODED):
            key = base64.b64decode(secret.removeprefix(_ENCODED), validate=True)
    except ValueError:
        raise SendError(f"Its secret starts with {_ENCODED}, but Base64 does not follow.") from None
    if not key:
        raise SendError("Its secret is empty.")
    return key
