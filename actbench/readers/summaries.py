"""Finds the rows and columns of a table of results that are not scores to compare.

One that is named as a summary, and equals it, is left out. Values alone never leave one out: they
only raise a question.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from actbench._utils.arrays import Array
from actbench.errors import abbreviate
from actbench.readers.roles import IGNORE, Roles, question, words
from actbench.readers.table import are_whole, to_numbers

FOOTER_ROWS = 12
_MEASURE_WORD = re.compile(
    r"acc|accuracy|top|error|loss|auc|precision|recall|score|value|duration|time|seconds|params"
    r"|g?flops|year|epochs?|size|videos|clips|samples|classes|delta|δ|diff|difference|gain"
    r"|n|num|test|val|train"
)


def _mean_ranks(scores: pd.DataFrame) -> list[pd.Series]:
    return [scores.rank(axis=1, ascending=ascending).mean() for ascending in (False, True)]


def _win_counts(scores: pd.DataFrame) -> list[pd.Series]:
    """Return them with and without ties, and whichever of high and low is better."""
    wins = [scores.eq(best, axis=0) for best in (scores.max(axis=1), scores.min(axis=1))]
    return [*(won.sum() for won in wins), *(won[won.sum(axis=1) == 1].sum() for won in wins)]


# What a summary's name says that it is: the first statistic that has one of the name's words.
_STATISTICS: dict[str, tuple[str, Callable[[pd.DataFrame], list[pd.Series]]]] = {
    "mean rank": ("ranks?", _mean_ranks),
    "count of wins": ("wins?", _win_counts),
    "standard error": ("sem?|stderr", lambda scores: [scores.sem(), scores.sem(ddof=0)]),
    "standard deviation": (
        "sd|std?|stdd?ev|deviation",
        lambda scores: [scores.std(), scores.std(ddof=0)],
    ),
    "median": ("median", lambda scores: [scores.median()]),
    "extreme": ("best|(min|max)(imum)?", lambda scores: [scores.min(), scores.max()]),
    "sum": ("sum|(sub)?totals?", lambda scores: [scores.sum()]),
    "mean": ("means?|avg|average|overall|all", lambda scores: [scores.mean()]),
}
_SUMMARY_WORD = re.compile(
    "|".join([*(word for word, _ in _STATISTICS.values()), "var|variance|ties|losses|count|ci"])
)
_QUALIFIER_WORD = re.compile(
    r"grand|standard|dev|error|err|acc\w*|top|score|of|no|num|weighted|macro|geo\w*|[pwtl]|value"
)


def is_measure(heading: str) -> bool:
    """Return whether a heading names a kind of number and no method, as `test_accuracy` does."""
    return bool(words(heading)) and all(map(_MEASURE_WORD.fullmatch, words(heading)))


def is_summary_name(name: str) -> bool:
    """Return whether a name is like `Mean of three` or `Std. dev.`, and unlike `Total-Text`."""
    parts = words(name)
    if parts in (["p", "value"], ["w", "t", "l"]) or {"mean", "avg", "average"} & {*parts}:
        return True
    others = [word for word in parts if not _SUMMARY_WORD.fullmatch(word)]
    return others != parts and all(map(_QUALIFIER_WORD.fullmatch, others))


def without_summaries(
    grid: pd.DataFrame, roles: Roles, row_role: str, column_role: str, doubtful: Sequence[str] = ()
) -> tuple[Array, Array, list[str]]:
    """Return masks of the rows and columns to keep, and notes on the others. Ask once of any doubt.

    Args:
        row_role: The role by which a user says that a row does hold scores.
        doubtful: Further names to ask about.
    """
    rows, columns = (
        np.array([bool(roles.peek(name)) or not is_summary_name(name) for name in names], bool)
        for names in grid.axes
    )
    notes = []
    doubts = {}
    for noun, role, cells, is_kept in (
        ("row", row_role, grid.loc[:, columns], rows),
        ("column", column_role, grid.loc[rows].T, columns),
    ):
        statistics, unclear = _check_summaries(cells, is_kept, roles)
        for name, statistic in statistics.items():
            notes.append(f"the {noun} {name!r}, which is the {statistic} of the others")
        if role == "method":
            unclear += _off_scale(cells[is_kept])
        for name in (*unclear, *cells.index.intersection(doubtful)):
            if not roles.peek(name):
                doubts[name] = role
    if doubts:
        raise question(
            f"{abbreviate(map(repr, doubts), 8)} may hold scores to compare, or something else"
            " such as a summary",
            [dict.fromkeys(doubts, IGNORE), doubts],
        )
    return rows, columns, notes


def _off_scale(methods: pd.DataFrame) -> list[str]:
    """Return the rows that may be counts or times: whole, or far past 1 or 100, unlike the rest."""
    scores = to_numbers(methods)
    if len(scores) < 3 or not np.isfinite(scores).all() or not scores.size:
        return []
    is_odd = np.array(list(map(are_whole, scores)))
    is_odd &= np.count_nonzero(~is_odd) > 1
    for bound in (1, 100):
        if np.count_nonzero(scores.max(axis=1) <= bound) > 1:
            is_odd |= np.median(scores, axis=1) > 2 * bound
    return list(methods.index[is_odd])


def _check_summaries(
    cells: pd.DataFrame, is_kept: Array, roles: Roles
) -> tuple[dict[str, str], list[str]]:
    """Return the statistic of each row that is the summary it is named as, and the unclear rows."""
    is_plain = is_kept.copy()
    # One of the last rows may be a summary under a name that is not known here.
    plain = cells[is_kept]
    scores = _finite_numbers(plain)
    for row in range(max(len(plain) - FOOTER_ROWS, 2), len(plain)):
        is_telling = row == len(plain) - 1 or row > 3  # a few rows match by chance more often
        if is_telling and _summarises(plain.iloc[row], scores[:row]):
            is_plain[np.flatnonzero(is_kept)[row]] = bool(roles.peek(plain.index[row]))
    # The few rows below a summary are often more of them.
    is_below = np.logical_or.accumulate(~is_plain)
    is_trailing = is_below & is_plain & np.array([not roles.peek(name) for name in cells.index])
    if 2 * is_trailing.sum() < (~is_below).sum():
        is_plain &= ~is_trailing

    unclear = list(cells.index[is_kept & ~is_plain])
    scores = _finite_numbers(cells[is_plain])
    statistics = {}
    for name, summary in cells[~is_kept].iterrows():
        if statistic := _statistic_named(name, summary, scores):
            statistics[name] = statistic
        else:
            unclear.append(name)
    return statistics, unclear


def _finite_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(to_numbers(cells)).replace([np.inf, -np.inf], np.nan)


def _summarises(cells: pd.Series, scores: pd.DataFrame) -> bool:
    """Return whether the cells equal a statistic of the scores that no score is likely to equal."""
    for statistic, (_, compute) in _STATISTICS.items():
        is_among_scores = statistic in ("median", "extreme")
        if not is_among_scores and any(_equals(cells, form, 0.51) for form in compute(scores)):
            return bool(scores.nunique().min() > 1)
    return False


def _statistic_named(name: str, cells: pd.Series, scores: pd.DataFrame) -> str | None:
    """Return the statistic that a name stands for, if the cells are that of the scores."""
    for statistic, (word, compute) in _STATISTICS.items():
        if any(re.fullmatch(word, part) for part in words(name)):
            # It may have been computed before the scores were rounded.
            fits = len(scores) > 1 and any(_equals(cells, form, 1.0) for form in compute(scores))
            return statistic if fits else None
    return None


def _equals(cells: pd.Series, expected: pd.Series, slack: float) -> bool:
    """Return whether the cells have these values, to `slack` times their last digit."""
    found = to_numbers(cells)
    if not len(found) or not np.isfinite(found).all():
        return False
    # A spreadsheet drops final zeros, so the finest cell shows the precision.
    decimals = max(map(len, re.findall(r"[.,](\d+)", " ".join(cells))), default=0)
    tolerance = slack * 10.0**-decimals if decimals else 0.51
    return bool(np.allclose(found, expected, rtol=1e-6, atol=tolerance))
