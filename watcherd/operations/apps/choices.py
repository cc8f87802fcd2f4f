"""Lists what the forms that edit an app offer to choose from."""

from typing import get_args

from watcherd.config.model import Config
from watcherd.config.sections.connections import AdobeConfig
from watcherd.config.sections.filters import value_counts
from watcherd.contract.audit import Granularity
from watcherd.contract.enrich import COMPARISONS, DEFAULT_FILTERS, NEGATIONS, UPLOAD_FILTERS

MAPPED_PROCESSES = ("event", "product", "session", "visitor", "connector")
_JOINED_FILES = (".csv", ".tsv", ".tab", ".txt", ".parquet")
_MOST_FILES = 200


def choices_for(config: Config, name: str) -> dict[str, object]:
    app = config.app(name)
    adobe = [key for key, one in config.connections.items() if isinstance(one, AdobeConfig)]
    in_store = (one for one in config.apps.values() if one.store == app.store)
    return {
        "sections": [*(MAPPED_PROCESSES if app.watcher else ()), "audit", "app"],
        "adobe_connections": adobe,
        "connections": [key for key in config.connections if key not in adobe],
        "stores": list(config.stores),
        "datasets": [*_joinable_files(config), *(t for one in in_store for _, t in one.tables())],
        "has_join_folder": config.http.join_folder is not None,
        "join_operators": [*COMPARISONS, *NEGATIONS],
        "filter_operators": list(value_counts().items()),
        "default_filters": [(one, one not in UPLOAD_FILTERS) for one in DEFAULT_FILTERS],
        "granularities": get_args(Granularity),
    }


def _joinable_files(config: Config) -> list[str]:
    """Lists the files in `http.join_folder`, by the paths that a join would give."""
    if not (folder := config.http.join_folder):
        return []
    home = config.path.parent
    files = sorted(file for file in folder.glob("*") if file.suffix.lower() in _JOINED_FILES)
    return [str(f.relative_to(home) if f.is_relative_to(home) else f) for f in files[:_MOST_FILES]]
