"""Checks the watchers' currencies against Adobe's and each other, and reads the table of rates."""

import asyncio

from watcherd.config.model import Config
from watcherd.connections.adobe.client import open_adobe
from watcherd.connections.adobe.suites import fetch_suite
from watcherd.operations.check.parts import Verdict
from watcherd.operations.reports.rates import read_rates
from watcherd.text.wording import counted, listed


def adobe_connection(config: Config, name: str) -> str | None:
    """Names a connection through which Adobe can be asked about a watcher's suite."""
    if adobe := config.watchers[name].adobe:
        return adobe.connection
    auditors = (one for app in config.apps_of(name) for one in config.auditors_of(app))
    return next((config.audit_of(one).connection for one in auditors), None)


async def check_currency(config: Config, name: str) -> Verdict:
    watcher = config.watchers[name]
    suite = watcher.report_suite or name
    async with open_adobe(config.adobe(adobe_connection(config, name) or "")) as adobe:
        theirs = ((await fetch_suite(adobe, suite)).currency or "").upper()
    if not theirs:
        return Verdict("warning", f"Adobe names no currency for {suite}, so it is not compared.")
    if theirs != watcher.currency:
        return Verdict(
            "failed",
            f"Adobe keeps report suite {suite} in {theirs}, but the watcher says"
            f" {watcher.currency}. Set `currency: {theirs}`.",
        )
    return Verdict("ok", f"Adobe keeps report suite {suite} in {theirs} too.")


async def check_currencies(config: Config) -> Verdict:
    """Fails if one suite has two currencies, and warns of what would refuse a report across all."""
    by_suite: dict[str, set[str]] = {}
    for name, watcher in config.watchers.items():
        if watcher.currency:
            by_suite.setdefault((watcher.report_suite or name).lower(), set()).add(watcher.currency)
    for suite, own in by_suite.items():
        if len(own) > 1:
            return Verdict("failed", f"The watchers of {suite} disagree: {listed(sorted(own))}.")
    used = sorted({one for own in by_suite.values() for one in own})
    summary, warnings = f"The suites are in {listed(used) or 'no known currency'}.", []
    if unset := [name for name, watcher in config.watchers.items() if not watcher.currency]:
        warnings.append(
            f"No report adds up or converts amounts of {listed(unset)}. Set `currency`."
        )
    if config.rates:
        pairs = (await asyncio.to_thread(read_rates, config.rates)).by_pair
        own_pairs = {pair: days for pair, days in pairs.items() if set(pair) <= set(used)}
        ends = [f"{a} to {b} until {max(days)}" for (a, b), days in sorted(own_pairs.items())]
        summary += f" The rates have {listed(ends) or counted(len(pairs), 'pair')}."
        lacking = [one for one in used if not any(one in pair for pair in pairs)]
        if lacking and len(used) > 1:
            warnings.append(f"{config.rates} has no rate for {listed(lacking)}.")
    return Verdict("warning" if warnings else "ok", summary, warnings)
