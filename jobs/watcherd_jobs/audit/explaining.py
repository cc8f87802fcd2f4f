"""Tests the known causes of a difference against the data.

An amount is the feed's figure less Adobe's, as a difference is. Each cause takes its share from
what is left, so the shares of visits and visitors add up, although those metrics do not.
"""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, reduce
from itertools import combinations
from operator import or_

from watcherd.contract.audit import DISTINCT_METRICS, AdobeDay, Cause, CauseKind, Values
from watcherd_jobs.audit import wording
from watcherd_jobs.audit.evidence import Evidence
from watcherd_jobs.audit.patterns import find_factor, find_shift, rounding_of
from watcherd_jobs.audit.tally import FILTER_GROUPS, Counts, Group

_ONE_PER_HIT = (*DISTINCT_METRICS, "orders", "page_views")
_ZERO = Decimal(0)

Causes = dict[int | None, dict[str, tuple[Cause, ...]]]  # by hour, or None for the day; by metric


def to_the_cent(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01")) + 0


class Account:
    """Tracks the difference of one hour or day, as causes take their shares of it."""

    def __init__(self, metrics: Sequence[str], adobe: Values, counts: Counts, groups: int) -> None:
        self.counts, self.metrics = counts, metrics
        self._in_table = groups
        self.switched = 0  # the groups that the booked causes count in, or out
        self.left = {m: to_the_cent(value - adobe[m]) for m, value in self.feed.items()}
        self.causes: dict[str, list[Cause]] = {metric: [] for metric in metrics}

    @property
    def feed(self) -> Values:
        """Returns the feed's figures, with the corrections that have been booked."""
        return self.counts.values(self.metrics, self._in_table ^ self.switched)

    def book(self, kind: CauseKind, text: str, amounts: Values, *, measured: bool = True) -> None:
        for metric, exact in amounts.items():
            if amount := to_the_cent(exact):
                self.left[metric] -= amount
                cause = Cause(kind=kind, amount=amount, text=text, is_measured=measured)
                self.causes[metric].append(cause)

    def effect(self, groups: int) -> Values:
        """Returns, by metric, the share of the difference that is due to the bit mask `groups`."""
        after = self.counts.values(self.metrics, self._in_table ^ self.switched ^ groups)
        return {metric: value - after[metric] for metric, value in self.feed.items()}

    def shortfall(self) -> Values:
        return {metric: left for metric, left in self.left.items() if left < 0}

    def could_lack(self, hits: int) -> bool:
        """Says whether the loss of `hits` hits could make up the feed's whole shortfall."""
        if not hits or any(not -hits <= self.left.get(m, _ZERO) <= 0 for m in _ONE_PER_HIT):
            return False
        return bool(self.shortfall())

    def book_lost_hits(self, kind: CauseKind, text: str) -> None:
        amounts = self.shortfall()
        if "orders" in self.left and "orders" not in amounts:  # no order, so no money
            amounts = {m: value for m, value in amounts.items() if m not in ("units", "revenue")}
        self.book(kind, text, amounts, measured=False)


class Case:
    """Finds the causes of one date's differences, by hour or for the whole day."""

    def __init__(
        self,
        metrics: Sequence[str],
        adobe: AdobeDay,
        hours: Mapping[int | None, Counts],
        evidence: Evidence,
        *,
        has_segment: bool,
    ) -> None:
        self._metrics, self._adobe, self._hours, self._evidence = metrics, adobe, hours, evidence
        # Without a segment Adobe counts what the user's filters remove: that needs no proof.
        self._presumed = 0 if has_segment else int(Group.FILTERED)

    def of_hours(self, hours: Collection[int]) -> Causes:
        return self._with_settings({hour: self._account_of_hour(hour) for hour in hours})

    def of_day(self, counts: Counts) -> Causes:
        return self._with_settings({None: self._account_of_day(counts)})

    def _with_settings(self, accounts: Mapping[int | None, Account]) -> Causes:
        """Returns the causes, with a remedy added to each that is due to a default filter.

        The remedy is the same for all: the settings that would put every one of them right.
        """
        switched = reduce(or_, (account.switched for account in accounts.values()))

        def advised(cause: Cause) -> Cause:
            if cause.kind not in wording.FILTER_CAUSES:
                return cause
            remedy = wording.matching_settings(switched, self._evidence)
            return cause.model_copy(update={"remedy": remedy})

        return {
            hour: {metric: tuple(map(advised, own)) for metric, own in account.causes.items()}
            for hour, account in accounts.items()
        }

    def _account_of_day(self, counts: Counts) -> Account:
        account, evidence = self._open(self._adobe.total or {}, counts, range(24)), self._evidence
        if self._shift:
            text = wording.shift_of_day(self._shift)
            account.book("time_zone_shift", text, dict(account.left), measured=False)
        gap = self._gap() if evidence.absent_hours else {}
        text = wording.missing_in_day(evidence)
        sums = {m: amount for m, amount in gap.items() if m not in DISTINCT_METRICS}
        account.book("missing_hour", text, sums if not self._shift else {}, measured=False)
        rejects = sum(evidence.rejects.values())
        self._correct(account, rejects, undecided=DISTINCT_METRICS if gap else ())
        # Those visits may have hits in other hours too, so the hour's own figure is only a bound.
        short = account.shortfall()
        shares = {m: max(short[m], gap[m]) for m in DISTINCT_METRICS if m in short and m in gap}
        account.book("missing_hour", text, shares, measured=False)
        if evidence.absent_hours and self._adobe.by_hour is None:
            text = wording.missing_without_hours(evidence)
            account.book("missing_hour", text, account.shortfall(), measured=False)
        return self._close(account, rejects)

    def _account_of_hour(self, hour: int) -> Account:
        account, evidence = (
            self._open(self._theirs(hour), self._hours[hour], [hour]),
            self._evidence,
        )
        if self._shift:
            self._book_shift(account, hour, self._shift)
        elif hour in evidence.absent_hours:
            self._book_groups(account, self._presumed)
            text = wording.missing_hour(hour, evidence)
            account.book("missing_hour", text, account.shortfall(), measured=False)
        is_before_gap = hour + 1 in evidence.absent_hours
        self._correct(account, evidence.rejects[hour] + is_before_gap * self._usual_late_hits)
        self._book_losses(account, evidence.rejects[hour])
        if is_before_gap and account.could_lack(self._usual_late_hits):
            account.book_lost_hits("missing_hour", wording.late_hits_of_missing(hour + 1, evidence))
        return self._close(account, 0)

    def _open(self, adobe: Values, counts: Counts, hours: Collection[int]) -> Account:
        adobe = dict.fromkeys(self._metrics, _ZERO) | adobe
        account = Account(self._metrics, adobe, counts, self._evidence.in_table)
        lacking = {m: c for hour in hours for m, c in self._evidence.lacking.get(hour, {}).items()}
        for metric, short in account.shortfall().items():
            if metric in lacking:
                if len(hours) > 1 and self._adobe.by_hour is not None:  # some hours may have it
                    short = max(short, self._by_hours("missing_column", hours).get(metric, _ZERO))
                text = wording.missing_column(lacking[metric])
                account.book("missing_column", text, {metric: short}, measured=False)
        return account

    def _close(self, account: Account, rejects: int) -> Account:
        self._book_losses(account, rejects)
        account.book("unexplained", wording.UNEXPLAINED, dict(account.left))
        return account

    def _book_losses(self, account: Account, rejects: int) -> None:
        if account.left.get("revenue") and self._factor:
            amount = account.feed["revenue"] * (1 - self._factor)
            if abs(account.left["revenue"] - amount) <= rounding_of(account.feed, self._factor):
                amount = account.left["revenue"]
            account.book("currency_factor", wording.factor(self._factor), {"revenue": amount})
        if account.could_lack(rejects):
            account.book_lost_hits("rejected_rows", wording.REJECTED_ROWS)

    def _correct(self, account: Account, lost_hits: int, undecided: Collection[str] = ()) -> None:
        """Books the fewest groups that bring the most metrics into agreement with Adobe.

        No choice may spoil a metric that already agrees.
        """
        judged = [
            m for m in self._metrics if m not in undecided and not self._is_lacking(account, m)
        ]
        effect = account.effect(self._presumed & ~account.switched)
        if all(abs(account.left[m] - effect[m]) <= abs(account.left[m]) for m in judged):
            self._book_groups(account, self._presumed)
        if account.could_lack(lost_hits):  # a likelier cause than a chance match
            return
        square = {metric for metric in judged if not account.left[metric]}
        present = reduce(or_, account.counts.rows, 0)
        settled = int(Group.ON_TIME) | account.switched | self._refuted
        untried = [int(group) for group in Group(present & ~settled)]
        best, squared = 0, square
        for size in range(1, len(untried) + 1):
            for groups in map(sum, combinations(untried, size)):
                effect = account.effect(groups)
                after = {m for m in judged if not to_the_cent(account.left[m] - effect[m])}
                if after >= square and len(after) > len(squared):
                    best, squared = groups, after
        self._book_groups(account, best)

    def _book_groups(self, account: Account, groups: int) -> None:
        for group in Group(groups & ~account.switched):
            kind, text = wording.of_group(group, self._evidence)
            effect = account.effect(group)
            account.book(
                kind, text, {m: v for m, v in effect.items() if not self._is_lacking(account, m)}
            )
            account.switched |= int(group)

    @staticmethod
    def _is_lacking(account: Account, metric: str) -> bool:
        return any(cause.kind == "missing_column" for cause in account.causes[metric])

    def _book_shift(self, account: Account, hour: int, shift: int) -> None:
        if hour - shift in self._ours:
            self._book_groups(account, self._presumed)
            moved = self._ours[hour - shift]
            amounts = {metric: value - moved[metric] for metric, value in account.feed.items()}
            account.book("time_zone_shift", wording.shift(shift), amounts)
        else:
            text = wording.shift_across_midnight(shift)
            account.book("time_zone_shift", text, dict(account.left), measured=False)

    def _gap(self) -> Values:
        absent = self._evidence.absent_hours
        if self._adobe.by_hour is None:
            return {}
        return self._by_hours("missing_hour", absent | {hour - 1 for hour in absent if hour})

    def _by_hours(self, kind: CauseKind, hours: Collection[int]) -> Values:
        """Sums by metric what one kind of cause accounts for in `hours`, each judged by itself."""
        total = dict.fromkeys(self._metrics, _ZERO)
        for hour in hours:
            for metric, causes in self._account_of_hour(hour).causes.items():
                total[metric] += sum(cause.amount for cause in causes if cause.kind == kind)
        return total

    def _theirs(self, hour: int) -> Values:
        return dict.fromkeys(self._metrics, _ZERO) | (self._adobe.by_hour or {}).get(hour, {})

    @cached_property
    def _ours(self) -> dict[int, Values]:
        """Returns the feed's figures for each hour that was delivered."""
        hours = set(self._adobe.hours) - self._evidence.absent_hours
        groups = self._evidence.in_table | self._presumed
        return {hour: self._hours[hour].values(self._metrics, groups) for hour in hours}

    @cached_property
    def _refuted(self) -> int:
        """Returns the default filters that agree with Adobe in most hours where they matter.

        These are ruled out as causes: a suite treats such hits alike all day, so a match in one odd
        hour is chance.
        """
        refuted, groups = 0, self._evidence.in_table | self._presumed
        for group in map(int, FILTER_GROUPS.values()):
            agreements = [
                not any(to_the_cent(ours - theirs[m]) for m, ours in self._ours[hour].items())
                for hour, theirs in self._reported.items()
                if hour in self._ours
                and self._hours[hour].values(self._metrics, groups ^ group) != self._ours[hour]
            ]
            if 2 * sum(agreements) > len(agreements):
                refuted |= group
        return refuted

    @cached_property
    def _reported(self) -> dict[int, Values]:
        return {h: self._theirs(h) for h in self._adobe.hours if self._adobe.by_hour is not None}

    @cached_property
    def _shift(self) -> int | None:
        lacking = {metric for own in self._evidence.lacking.values() for metric in own}
        return find_shift(
            self._reported, self._ours, [m for m in self._metrics if m not in lacking]
        )

    @cached_property
    def _factor(self) -> Decimal | None:
        return find_factor(self._reported, self._ours)

    @cached_property
    def _usual_late_hits(self) -> int:
        """Returns a generous bound on the hits that a delivery carries for the hour before it."""
        most = max((counts.rows.get(Group.LATE, 0) for counts in self._hours.values()), default=0)
        return most and 2 * most + 2
