"""Rules on targets that span sections: names must exist, and no two may write one table."""

from collections.abc import Iterator

from watcherd.config.model import Config
from watcherd.config.problems import Fault, missing_name
from watcherd.config.rules.locations import resolved_location
from watcherd.config.sections.connections import S3Config
from watcherd.config.sections.publish import TargetConfig, spellings
from watcherd.text.wording import listed

_LAYOUT = {"format", "compression", "delimiter", "partition_scheme"}
_SETTINGS = {
    "files": {"store", "path", *_LAYOUT},
    "hdfs": {"path", *_LAYOUT},
    "postgres": {"schema_name"},
    "redshift": {"schema_name", "store"},
    "bigquery": {"schema_name"},
    "glue": {"schema_name", "store", "path", "compression", "partition_scheme"},
}


def target_kind(config: Config, target: TargetConfig) -> str:
    return config.connections[target.connection].type if target.connection else "files"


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
            for place in _places(config, app, name):
                if (first := writers.setdefault(place, writer)) != writer:
                    yield where, f"{first} already writes {place[-1]} there. Choose another place."
                    break


def _misfits(config: Config, app: str, target: TargetConfig) -> Iterator[str]:
    settings, kind = config.apps[app], target_kind(config, target)
    if kind not in _SETTINGS:
        yield (
            f"'{target.connection}' is of type {kind}, which cannot be published through."
            " For files in a folder or a bucket, give `store`."
        )
        return
    for key in sorted(target.model_fields_set - _SETTINGS[kind] - {"connection", "tables"}):
        yield f"a {kind} target has no '{key.removesuffix('_name')}'."
    if kind in ("bigquery", "glue") and not target.schema_name:
        yield f"'schema' is missing. Name the {'dataset' if kind == 'bigquery' else 'database'}."
    if kind in ("redshift", "glue") and not _may_be_on_s3(config, target.store or settings.store):
        yield f"{kind} reads files from S3. Give the target a `store` there."
    for table in target.tables:
        if spellings(table, settings.prefix).isdisjoint(settings.table_names):
            yield f"the app has no table '{table}'. It has {listed(settings.table_names, 20)}."


def _may_be_on_s3(config: Config, store: str) -> bool:
    settings = config.stores[store]
    connection = config.connections.get(settings.connection or "")
    location = str(settings.location).lower()
    return isinstance(connection, S3Config) or location.startswith(("s3://", "${"))


def _places(config: Config, app: str, name: str) -> Iterator[tuple[object, ...]]:
    settings, target = config.apps[app], config.apps[app].publish[name]
    kind = target_kind(config, target)
    connection = config.connections.get(target.connection or "")
    for table in target.chosen(settings.table_names, settings.prefix):
        if "schema_name" in _SETTINGS[kind]:
            yield connection, target.schema_name or "public", table
        if kind == "hdfs":
            yield connection, target.folder(name), table
        elif "path" in _SETTINGS[kind]:
            store = target.store or settings.store
            yield resolved_location(config, store, target.folder(name)), table
