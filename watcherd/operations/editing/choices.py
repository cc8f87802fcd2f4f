"""Lists what the forms for a new app, a watcher and a job offer to choose from."""

from zoneinfo import available_timezones

from watcherd.config.file.editing import is_read_only
from watcherd.config.model import Config
from watcherd.config.sections.connections import AdobeConfig, SourceConfig
from watcherd.operations.editing.entries import Kind, read_only_lock
from watcherd.operations.editing.guards import fixed_settings


def form_choices(config: Config, kind: Kind, name: str | None) -> dict[str, object]:
    """Gives only names, so no page holds a connection's settings. `name` is None for a new one."""
    connections = config.connections.items()
    run = {job.app for job in config.jobs.values()}
    zones = (zone for zone in available_timezones() if "/" in zone or zone == "UTC")
    return {
        "sources": [key for key, one in connections if isinstance(one, SourceConfig)],
        "adobe_connections": [key for key, one in connections if isinstance(one, AdobeConfig)],
        "stores": list(config.stores),
        "runtimes": list(config.runtimes),
        "watchers": list(config.watchers),
        "apps": {
            key: {"watcher": app.watcher, "processes": app.processes, "is_implied": key not in run}
            for key, app in config.apps.items()
        },
        "jobs": list(config.all_jobs),
        "zones": [] if kind == "app" else sorted(zones),
        "fixed": fixed_settings(config, name) if name and kind == "watcher" else [],
        "locked": read_only_lock(config.path) if is_read_only(config.path) else None,
    }
