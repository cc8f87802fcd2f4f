"""Checks the notification channels' settings, and sends tests through them."""

import asyncio
from dataclasses import dataclass
from uuid import uuid4

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.config.problems import no_such
from watcherd.config.sections.alerts import EMAIL
from watcherd.errors import UsageError, WatcherdError
from watcherd.notify.channels import posting, sending
from watcherd.notify.channels.message import Envelope
from watcherd.notify.notice import Notice, Paragraph


@dataclass(frozen=True)
class Trial:
    channel: str
    status: str  # ok or failed
    message: str


async def try_channels(config: Config, only: str | None = None) -> list[Trial]:
    """Sends a test through each channel, or `only` that one.

    The test bypasses the outbox, and goes whichever events the channel has chosen.
    """
    names = sending.channel_names(config)
    if not names:
        raise WatcherdError("The config has no channel. Add an `email` or an `alerts` section.")
    if only and only not in names:
        raise UsageError(no_such("channel", only, dict.fromkeys(names)))
    return await asyncio.gather(*(_try(config, name) for name in ([only] if only else names)))


def check_channel(config: Config, name: str) -> str:
    """Checks that a channel's settings are well formed.

    It sends nothing, because no service offers a request that notifies nobody.
    """
    settings = config.alerts[name]
    posting.address(settings.url)
    sending.request_for(settings, _test(config))
    return f"Its {settings.type} settings are well formed. To send a test: watcherctl notify --test"


async def _try(config: Config, name: str) -> Trial:
    recipients = config.email.to if config.email and name == EMAIL else ()
    is_paging = name != EMAIL and config.alerts[name].type == "pagerduty"
    incident = f"test/{uuid4().hex}" if is_paging else None
    try:
        test = _test(config, incident, is_over=not is_paging)
        if refused := await sending.send(config, name, test, recipients):
            return Trial(name, "failed", sending.refusal_text(refused))
        if is_paging:
            await sending.send(config, name, _test(config, incident), ())
    except WatcherdError as error:
        return Trial(name, "failed", str(error))
    return Trial(
        name, "ok", "An alert was triggered and resolved." if is_paging else "It was sent."
    )


def _test(config: Config, incident: str | None = None, *, is_over: bool = True) -> Envelope:
    notice = Notice(
        event="test",
        tone="good" if is_over else "warning",
        title="A test from watcherd",
        blocks=(Paragraph(text="Someone ran `watcherctl notify --test`. Nothing is wrong."),),
        path="/",
        incident=incident,
    )
    return Envelope(uuid4().hex, [notice], utc_now(), config.http.url)
