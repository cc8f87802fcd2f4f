"""Refuses a step's commit if a table that it read has changed, or has another writer now."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from watcherd.contract.inventory import Owner
from watcherd.contract.places import commit_path, owner_path
from watcherd_jobs.errors import RetryableError

if TYPE_CHECKING:
    from watcherd_jobs.lake.store import Lake
    from watcherd_jobs.lake.table import Table

_ABSENT = -1


@dataclass
class Guard:
    store: "Lake"  # the one that the step writes
    prefix: str
    sources: frozenset[str]  # the tables that its rows may come from
    submit: str | None  # the token that the owner must name
    _versions: dict[tuple[str, str], int] = field(default_factory=dict)  # by store and table

    def note_read(self, lake: "Lake", name: str, table: "Table | None") -> None:
        self._versions.setdefault((lake.place.uri, name), table.version if table else _ABSENT)

    def note_commit(self, lake: "Lake", name: str, version: int) -> None:
        self._versions[lake.place.uri, name] = version

    def forget(self, lake: "Lake", name: str) -> None:
        self._versions.pop((lake.place.uri, name), None)

    def allow_commit(self, lake: "Lake", name: str, table: "Table | None") -> None:
        """Raises RetryableError if another writer has got in since the step read its tables.

        That writer may have changed table `name` or one of its sources, or taken over the store.
        `table` must have just been opened.
        """
        self.require_owner(f"committed to {name}")
        changed = [source for source in self.sources - {name} if self._has_changed(source)]
        if self._versions[lake.place.uri, name] != (table.version if table else _ABSENT):
            changed = [name]
        if changed:
            raise RetryableError(
                f"Nothing was committed to {name}: another writer changed {min(changed)} after"
                " this step had read it."
            )

    def require_owner(self, done: str) -> None:
        """Raises RetryableError if the store is no longer this run's. Nothing is then `done`."""
        if self.submit and self._owners_submit() != self.submit:
            raise RetryableError(
                f"Nothing was {done}: the store has been replaced, or another writer has taken its"
                " tables, since this run began."
            )

    def _owners_submit(self) -> str | None:
        content = self.store.read_bytes(owner_path(self.prefix))
        return Owner.model_validate_json(content).submit if content else None

    def _has_changed(self, name: str) -> bool:
        version = self._versions.get((self.store.place.uri, name))
        if version is None:
            return False
        is_there = version == _ABSENT or self.store.exists(commit_path(name, version))
        return not is_there or self.store.exists(commit_path(name, version + 1))
