"""Puts Adobe's figures beside those of one of our reports.

Adobe's API answers by one dimension at a time. Each further dimension therefore takes a request
for each item of the one before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from watcherd.connections.adobe.client import Adobe, AdobeError, open_adobe
from watcherd.connections.adobe.rankings import LARGEST_PAGE, Ranked, fetch_ranking
from watcherd.connections.adobe.reports import period_of
from watcherd.contract.breakdowns import AdobeItem, AdobeRanking, key_of
from watcherd.contract.reports import Report
from watcherd.definitions.names import Dimension
from watcherd.definitions.questions import Questions
from watcherd.definitions.trees import DefinitionError
from watcherd.errors import UsageError
from watcherd.operations.reports.asking import Question, ask
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import production

MAX_REQUESTS = 100  # about 50 seconds, at Adobe's rate limit
MAX_ROWS = LARGEST_PAGE
_NOISE = Decimal("0.00001")  # Adobe's figures are doubles

Figures = Mapping[str, Decimal | None]  # by metric
Keys = tuple[str | None, ...]  # a row's items, as they are matched


@dataclass(frozen=True)
class Compared:
    items: tuple[object, ...]
    ours: Figures
    adobes: Figures  # a figure is None if Adobe gave none

    def difference(self, metric: str) -> Decimal | None:
        """Gives our figure less Adobe's. A ratio that we have no number for counts as 0."""
        adobes = self.adobes[metric]
        return None if adobes is None else ((self.ours[metric] or 0) - adobes).quantize(_NOISE) + 0


@dataclass(frozen=True)
class Comparison:
    report: Report
    rows: list[Compared]  # with no dimension, only the total
    total: Compared
    is_cut: bool  # by the limit
    notices: tuple[str, ...]


async def compare(workspace: Workspace, app: str, question: Question) -> Comparison:
    """Runs a report, and asks Adobe for the same. What Adobe cannot answer is refused first."""
    config = await workspace.state.read(production, workspace.config)
    auditors = [app] if config.app(app).audit else config.auditors_of(app)
    if not auditors:
        raise UsageError(
            f"Adobe is asked through the audit's connection, and '{app}' has no audit. Give it"
            " `audit: {connection: NAME}`, and deploy it."
        )
    asked = await ask(workspace, app, replace(question, limit=MAX_ROWS + 1))
    questions, audit = Questions(config, app, auditors[0]), config.audit_of(auditors[0])
    try:
        dimensions, ranked = await _worded(questions, question)
    except DefinitionError as error:
        raise UsageError(f"Adobe's API cannot answer this report: {error}") from None
    ranking = await asked.ranking()
    if len(ranking.rows) > MAX_ROWS:
        raise UsageError(f"A report of over {MAX_ROWS:,} rows is not compared. Take fewer dates.")
    report = ranking.report.model_copy(update={"limit": question.limit})
    async with open_adobe(config.adobe(audit.connection)) as adobe:
        aliases = {name: await questions.aliases(adobe, one) for name, one in dimensions.items()}
        walk = _Walk(adobe, ranked, report, dimensions, aliases, ranking.rows)
        rows, adobes_total = await walk.compared()
    total = Compared((), _figures(ranking.total, report), adobes_total)
    notices = [*ranking.notices, *walk.notices]
    if audit.segment:
        notices.append(f"Adobe's figures are under the audit's segment, {audit.segment}.")
    is_cut = len(ranking.rows) > (question.limit or MAX_ROWS)
    return Comparison(report, rows if report.by else [total], total, is_cut, tuple(notices))


