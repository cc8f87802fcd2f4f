"""Turns notices into a Slack message."""

import html
import json
from collections.abc import Iterator
from typing import Any

from watcherd.notify.channels.message import Envelope
from watcherd.notify.channels.plain_text import fixed_width, shortened
from watcherd.notify.channels.posting import Post
from watcherd.notify.notice import Notice, Paragraph

MOST_BLOCKS = 50
# Slack refuses messages of about 13,000 characters, though it documents more.
MOST_CHARACTERS = 10_000
LONGEST_TEXT = 3000
_EMOJI = {"good": "white_check_mark", "warning": "warning", "bad": "rotating_light"}

Json = dict[str, Any]


def request(envelope: Envelope) -> Post:
    """Builds the request for a Slack message.

    All text goes in rich text elements, where Slack interprets no markup and no mention.
    """
    notices = envelope.worst_first
    shown = notices[:MOST_BLOCKS]
    blocks = [_block(n, envelope.link(n), MOST_CHARACTERS // len(shown)) for n in shown]
    summary = html.escape(shortened(envelope.subject, 300), quote=False)
    message = {"text": summary, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
    return Post(json.dumps(message).encode())


def _block(notice: Notice, link: str | None, room: int) -> Json:
    title = shortened(notice.title, min(room, 300))
    heading: Json = {"type": "link", "url": link} if link else {"type": "text"}
    heading |= {"text": title, "style": {"bold": True}}
    emoji = {"type": "emoji", "name": _EMOJI[notice.tone]}
    elements = [{"type": "rich_text_section", "elements": [emoji, _text(" "), heading]}]
    room -= len(title)
    for kind, text in _pieces(notice):
        if text and room > 0:
            text = shortened(text, min(room, LONGEST_TEXT))
            elements.append({"type": kind, "elements": [_text(text)]})
            room -= len(text)
    return {"type": "rich_text", "elements": elements}


def _pieces(notice: Notice) -> Iterator[tuple[str, str]]:
    for block in notice.blocks:
        if isinstance(block, Paragraph):
            yield "rich_text_section", block.text
        else:
            yield "rich_text_section", block.caption
            yield "rich_text_preformatted", fixed_width(block)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
