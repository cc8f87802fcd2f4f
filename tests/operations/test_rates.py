"""The table of rates, as people save it."""

from datetime import date
from decimal import Decimal

import pytest

from watcherd.errors import ConfigError
from watcherd.operations.reports.rates import read_rates

HEAD = "date,from,to,rate\n"
SECOND, THIRTEENTH = date(2026, 3, 2), date(2026, 3, 13)
PAIR = ("EUR", "JPY")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "rates.csv").write_text(text, encoding="utf-8")
        return read_rates(tmp_path / "rates.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "2026-03-02,EUR,JPY,161.25\n2026-03-13,EUR,JPY,1160\n2026-03-14,EUR,JPY,N/A\n",
        "Rates\n\nRate;To;From;Date;Note\n161,25;jpy;eur;02.03.2026;x\n1.160;JPY;EUR;13.03.2026;\n",
        HEAD + '3/2/2026 0:00,EUR,JPY,1.6125E2\n3/13/2026 0:00,EUR,JPY,"1,160.00"\n',
        HEAD + '02-Mar-26,EUR,JPY,161.25\n"March 13, 2026",EUR,JPY,1160\n20260302,EUR,JPY,161.250',
    ],
)
def test_spellings(read, text):
    assert read(text).by_pair == {PAIR: {SECOND: Decimal("161.25"), THIRTEENTH: 1160}}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("02/03/2026,EUR,JPY,161", "line 2: '02/03/2026' could be 2026-03-02 or 2026-02-03"),
        ("46083,EUR,JPY,161", "'46083' is not a date"),
        ('2026-03-02,EUR,JPY,"1,160"', "could be 1160 or 1.160"),
        ("2026-03-02,EUR,JPY,161\n2026-03-02,EUR,JPY,162", "line 3 gives EUR to JPY on 2026-03-02"),
        ("2026-03-02,EUR,JPY,0", "a rate is from"),
        ("2026-03-02,EUR,JPY,-1.5", "'-1.5' is not a rate"),
        ("2026-03-02,€,JPY,161", "line 2: '€' is not a currency"),
    ],
)
def test_what_is_unsure_or_wrong_is_refused(read, rows, words):
    with pytest.raises(ConfigError, match=words):
        read(HEAD + rows)


def test_a_days_own_rate_comes_before_an_inverse_and_that_before_an_earlier_one(read):
    rows = ("2026-03-02,EUR,JPY,160", "2026-03-02,JPY,EUR,1", "2026-03-03,JPY,EUR,0.008")
    days = [date(2026, 3, number) for number in range(1, 6)]
    rates, notices = read(HEAD + "\n".join(rows)).daily(PAIR, days, carry=1)
    assert rates == {days[1]: 160, days[2]: 125, days[3]: 125}
    assert notices == [
        "On 2 days, EUR to JPY is 1 over the rate from JPY to EUR.",
        "EUR to JPY has an earlier day's rate on 2026-03-04.",
    ]
