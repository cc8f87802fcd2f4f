"""Composes notices as an email in text and HTML, and sends it through an SMTP server."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr

import aiosmtplib
from jinja2 import Environment, PackageLoader

from watcherd.config.sections.email import EmailConfig
from watcherd.contract.secrecy import blanked
from watcherd.notify.channels.message import Envelope, SendError
from watcherd.notify.channels.plain_text import as_text

_templates = Environment(
    loader=PackageLoader("watcherd.notify"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def compose(envelope: Envelope, sender: str, to: Sequence[str]) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    message["Subject"] = f"[watcherd] {envelope.subject}"
    message["From"] = sender
    message["To"] = ", ".join(to)
    message["Date"] = format_datetime(envelope.created_at)
    message["Message-ID"] = f"<{envelope.id}@{parseaddr(sender)[1].rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    texts = [as_text(notice, envelope.link(notice)) for notice in envelope.worst_first]
    message.set_content("\n\n\n".join(texts))
    html = _templates.get_template("email.html").render(envelope=envelope)
    message.add_alternative(html, subtype="html")
    return message


TIMEOUT_SECONDS = 20


@asynccontextmanager
async def connected(email: EmailConfig) -> AsyncIterator[aiosmtplib.SMTP]:
    server = f"{email.host}:{email.server_port}"
    password = email.password.reveal() if email.password else None
    client = aiosmtplib.SMTP(
        hostname=email.host,
        port=email.server_port,
        use_tls=email.security == "tls",
        # Left to itself the library goes on in clear text when STARTTLS is not offered.
        start_tls=email.security == "starttls",
        cert_bundle=str(email.ca_file) if email.ca_file else None,
        username=email.username.reveal() if email.username else None,
        password=password,
        timeout=TIMEOUT_SECONDS,
    )
    try:
        async with client:
            yield client
    except aiosmtplib.SMTPDataError as error:
        message = f"{server} refused the message: {error.code} {error.message}"
        raise SendError(message, retryable=error.code < 500) from None
    except (aiosmtplib.SMTPException, OSError, ValueError) as error:
        cause = blanked(str(error), [password or ""]).rstrip(".")
        raise SendError(
            f"Cannot send mail through {server}: {cause}."
            " Check the email section's host, port, security and login."
        ) from None


async def send(
    email: EmailConfig, message: EmailMessage, recipients: Sequence[str]
) -> dict[str, int]:
    """Sends a message, and returns the recipients that were refused, each with its reply code."""
    by_address = {parseaddr(recipient)[1]: recipient for recipient in recipients}
    async with connected(email) as client:
        try:
            refused, _ = await client.send_message(message, recipients=list(by_address))
        except aiosmtplib.SMTPRecipientsRefused as error:
            return {by_address[one.recipient]: one.code for one in error.recipients}
    return {by_address[address]: reply.code for address, reply in refused.items()}
