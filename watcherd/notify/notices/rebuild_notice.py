"""Writes the notice that an upgrade has outdated an app's stored dates."""

from collections.abc import Sequence
from datetime import timedelta

from watcherd.notify.notice import Block, Notice, Paragraph, Verbatim
from watcherd.text.wording import counted


def rebuild_notice(
    app: str,
    *,
    dates: int,
    hits: int | None,
    batch_days: int,
    duration: timedelta | None,
    others: Sequence[tuple[str, Sequence[str]]],
) -> Notice:
    """Writes the notice that says how much will be rebuilt.

    `others` covers the dates that will not be: a sentence for each case, with any commands that
    rebuild them.
    """
    blocks: list[Block] = [Paragraph(text="This release corrects rules that build the tables.")]
    title = f"{app}: stored dates were built under older rules"
    if dates:
        title = f"{app}: rebuilding {counted(dates, 'date')} under corrected rules"
        size = f" with {counted(hits, 'hit')}" if hits else ""
        pace = f" At the app's recent pace that takes about {duration}." if duration else ""
        work = (
            f"{counted(dates, 'date')}{size} will be rebuilt from tb_raw and published again, in"
            f" {counted(-(-dates // batch_days), 'run')} that wait for fresh deliveries.{pace}"
            " They stay ready meanwhile. No job is fired, and Adobe is not asked."
        )
        commands = f"watcherctl rebuild {app}\nwatcherctl rebuild {app} --pause"
        blocks += [Paragraph(text=work), Verbatim(caption="To follow or pause it", text=commands)]
    for sentence, own in others:
        blocks += [Paragraph(text=sentence), *([Verbatim(text="\n".join(own))] if own else [])]
    return Notice(
        event="store", tone="warning", title=title, blocks=tuple(blocks), path=f"/apps/{app}"
    )
