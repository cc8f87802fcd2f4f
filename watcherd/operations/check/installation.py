"""Lists the checks that a config calls for, and runs them in turn."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial

from watcherd.config.model import EditedConfig
from watcherd.operations.apps.audit import check_breakdowns, check_suite
from watcherd.operations.apps.classifications import check_classification
from watcherd.operations.apps.syntax import expressions_of
from watcherd.operations.check import parts
from watcherd.operations.check.adobe_feed import check_feed
from watcherd.operations.check.currencies import adobe_connection, check_currencies, check_currency
from watcherd.operations.check.definitions import check_definitions
from watcherd.operations.check.inheritance import summarise
from watcherd.operations.check.parts import Check, check_target
from watcherd.operations.check.platform import check_platform
from watcherd.operations.check.runtimes import probe_runtime
from watcherd.text.wording import counted


@dataclass(frozen=True)
class Finding:
    subject: str
    status: str
    message: str
    details: Sequence[str]


async def check(config: EditedConfig, *, offline: bool = False) -> AsyncIterator[Finding]:
    """Yields a finding for each part of the installation.

    With `offline`, it runs only the checks that reach no server and need no secret.
    """
    counts = f"{counted(len(config.watchers), 'watcher')}, {counted(len(config.apps), 'app')}"
    yield Finding("config", "ok", f"{config.path}: {counts}", ())
    for subject, one in (_offline_checks(config) if offline else _checks(config)).items():
        verdict = await parts.run_check(one)
        yield Finding(subject, verdict.status, verdict.message, verdict.details)


def _offline_checks(config: EditedConfig) -> dict[str, Check]:
    checks = _template_checks(config) | _script_checks(config) | _connector_checks(config)
    checks |= _currency_checks(config, offline=True)
    checks |= _classification_checks(config, offline=True)
    checks |= _definition_checks(config, offline=True)
    if any(expressions_of(config.apps)):
        checks["expressions"] = partial(parts.syntax, config)
    return checks


def _template_checks(config: EditedConfig) -> dict[str, Check]:
    heirs = (name for name, app in config.apps.items() if app.extends)
    return {f"resolved {name}": partial(summarise, config, name) for name in heirs}


def _currency_checks(config: EditedConfig, *, offline: bool) -> dict[str, Check]:
    known = [name for name, watcher in config.watchers.items() if watcher.currency]
    checks: dict[str, Check] = {
        f"currency {name}": partial(check_currency, config, name)
        for name in known
        if not offline and adobe_connection(config, name)
    }
    if config.rates or (known and len(config.watchers) > 1):
        checks["currencies"] = partial(check_currencies, config)
    return checks


def _script_checks(config: EditedConfig) -> dict[str, Check]:
    scripts = {name: job.script.path for name, job in config.jobs.items() if job.script}
    return {f"job {name}": partial(parts.script, path) for name, path in scripts.items()}


def _connector_checks(config: EditedConfig) -> dict[str, Check]:
    return {
        f"connector {name}": partial(parts.connector, app.connector, app.prefix)
        for name, app in config.apps.items()
        if app.connector
    }


def _classification_checks(config: EditedConfig, *, offline: bool) -> dict[str, Check]:
    return {
        f"classification {name}.{dimension}": partial(
            check_classification, config, name, dimension, offline=offline
        )
        for name, app in config.apps.items()
        for dimension, source in app.classifications.items()
        if source.file or not offline
    }


def _definition_checks(config: EditedConfig, *, offline: bool) -> dict[str, Check]:
    return {
        f"definitions {name}": partial(check_definitions, config, name, offline=offline)
        for name, app in config.apps.items()
        if app.segments or app.metrics
    }


def _checks(config: EditedConfig) -> dict[str, Check]:
    checks: dict[str, Check] = {"state": partial(parts.state, config)}
    checks |= _template_checks(config)
    checks |= {f"watcher {name}": partial(parts.watcher, config, name) for name in config.watchers}
    with_history = [name for name, watcher in config.watchers.items() if watcher.history]
    checks |= {f"history {name}": partial(parts.history, config, name) for name in with_history}
    partnered = [name for name, watcher in config.watchers.items() if watcher.adobe]
    checks |= {f"feed {name}": partial(check_feed, config, name) for name in partnered}
    checks |= _currency_checks(config, offline=False)
    checks |= {f"store {name}": partial(parts.store, config, name) for name in config.stores}
    if config.apps:
        checks |= {"java": parts.java, "spark": parts.spark}
    checks |= {f"app {name}": partial(parts.app, config, name) for name in config.apps}
    checks |= {
        f"columns {name}": partial(parts.columns, config, name)
        for name, app in config.apps.items()
        if app.watcher and "event" in app.enrich
    }
    checks |= _classification_checks(config, offline=False)
    audited = [name for name, app in config.apps.items() if app.audit]
    checks |= {f"audit {name}": partial(check_suite, config, name) for name in audited}
    by_item = [name for name in audited if config.audit_of(name).breakdowns]
    checks |= {f"breakdowns {name}": partial(check_breakdowns, config, name) for name in by_item}
    checks |= _definition_checks(config, offline=False)
    checks |= {
        f"target {app}.{name}": partial(
            check_platform if one.dataset else check_target, config, app, name
        )
        for app, settings in config.apps.items()
        for name, one in settings.publish.items()
    }
    runtimes = config.runtimes.items()
    clusters = [name for name, one in runtimes if one.manager != "local" or one.spark_submit]
    checks |= {f"runtime {name}": partial(probe_runtime, config, name) for name in clusters}
    checks |= _script_checks(config) | _connector_checks(config)
    checks |= {f"channel {name}": partial(parts.channel, config, name) for name in config.alerts}
    return checks | {"email": partial(parts.email, config)}
