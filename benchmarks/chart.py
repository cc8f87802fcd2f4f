"""Draws watcherd against its peers: `python -m benchmarks.chart FIGURES.json > CHART.svg`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.goals import Medians
from benchmarks.summary import medians_of

# Each has its own scale: a heading, the peer's name, the peer, and watcherd's contender.
PAIRS = (
    ("200,000 hits to raw and event tables", "plain PySpark", "plain", "event"),
    ("2 million hits to raw and event tables", "DuckDB", "duckdb10", "event10"),
    (
        "2 million hits to the five tables (ClickHouse: to raw only)",
        "ClickHouse",
        "clickhouse10",
        "tables10",
    ),
    ("2 million hits to a raw table", "pyarrow", "pyarrow10", "load10"),
    ("1,000 hits to the five tables", "empty spark-submit", "empty", "small"),
)
WIDTH, LEFT, LONGEST, TOP, PAIR, BAR = 720, 160, 480, 44, 88, 20
OURS, THEIRS = "#1f6feb", "#9aa4b1"


def chart(medians: Medians) -> Iterator[str]:
    height = TOP + PAIR * len(PAIRS)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="system-ui, sans-serif" font-size="14" fill="#1f2328" role="img">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield _text(16, 26, "Wall time on two cores, start-up included. Each pair has its own scale.")
    for number, (heading, peer_name, peer, ours) in enumerate(PAIRS):
        top = TOP + PAIR * number
        yield _text(16, top + 16, heading, 'font-weight="600"')
        bars = [("watcherd", ours, OURS), (peer_name, peer, THEIRS)]
        scale = LONGEST / max(medians[name]["wall"] for _, name, _ in bars)
        for row, (label, name, colour) in enumerate(bars):
            y, seconds = top + 26 + row * (BAR + 4), medians[name]["wall"]
            length = round(seconds * scale)
            yield _text(LEFT - 8, y + 15, label, 'text-anchor="end"')
            yield f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR}" fill="{colour}"/>'
            yield _text(LEFT + length + 8, y + 15, f"{seconds:.1f} s")
    yield "</svg>"


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{text}</text>'


if __name__ == "__main__":
    print(*chart(medians_of(json.loads(Path(sys.argv[1]).read_bytes()))), sep="\n")
