"""Decides which apps a report across apps counts, and at which rates their amounts convert."""

from collections.abc import Mapping, Sequence
from datetime import date

from watcherd.config.model import Config
from watcherd.contract.reports import ReportSource
from watcherd.errors import UsageError
from watcherd.operations.apps.choosing import Choice, chosen_apps
from watcherd.operations.reports.rates import read_rates
from watcherd.text.wording import listed

MAX_APPS = 100


def reported_apps(
    config: Config, choice: Choice, by: Sequence[str]
) -> tuple[list[str], list[str], list[str]]:
    """Gives the apps that the total counts, those that only have rows, and notices of the rest.

    An app that is named is never left out. If it repeats another's hits, only `--by app` keeps the
    two apart.
    """
    if choice.is_one:
        return list(choice.names), [], []
    chosen = chosen_apps(config, choice)
    if len(chosen) > MAX_APPS:
        raise UsageError(f"A report has at most {MAX_APPS} apps, and this one has {len(chosen)}.")
    apps = [app for app in chosen if app in choice.names or config.apps[app].enrich]
    counted = config.in_totals(apps)
    for app in choice.names:  # `in_totals: false` does not hide it where it doubles nothing
        has_events = bool(config.apps[app].enrich)
        if app not in counted and not (has_events and _twin(config, app, counted)):
            counted.append(app)
    if not counted:
        raise UsageError(f"No total counts {listed(chosen)}. Name an app that builds events.")
    twins, notices = [], []
    for app in (app for app in apps if app not in counted):
        twin = _twin(config, app, counted)
        why = f"{twin} has the same report suite" if twin else "it has `in_totals: false`"
        if app not in choice.names:
            notices.append(f"{app} is left out, since {why}.")
        elif "app" in by:
            twins.append(app)
            notices.append(f"{app} is not in the total, since {why}.")
        else:
            raise UsageError(
                f"{app} would count hits twice, since {why}. Name one of them, or add --by app. If"
                " their filters share no hit, give both `in_totals: true`."
            )
    return counted, twins, notices


def _twin(config: Config, app: str, others: Sequence[str]) -> str | None:
    suite = config.suite_of(app).lower()
    loaders = (other for other in others if config.apps[other].watcher)
    return next((other for other in loaders if config.suite_of(other).lower() == suite), None)


def with_rates(
    config: Config, sources: Mapping[str, ReportSource], wanted: str | None, days: Sequence[date]
) -> tuple[dict[str, ReportSource], tuple[str, ...]]:
    """Gives each app that is in another currency its rates, and says how they were found."""
    foreign = sorted({one.currency for one in sources.values() if one.currency} - {wanted})
    if not (wanted and foreign):
        return dict(sources), ()
    if not config.rates:
        raise UsageError(
            f"Converting {listed(foreign)} to {wanted} needs a table of daily rates. Add"
            " `rates: rates.csv` to the config, with the columns date, from, to and rate."
        )
    table, rates = read_rates(config.rates), {}
    notices = [f"Amounts in {listed(foreign)} are converted to {wanted} at each day's rate."]
    for currency in foreign:
        rates[currency], liberties = table.daily((currency, wanted), days, config.carry_rates)
        notices += liberties
    return {
        app: source.model_copy(update={"rates": rates.get(source.currency or "", {})})
        for app, source in sources.items()
    }, tuple(notices)
