"""Finds the apps that a user means by their names, by tags, or by asking for all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from watcherd.config.model import Config
from watcherd.config.problems import no_such
from watcherd.errors import UsageError, WatcherdError


@dataclass(frozen=True)
class Choice:
    names: Sequence[str] = ()
    tags: Sequence[str] = ()
    every: bool = False

    @property
    def is_one(self) -> bool:
        """Says whether just one app is named.

        A tag counts as several even if one app has it, so a script always gets the same form.
        """
        return len(self.names) == 1 and not (self.tags or self.every)


def chosen_apps(config: Config, choice: Choice, *, or_jobs: bool = False) -> list[str]:
    """Lists the named apps, then those with any of the tags in the config's order, each once.

    A name or a tag that matches nothing is refused, so that a slip never narrows the choice.
    """
    if choice.every and (choice.names or choice.tags):
        raise UsageError("--all is every app, so give no name or --tag with it.")
    if not (choice.every or choice.names or choice.tags):
        raise UsageError("Name an app, or choose several with --tag or --all.")
    if choice.every and not config.apps:
        raise UsageError("The config has no app.")
    known = {**config.apps, **config.jobs} if or_jobs else config.apps
    for name in choice.names:
        if name not in known:
            raise UsageError(no_such("app or job" if or_jobs else "app", name, known))
    tags = dict.fromkeys(tag for app in config.apps.values() for tag in app.tags)
    for tag in choice.tags:
        if tag not in tags:
            raise UsageError(no_such("app with the tag", tag, tags))
    wanted = set(choice.tags)
    matching = [name for name, app in config.apps.items() if choice.every or wanted & set(app.tags)]
    return list(dict.fromkeys([*choice.names, *matching]))


def audited_apps(config: Config, choice: Choice) -> list[str]:
    """Lists the chosen apps, without those that were not named and have no audit."""
    apps = chosen_apps(config, choice)
    if audited := [app for app in apps if app in choice.names or config.apps[app].audit]:
        return audited
    raise UsageError("None of these apps has an audit.")


@contextmanager
def naming(app: str, among: Sequence[object]) -> Iterator[None]:
    """Makes an error about one of several apps say which, unless it does already."""
    try:
        yield
    except WatcherdError as error:
        if len(among) > 1 and f"'{app}'" not in str(error):
            error.args = (f"{app}: {error}",)
        raise
