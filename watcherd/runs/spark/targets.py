"""Turns a target's config into the spec and the credentials that the data plane is given."""

from collections.abc import Iterable
from datetime import date

from watcherd.config.model import Config
from watcherd.config.rules.publish import written_places
from watcherd.config.sections.connections import HdfsConfig
from watcherd.config.sections.target_kinds import TargetParts, kind_through
from watcherd.connections.base import inside
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract import access, publish
from watcherd.contract.places import Place, join, make_uri, own_folder


def publish_spec(
    config: Config, app: str, name: str, again: tuple[date, ...] = ()
) -> publish.PublishSpec:
    settings = config.apps[app]
    tables = settings.publish[name].chosen(settings.table_names, settings.prefix)
    return publish.PublishSpec(
        name=name,
        target=_target(config, app, name),
        tables=tables,
        again=again,
        sharers=_sharers(config, app, name),
    )


def _sharers(config: Config, app: str, name: str) -> tuple[publish.SharingApp, ...]:
    """Lists the apps that publish built tables to a target's schema or folder."""

    def place(app: str, name: str) -> object:
        return next(written_places(config, app, name), None)

    own, sent = place(app, name), {}
    for other, settings in config.apps.items():
        built = [table for process, table in settings.tables() if process in settings.builders]
        for key, target in settings.publish.items():
            chosen = target.chosen(settings.table_names, settings.prefix)
            if place(other, key) == own and (tables := [one for one in built if one in chosen]):
                sent[other, key] = tuple(tables)
    counted = config.in_totals({other for other, _ in sent})
    return tuple(
        publish.SharingApp(
            store=store_place(config, config.apps[other].store),
            prefix=config.apps[other].prefix,
            target_name=key,
            target=_target(config, other, key),
            tables=tables,
            is_counted=other in counted,
        )
        for (other, key), tables in sent.items()
    )


def _target(config: Config, app: str, name: str) -> publish.Target:
    settings, target = config.apps[app], config.apps[app].publish[name]
    kind, store = target.kind(config.connections), target.store or settings.store
    connection, folder = target.connection or "", target.folder(name)
    if kind.files_in == "hdfs":
        hdfs = config.connections[connection]
        assert isinstance(hdfs, HdfsConfig)
        uri = make_uri("hdfs", f"/{join(inside(hdfs.root.reveal()), folder)}")
        place = Place(uri=uri, connection=connection)
    else:
        place = store_place(config, store) / folder
    parts = TargetParts(
        connection=connection,
        schema_name=target.schema_name or "public",
        files=publish.FilesTarget(place=place, layout=target.layout(settings.partition_scheme)),
        staging=lambda: (
            store_place(config, store) / f"{own_folder(settings.prefix)}/staging/{name}"
        ),
        platform=lambda: target.platform(settings.prefix),
    )
    return kind.target(parts)


async def target_credentials(
    config: Config, specs: Iterable[publish.PublishSpec]
) -> access.Credentials:
    """Looks up the credentials of the targets, and of the stores that hold their files."""
    named = {name: config.connections[name] for spec in specs for name in spec.connections}
    targets = {
        name: sign_in
        for name, settings in named.items()
        if (kind := kind_through(settings)) and (sign_in := kind.access(settings))
    }
    return await credentials_for(config, named) | access.Credentials(targets=targets)