async def _worded(questions: Questions, question: Question) -> tuple[dict[str, Dimension], Ranked]:
    """Finds Adobe's dimensions, those whose item is broken down first, and words the metrics."""
    if question.currency:
        raise DefinitionError("it gives amounts in the suite's currency only.")
    if question.attribution:
        raise DefinitionError("it documents no way to ask for an attribution model.")
    names = [*(name for name in question.items if name not in question.by), *question.by]
    dimensions = {name: await questions.dimension(name) for name in names}
    for name, dimension in dimensions.items():
        if dimension.name == "return_frequency":
            raise DefinitionError(f"it divides '{name}' into other items.")
    others = (
        n for n, one in dimensions.items() if not one.id.startswith(("daterange", "timepart"))
    )
    ranked = await questions.ranked(question.metrics, next(others, None), question.segments)
    return dimensions, replace(ranked, counts_repeats=question.counts_repeats)


class _Walk:
    """Fetches Adobe's figures for our rows, one dimension after another."""

    def __init__(
        self,
        adobe: Adobe,
        ranked: Ranked,
        report: Report,
        dimensions: Mapping[str, Dimension],
        aliases: Mapping[str, Mapping[str, str]],
        rows: Sequence[Mapping[str, Any]],
    ) -> None:
        self._adobe, self._ranked, self._report = adobe, ranked, report
        self._dimensions, self._aliases = dimensions, aliases
        self._ours = {self._keys(row): row for row in rows} if report.by else {}
        self._shown = list(self._ours)[: report.limit]
        self._is_cut = len(self._shown) < len(self._ours)
        self._theirs: dict[Keys, tuple[tuple[object, ...], Figures]] = {}
        self._unlisted: set[Keys] = set()  # parents under which Adobe has more than it listed
        self._failed: dict[str, str] = {}
        self._requests = 0

    @property
    def notices(self) -> list[str]:
        notices = [f"Adobe gave no {metric} ({why})." for metric, why in self._failed.items()]
        if self._unlisted:
            notices.append(
                f"Adobe listed only its first {MAX_ROWS:,} items. Others have no figure."
            )
        return notices

    async def compared(self) -> tuple[list[Compared], Figures]:
        """Returns our rows and then those that only Adobe has, and Adobe's total."""
        report = self._report
        parents = [name for name in self._dimensions if name not in report.by]
        branches = {keys[:depth] for keys in self._shown for depth in range(1, len(report.by))}
        self._refuse_more_than_allowed(len(parents) + len(branches) + 1)
        question, total = self._ranked, self._filled({})
        for name in parents:
            [wanted] = self._wanted(name)
            listed = self._by_key(name, await self._fetch(question, name), {wanted})
            if wanted not in listed:
                break
            question = self._under(question, name, listed[wanted][0])
        else:
            first = await self._fetch(question, report.by[0] if report.by else None)
            total = {metric: first.totals.get(metric) for metric in report.metrics}
            if report.by:
                await self._descend(question, first, (), ())
        return [self._row(keys) for keys in (*self._shown, *self._extras())], total

    async def _descend(
        self, question: Ranked, ranking: AdobeRanking, above: Keys, labels: tuple[object, ...]
    ) -> None:
        depth, by = len(above), self._report.by
        name, wanted = by[depth], self._wanted(by[depth])
        ours = {keys[depth] for keys in self._ours if keys[:depth] == above}
        shown = {keys[depth] for keys in self._shown if keys[:depth] == above}
        if not ranking.is_whole:
            self._unlisted.add(above)
        for key, (item, *respellings) in self._by_key(name, ranking, ours).items():
            if wanted and key not in wanted:
                continue
            keys, own = (*above, key), (*labels, None if key is None else item.text)
            if name == by[-1]:
                self._theirs[keys] = own, self._filled(item.values)
            elif key in shown or (not self._is_cut and any(item.values.values())):
                below = self._under(question, name, item)
                await self._descend(below, await self._fetch(below, by[depth + 1]), keys, own)
            for other in respellings if name == by[-1] else ():  # Adobe tells them apart
                spelt = (*labels, other.text), self._filled(other.values)
                self._theirs[*above, f"\0{other.id}"] = spelt

    def _extras(self) -> list[Keys]:
        """Lists Adobe's rows that ours do not show, but for those that the limit would cut."""
        report, shown = self._report, set(self._shown)
        others = [k for k, (_, own) in self._theirs.items() if k not in shown and any(own.values())]
        if not self._is_cut:
            return others
        if self._dimensions[report.by[0]].items == "period":  # its rows are in the order of time
            return []
        first = report.metrics[0]
        edge = (self._ours[self._shown[-1]][first] or 0) + _NOISE
        return [k for k in others if (self._theirs[k][1][first] or 0) > edge][: report.limit]

    def _row(self, keys: Keys) -> Compared:
        report, ours = self._report, self._ours.get(keys)
        is_unknown = any(keys[:depth] in self._unlisted for depth in range(len(keys)))
        absent = dict.fromkeys(report.metrics) if is_unknown else self._filled({})
        labels, adobes = self._theirs.get(keys, ((), absent))
        if ours is None:
            return Compared(labels, dict.fromkeys(report.metrics, Decimal(0)), adobes)
        return Compared(tuple(ours[name] for name in report.by), _figures(ours, report), adobes)

    async def _fetch(self, question: Ranked, name: str | None) -> AdobeRanking:
        self._requests += 1
        self._refuse_more_than_allowed(self._requests)
        dimension = f"variables/{self._dimensions[name].id}" if name else None
        report, question = self._report, replace(question, dimension=dimension)
        ranking = await fetch_ranking(self._adobe, question, report.first, report.last, MAX_ROWS)
        self._failed |= ranking.failed
        return ranking

    def _refuse_more_than_allowed(self, requests: int) -> None:
        if requests > MAX_REQUESTS:
            raise UsageError(
                "Adobe takes one request for each item that is broken down, so this report needs"
                f" {requests:,} or more. The most is {MAX_REQUESTS}. Lower --limit, or put the"
                " dimension with the fewest items first."
            )

    def _under(self, question: Ranked, name: str, item: AdobeItem) -> Ranked:
        parent = {f"variables/{self._dimensions[name].id}": item.id}
        return replace(question, parents={**question.parents, **parent})

    def _by_key(
        self, name: str, ranking: AdobeRanking, ours: set[str | None]
    ) -> dict[str | None, list[AdobeItem]]:
        found: dict[str | None, list[AdobeItem]] = {}
        for item in ranking.items:
            item = item.model_copy(update={"text": _in_our_words(self._dimensions[name], item)})
            found.setdefault(item.key_among(ours), []).append(item)
        return found

    def _wanted(self, name: str) -> set[str | None]:
        return {key_of(item, self._aliases[name]) for item in self._report.items.get(name, ())}

    def _keys(self, row: Mapping[str, Any]) -> Keys:
        return tuple(key_of(row[name], self._aliases[name]) for name in self._report.by)

    def _filled(self, values: Mapping[str, Decimal]) -> Figures:
        metrics = self._report.metrics
        return {m: None if m in self._failed else values.get(m, Decimal(0)) for m in metrics}


def _figures(row: Mapping[str, Any], report: Report) -> Figures:
    return {m: None if row[m] is None else Decimal(row[m]) for m in report.metrics}


def _in_our_words(dimension: Dimension, item: AdobeItem) -> str:
    """Writes one of Adobe's items as our reports do. Only those of the calendar differ."""
    if dimension.name == "hour":
        period = period_of(item.id, item.text, "hourly")
        return f"{period.day}T{period.hour:02}"
    if dimension.id.startswith("daterange"):  # a week's or a month's id is that of its first day
        return str(period_of(item.id, item.text, "daily").day)
    if dimension.name != "hour_of_day":
        return item.text
    try:
        return str(datetime.strptime(item.text, "%I:%M %p").hour)
    except ValueError:
        raise AdobeError(f"Adobe's row '{item.text[:40]}' is not an hour like 1:00 PM.") from None
