"""Lists a config's channels, and sends an envelope through any of them."""

from collections.abc import Sequence

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.config.sections.alerts import EMAIL, ChannelConfig
from watcherd.notify.channels import pagerduty, posting, slack, webhook
from watcherd.notify.channels.message import Envelope


def channel_names(config: Config) -> list[str]:
    return [EMAIL, *config.alerts] if config.email else list(config.alerts)


async def send(
    config: Config, channel: str, envelope: Envelope, recipients: Sequence[str]
) -> dict[str, int]:
    """Sends an envelope through a channel, and returns refused recipients with reply codes."""
    if channel == EMAIL and config.email:
        # Imported here so that an idle daemon does not hold their libraries.
        from watcherd.notify.channels import email

        message = email.compose(envelope, config.email.sender, recipients)
        return await email.send(config.email, message, recipients)
    settings = config.alerts[channel]
    await posting.post(settings.url, request_for(settings, envelope))
    return {}


def request_for(settings: ChannelConfig, envelope: Envelope) -> posting.Post:
    if settings.type == "slack":
        return slack.request(envelope)
    if settings.type == "pagerduty":
        return pagerduty.request(settings, envelope)
    return webhook.request(settings, envelope, utc_now())


def refusal_text(refused: dict[str, int]) -> str:
    replies = ", ".join(f"{recipient} ({code})" for recipient, code in refused.items())
    return f"The mail server refused {replies}."
