"""Says which tables an app's reports read."""

from watcherd.config.model import Config
from watcherd.contract.processes import CHANNEL, CLASSIFICATION
from watcherd.contract.reports import ReportSource
from watcherd.errors import UsageError


def report_source(config: Config, app: str) -> ReportSource:
    settings = config.app(app)
    tables = {name: one.table_name(name, settings.prefix) for name, one in settings.enrich.items()}
    if "event" not in tables:
        raise UsageError(f"'{app}' builds no event table, so it has nothing to report on.")
    prefix = settings.prefix
    return ReportSource(
        app=app,
        report_suite=config.suite_of(app),
        currency=config.currency_of(app),
        metric_types=settings.metric_types,
        event=tables["event"],
        product=tables.get("product"),
        classification=f"{prefix}_{CLASSIFICATION}" if settings.classifications else None,
        channel=f"{prefix}_{CHANNEL}" if settings.marketing_channels else None,
        classified=tuple(settings.classifications),
        merchandising_evars=frozenset(settings.merchandising_evars),
        hashed_columns=frozenset(settings.privacy.hashed_columns),
        repeats_hits=any(join.may_multiply for join in settings.event.joins),
        calculated=tuple(settings.metrics),
    )
