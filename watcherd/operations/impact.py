"""What a version of an app would do to its tables."""

from datetime import timedelta

from watcherd.config.model import Config
from watcherd.config.publish_rules import target_kind
from watcherd.contract.impact import Impact, ImpactRequest, TableImpact
from watcherd.operations.expressions import check_expressions
from watcherd.runs.data_plane import call_tool
from watcherd.runs.specs import app_credentials, app_spec

_TIME_LIMIT = timedelta(minutes=10)
_WAREHOUSES = ("postgres", "redshift", "bigquery")


async def impact_on_tables(config: Config, app: str) -> Impact:
    check, spec = await check_expressions(config, app), app_spec(config, app)
    request = ImpactRequest(app=spec, types=check.types)
    credentials = await app_credentials(config, spec)
    found = await call_tool("impact", request, Impact, credentials, time_limit=_TIME_LIMIT)
    tables = tuple(with_targets(config, app, table) for table in found.tables)
    return Impact(
        problems=check.problems, unchecked=check.unchecked, tables=tables, clashes=found.clashes
    )


def with_targets(config: Config, app: str, table: TableImpact) -> TableImpact:
    """Warehouses hold a nested value as JSON, so a field's type inside one may change freely."""
    settings = config.apps[app]
    targets = tuple(
        name
        for name, target in settings.publish.items()
        if target_kind(config, target) in _WAREHOUSES
        and table.table in target.chosen(settings.table_names, settings.prefix)
        and any("." not in column for column in table.retyped)
    )
    return table.model_copy(update={"to_drop_in": targets})
