"""Composes the text of the config that `watcherctl init` writes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import wrap

from rich.filesize import decimal

from watcherd.feeds.completeness import QUIET_PERIODS
from watcherd.feeds.period import PERIOD_NOUNS
from watcherd.operations.watchers.init.findings import Finding, FoundHistory
from watcherd.text.wording import counted, listed

_MARKERS = {"manifest": "manifests", "fin": ".fin files"}

_ENDING = """
# With no email section, nobody is told of a late day or a failed run.
# email:
#   host: smtp.example.com
#   port: 587
#   security: starttls
#   from: watcherd@example.com
#   to: [data@example.com]
"""


def config_text(
    connections: Mapping[str, Mapping[str, object]],
    findings: Sequence[Finding],
    store: str,
) -> str:
    names = _distinct_names([finding.suite for finding in findings])
    lines = [
        "# Written by `watcherctl init`. Relative paths start at this file's folder.",
        "state_dir: state",
        "",
        "connections:",
    ]
    for name, entry in connections.items():
        lines += [f"  {name}:", *(f"    {key}: {_value(value)}" for key, value in entry.items())]
    lines += [
        "",
        "stores:",
        "  lake:",
        f"    location: {_value(store)}  # a folder, or an s3://, gs:// or az:// URL",
        "",
        "watchers:",
    ]
    for name, finding in zip(names, findings, strict=True):
        lines += [f"  {_value(name)}:", *(f"    {line}" for line in _watcher(finding))]
    if names[1:]:
        lines += ["", "templates:", "  shared:  # what all apps have alike, such as a mapping"]
        lines += ["    store: lake"]
    lines += ["", "apps:"]
    for name in names:
        prefix = "aa" if len(names) == 1 else name
        lines += [
            f"  {_value(name)}:",
            f"    watcher: {_value(name)}",
            "    extends: shared" if names[1:] else "    store: lake",
            f"    prefix: {_value(prefix)}  # tables are named like {prefix}_tb_event",
        ]
    return "\n".join(lines) + "\n" + _ENDING


def _watcher(finding: Finding) -> Iterator[str]:
    yield f"# Found {describe_shape(finding)}."
    yield "connection: feeds"
    yield f"path: {_value(finding.path)}"
    yield f"report_suite: {_value(finding.suite)}"
    yield f"frequency: {finding.frequency}"
    if not (zone := finding.given_zone or finding.adobe_zone):
        yield f"# {describe_zone(finding)}"
        yield "# Confirm it in the report suite's General Account Settings before the first run."
    yield f"timezone: {zone or (finding.zone.zone if finding.zone else 'UTC')}"
    if finding.currency:
        yield f"currency: {_value(finding.currency)}"
    else:
        yield "# currency: USD  # the suite's base currency. Until it is set, amounts have no label"
    if finding.start_date:
        yield f"# The backlog is {describe_backlog(finding)}. Remove this line to load it all."
        yield f"start_date: {finding.start_date}"
    if finding.history:
        yield f"# These load behind fresh deliveries: {describe_history(finding.history)}."
        yield "history:"
        yield f"  path: {_value(finding.history.path)}"
    yield f"poll_interval: {'5m' if finding.frequency == '15m' else '30m'}"
    yield "complete_day: true  # false: each hour is loaded as it comes"
    yield "timeout: 12h  # how long after its end a day may stay incomplete"
    yield "on_timeout: ignore  # or process_partial, to load what has come"
    if finding.feed:
        yield "adobe:"
        yield "  connection: adobe"
        yield f"  feed: {finding.feed.id}"
        yield "  resend: ask  # or auto, to have a missing or damaged period sent again unasked"
    elif finding.gaps:
        yield from (f"# {line}" for line in wrap(describe_gaps(finding), 94))
        yield "# empty_periods: silent"


def describe_shape(finding: Finding) -> str:
    markers = " and ".join(_MARKERS[marker] for marker in finding.markers) or "no manifests"
    return f"{' and '.join(finding.shapes) or 'empty'} deliveries, with {markers}"


def describe_backlog(finding: Finding) -> str:
    deliveries = counted(finding.deliveries, "delivery", "deliveries")
    days = sorted({finding.first_day, finding.last_day})
    return f"{deliveries}, {decimal(finding.size)}, {' to '.join(map(str, days))}"


def describe_history(history: FoundHistory) -> str:
    ends = " to ".join(map(str, sorted({history.days[0], history.days[-1]})))
    return f"{counted(len(history.days), 'day')}, {decimal(history.size)}, {ends}"


def describe_gaps(finding: Finding) -> str:
    periods = counted(len(finding.gaps), PERIOD_NOUNS[finding.frequency])
    return (
        f"Nothing came for {periods} ({listed(finding.gaps, 3)}), and a day with such a gap is not"
        f" loaded. {QUIET_PERIODS}"
    )


def describe_zone(finding: Finding) -> str:
    if (guess := finding.zone) is None:
        return "UTC is only a placeholder: no sampled hits had date_time and an epoch column."
    others = f" So would {listed(guess.others, 3)}." if guess.others else ""
    offsets = " and ".join(guess.offsets)
    return f"{guess.zone} fits {counted(guess.hits, 'sampled hit')} at {offsets}.{others}"


def _distinct_names(suites: Sequence[str]) -> list[str]:
    """Makes a unique name from each suite, valid as a watcher, an app and a table prefix."""
    names: list[str] = []
    for suite in suites:
        stem = re.sub(r"[^a-z0-9]+", "_", suite.lower()).strip("_")[:60]
        name = stem = stem if stem[:1].isalpha() else f"aa_{stem}".rstrip("_")
        number = 1
        while name in names:
            number += 1
            name = f"{stem}_{number}"
        names.append(name)
    return names


def _value(value: object) -> str:
    """Writes a value as YAML: bare if it is an unambiguous word, or else as JSON, which is YAML."""
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w/.-]*", value, re.ASCII)
    if is_word and str(value).lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
