"""Renders notices as plain text."""

import textwrap

from watcherd.notify.notice import Block, Chart, Notice, Paragraph, Table, Verbatim

MARK = "*"


def as_text(notice: Notice, link: str | None = None) -> str:
    heading = f"{notice.title}\n{'=' * min(len(notice.title), 78)}"
    return "\n\n".join(filter(None, [heading, details(notice), link]))


def details(notice: Notice) -> str:
    return "\n\n".join(map(_block_text, notice.blocks))


def fixed_width(block: Table | Chart | Verbatim) -> str:
    if isinstance(block, Verbatim):
        return block.text
    return _table_text(block if isinstance(block, Table) else _chart_table(block))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _block_text(block: Block) -> str:
    if isinstance(block, Paragraph):
        return block.text
    caption = f"{block.caption}:\n" if block.caption else ""
    return caption + textwrap.indent(fixed_width(block), "  ")


def _chart_table(chart: Chart) -> Table:
    columns = [
        ["n/a" if value is None else f"{value:,.{chart.decimals}f}" for value in series.values]
        for series in chart.series
    ]
    return Table(
        headings=("", *(series.name for series in chart.series)),
        rows=tuple(zip(chart.labels, *columns, strict=True)),
        numbers_from=1,
        marked=chart.marked,
    )


def _table_text(table: Table) -> str:
    rows = [table.headings, *table.rows] if table.headings else table.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    numbers_from = len(widths) if table.numbers_from is None else table.numbers_from
    lines = []
    for position, row in enumerate(rows, -1 if table.headings else 0):
        cells = [
            value.rjust(widths[at]) if at >= numbers_from else value.ljust(widths[at])
            for at, value in enumerate(row)
        ]
        lines.append("  ".join([*cells, MARK if position in table.marked else ""]).rstrip())
    return "\n".join(lines)
