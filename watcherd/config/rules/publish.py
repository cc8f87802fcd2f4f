"""Checks each target against the rest of the config.

What it names must exist, its settings must fit its kind, and no two targets may write one table.
"""

from collections.abc import Iterator

from watcherd.config.model import Config
from watcherd.config.problems import Fault, missing_name
from watcherd.config.rules.locations import resolved_location
from watcherd.config.sections.connections import S3Config
from watcherd.config.sections.connector import ConnectorConfig
from watcherd.config.sections.publish import TargetConfig, spellings
from watcherd.contract.processes import UNDATED_TABLES
from watcherd.errors import ConfigError
from watcherd.text.wording import listed


def publish_faults(config: Config) -> Iterator[Fault]:
    writers: dict[tuple[object, ...], str] = {}
    for app, settings in config.apps.items():
        for name, target in settings.publish.items():
            where = ("apps", app, "publish", name)
            faults = [
                *missing_name((*where, "connection"), target.connection, config.connections),
                *missing_name((*where, "store"), target.store, config.stores),
            ] or [(where, fault) for fault in _misfits(config, app, target)]
            yield from faults
            if faults:
                continue
            writer = f"target '{name}' of app '{app}'"
            for place in _written_tables(config, app, name):
                if (first := writers.setdefault(place, writer)) != writer:
                    yield where, f"{first} already writes {place[-1]} there. Choose another place."
                    break


def _misfits(config: Config, app: str, target: TargetConfig) -> Iterator[str]:
    """Yields a sentence for each setting that does not fit the target's kind or its app."""
    settings = config.apps[app]
    try:
        kind = target.kind(config.connections)
    except ConfigError as error:
        yield str(error)
        return
    for key in sorted(target.model_fields_set - kind.settings - {"connection"}):
        article = "an" if kind.name.startswith("a") else "a"
        yield f"{article} {kind.name} target has no '{key.removesuffix('_name')}'."
    if kind.required_schema and not target.schema_name:
        yield f"'schema' is missing. Name the {kind.required_schema}."
    if "dataset" in kind.settings:
        yield from _platform_misfits(settings.connector, target)
    if kind.needs_s3 and not _may_be_on_s3(config, target.store or settings.store):
        yield f"{kind.name} reads files from S3. Give the target a `store` there."
    # These come and go without a deploy, which must not break a deployed version that names them.
    undated = [f"{settings.prefix}_{table}" for table in UNDATED_TABLES.values()]
    for table in target.tables:
        if spellings(table, settings.prefix).isdisjoint([*settings.table_names, *undated]):
            yield f"the app has no table '{table}'. It has {listed(settings.table_names, 20)}."


def _platform_misfits(connector: ConnectorConfig | None, target: TargetConfig) -> Iterator[str]:
    if not target.dataset:
        yield "'dataset' is missing. Give the id of the dataset that takes the events."
    if connector is None:
        yield "Platform takes XDM events. Give the app `connector: {}`."
    elif target.profile_dataset and not connector.has_profile:
        yield "profile_dataset takes tb_profile. Give the connector a `profile` that is enabled."


def _may_be_on_s3(config: Config, store: str) -> bool:
    settings = config.stores[store]
    connection = config.connections.get(settings.connection or "")
    location = str(settings.location).lower()
    return isinstance(connection, S3Config) or location.startswith(("s3://", "${"))


def _written_tables(config: Config, app: str, name: str) -> Iterator[tuple[object, ...]]:
    """Yields a key for each table that the target writes. Two targets with one key collide."""
    settings, target = config.apps[app], config.apps[app].publish[name]
    if target.dataset and settings.watcher in config.watchers:  # several suites may share one
        suite = config.watchers[settings.watcher].report_suite or settings.watcher
        connection = config.connections[str(target.connection)]
        for dataset in filter(None, (target.dataset, target.profile_dataset)):
            yield connection, dataset, f"the events of report suite '{suite}'"
    for table in target.chosen(settings.table_names, settings.prefix):
        yield from ((*place, table) for place in written_places(config, app, name))


def written_places(config: Config, app: str, name: str) -> Iterator[tuple[object, ...]]:
    """Yields a key for the schema that a target writes to, and then one for its folder."""
    settings, target = config.apps[app], config.apps[app].publish[name]
    kind = target.kind(config.connections)
    connection = config.connections.get(target.connection or "")
    if target.dataset:  # Platform has no schema or folder that apps could share
        yield app, name
    elif "schema_name" in kind.settings or kind.files_in is None:
        yield connection, target.schema_name or "public"
    if kind.files_in == "hdfs":
        yield connection, target.folder(name)
    elif kind.files_in == "store":
        yield (resolved_location(config, target.store or settings.store, target.folder(name)),)
