"""The same days give the same ages however they are spelled, or a message says what is in doubt."""

import io

import numpy as np
import pandas as pd
import pytest

import ppbandits as ppb
from tests.helpers import zoo

# Out of order, with gaps, across a new year, and with a day that cannot be a month.
DAYS = pd.to_datetime(["2026-01-02", "2025-12-30", "2026-02-01", "2026-01-13"])
WEIGHTS = [0.25, 0.125, 1, 0.5]
SERIALS = (DAYS - pd.Timestamp("1899-12-30")).days


def weights(log, discount=0.5, **columns):
    """Row `i` is a success of arm `i` unless the log says otherwise. Return each arm's total."""
    log = pd.DataFrame(log)
    log = log.assign(**{"arm": np.arange(len(log)), "success": 1} | dict(log.items()))
    agent = ppb.Agent(zoo("bernoulli"), discount=discount)
    agent.observe_log(log, **columns)
    return agent._learner.engine.state()["seen"][: int(log["arm"].max()) + 1, 0].tolist()


FORMATS = [
    "%Y-%m-%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y",
    "%m/%d/%Y", "%d.%m.%Y %H:%M", "%a %m/%d/%Y %I:%M %p", "%m/%d/%y", "%d %m %Y",
    " %Y-%m-%dT%H:%M:%SZ ",
    "%G-W%V-%u", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%d%H%M", "%Y%m%dT%H%M%S",
]  # fmt: skip


@pytest.mark.parametrize(
    "days",
    [
        *(DAYS.strftime(form) for form in FORMATS),
        DAYS,
        DAYS.date,
        DAYS.to_period("D"),
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.as_unit("ns").astype("int64"),
        DAYS.strftime("%Y%m%d").astype(float),
        SERIALS + 0.5,
        [46002, 46001, 46004, 46003],
        [DAYS[0], "30 Dec 2025", 20260201, "13/01/2026 09:00+01:00"],
        ["2026-W9", "2025-W52", "2026-W11", "2026-W10"],
        ["Jan 2026", "Dec 2025", "Apr 2026", "Feb 2026"],
        ["2026Q1", "2025Q4", "2026Q4", "2026Q2"],
        ["02/01/2026", "01/01/2026", "04/01/2026", "03/01/2026"],
        [f"2 Mar 2026 {at}" for at in ("09:00Z", "10:00 GMT+2", "06:00-05:00", "10:00 UTC")],
        pd.Categorical(["Tue", "Mon", "Fri", "Wed"], ["Mon", "Tue", "Wed", "Fri"], ordered=True),
    ],
    ids=lambda days: str(days[0]),
)
def test_days_have_the_same_ages_in_any_spelling(days):
    assert weights({"day": days}, round="day") == WEIGHTS


def test_two_spellings_of_a_day_are_one_round():
    assert weights({"round": ["2 Mar 2026", "2026-03-02", "1 March 2026"]}) == [1, 1, 0.5]


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (SERIALS, "row 0.*ambiguous.*spreadsheet"),
        ([202411, 202412, 202501], "row 2.*months or weeks"),
        (["202552", "202601"], "months or weeks"),
        ([20244, 20251], "quarters"),
        ([251231, 260101], "days"),
        ([2025365, 2026001], "days"),
        ([31122025, 1012026], "day or the month first"),
        (["01/02/2026", "02/01/2026"], "ambiguous.*format="),
        (["13/01/2026", "01/14/2026"], "row 1"),
        (["2026-03-02 10:00", "2026-03-02 09:00Z"], "time zone"),
        (["2026-03-02", 46084], "row 1.*all numbers, or dates"),
        ([46083, 20260303], "one form"),
        ([1_772_409_600_000, 1_772_496_000], "one form and unit"),
        (["30 Dec", "2 Jan"], "numbers, or dates"),
        (["2026-03-02", "now"], "row 1"),
        (["2026-02-28", "2026-02-30"], "row 1"),
    ],
)
def test_ages_in_doubt_are_refused_only_under_a_discount(days, message):
    with pytest.raises(ppb.DataError, match=message):
        weights({"day": days}, round="day")
    assert weights({"day": days}, discount=1, round="day") == [1] * len(days)


@pytest.mark.parametrize("first", [0, 2020, 46083, 202410, 30_000_000])
def test_a_history_keeps_its_gaps_wherever_it_starts(first):
    history = {"round": [first + 2, first], "component": [0, 1], "count": 1}
    assert weights(history) == [1, 0.25]


def test_a_column_or_an_index_called_round_is_the_round():
    assert weights({" Round": [3, 1]}) == [1, 0.25]
    assert weights(pd.DataFrame(index=pd.Index([3, 1], name="round"))) == [1, 0.25]


@pytest.mark.parametrize("round_", [None, "day"])
@pytest.mark.parametrize("nothing", ["2026-03-09,1,0,0", "2026-03-03,1,,0", "x,,0,0", ",,,"])
def test_a_row_that_holds_nothing_changes_nothing(round_, nothing):
    lines = ["day,arm,success,n", "2026-03-02,0,1,1", "2026-03-05,1,1,1", ""]
    log = pd.read_csv(io.StringIO(f"\n{nothing}\n".join(lines)))
    assert weights(log, count="n", round=round_) == [0.5, 1]


def test_an_outcome_that_was_not_seen_still_takes_its_round():
    assert weights({"success": [1, None, 1]}) == [0.25, 0, 1]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"Date": ["3 Mar 2026", "2 Mar 2026"], "n": 1}, "pass round='Date'"),
        ({"at": DAYS.sort_values(), "n": 5}, "pass round='at'"),
        (pd.DataFrame({"n": 1}, index=DAYS), "round= column"),
        ({"arm": [0, 0, 1], "n": [1, 1, 2]}, "mixes totals"),
    ],
)
def test_rows_are_not_aged_against_the_tables_own_evidence(log, message):
    with pytest.raises(ppb.DataError, match=message):
        weights(log, count="n")
    assert sum(weights(log, discount=1, count="n")) == len(pd.DataFrame(log))
