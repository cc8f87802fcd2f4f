"""Shows apps as they are resolved: with all that they inherit from their templates.

An app holds no secret. The config refuses a privacy key that is not a `${...}`.
"""

from collections.abc import Sequence

from watcherd.config.file.templates import Written
from watcherd.config.file.writing import with_origins
from watcherd.config.model import Config
from watcherd.operations.editing.entries import Entry, Settings, as_json
from watcherd.text.wording import counted, listed


def resolved_apps(config: Config, names: Sequence[str]) -> Settings:
    return dict(as_json(_resolved(config, names).plain()))


def resolved_text(config: Config, names: Sequence[str]) -> str:
    """Writes the apps as YAML, with a comment on each line that comes from a template."""
    return "\n".join(with_origins(_resolved(config, names)))


async def summarise(config: Config, name: str) -> str:
    """Says in one line what an app that extends templates comes to."""
    app = config.apps[name]
    processes = app.enrich.values()
    parts = [
        counted(sum(len(one.mapping) for one in processes), "mapping entry", "mapping entries"),
        counted(sum(len(one.joins) for one in processes), "join"),
        counted(sum(len(one.filters) for one in processes), "filter"),
        *([f"drops {listed(app.privacy.drop)}"] if app.privacy.drop else []),
        *([f"hashes {listed(app.privacy.hash)}"] if app.privacy.hash else []),
    ]
    return f"with {listed(app.extends)}: {'; '.join(parts)}. To see it: watcherctl check {name}"


def _resolved(config: Config, names: Sequence[str]) -> Written:
    for name in names:
        config.app(name)
    return Written({name: Entry.read(config.path, "app", name).resolved for name in names}, ())
