"""Rows of means, totals and the like, which would pass for samples."""

import re
import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.tables.cells import as_strings, fold, is_number, place, text, to_text
from mfcd.tables.numerals import loose_numbers
from mfcd.tables.row_names import row_names

_REMARK = r"(\s?[(\[±:%].*|\s?\+/-.*| values?)?"
_CENTRE = (
    r"(grand |sub ?|overall |geo(metric)?\.? ?|arithmetic |weighted )?"
    r"(totals?|sums?|means?|averages?|avg\.?|medians?)"
)
_SPREAD = (
    r"s\.?d\.?|std\.?|st(d|andard)?\.? ?(dev|err)[a-z]*(\.[sp]?)?( of the mean)?|s\.e\.(m\.?)?"
    r"|variance|% ?c\.?v\.?|c\.?v\.? ?[(\[]?%[)\]]?|(% ?)?rsd|coef[a-z]*\.? (of )?var[a-z]*\.?"
    r"|iqr|9[059] ?% ?ci|(1st|3rd|lower|upper) (qu\.|quartile)|[0-9]+(th|%) percentile"
)
_TRANSLATED = (
    r"mittelwert|durchschnitt|summe|gesamt(ergebnis|summe)?|standardabweichung|stabw"
    r"|moyenne|médiane|somme|[ée]cart[ -]type|promedio|suma|totale|desviaci[oó]n est[aá]ndar"
    r"|gemiddelde|totaal|平均值?|平均値|合计|合計|总计|标准差|標準偏差"
)
_SUMMARY = re.compile(rf"({_CENTRE}|{_SPREAD}|{_TRANSLATED}){_REMARK}")
# Alone, these may well be a sample's name.
_BESIDE_SUMMARY = re.compile(
    r"n|count|min\.?|max\.?|m(in|ax)imum|range|se|sem|var|c\.?v\.?|q[13]|\d+%|m[eé]dia|mw|ave"
)
_MOST_SUMMARIES = 12  # rows at a table's end
_FEW_ROWS = 10  # in which a category may well occur only once
_FEWEST_ROWS = 3  # that a summary is of
# How rarely a sample may equal the others' mean by chance, to count as a summary: with a label or
# a blank line that suggests it, and without.
_RARE, _VERY_RARE = 1e-3, 1e-6

Numbers = Callable[[int], np.ndarray]
Statistic = Callable[[np.ndarray], float]

_UNLABELLED: tuple[Statistic, ...] = (np.mean, np.sum)
_EXACT: tuple[Statistic, ...] = (np.min, np.max, len)
_LABELLED: tuple[Statistic, ...] = (
    *_UNLABELLED,
    *_EXACT,
    np.ptp,
    lambda x: x.var(ddof=1),
    lambda x: x.std(ddof=1),
    lambda x: x.std(ddof=1) / np.sqrt(len(x)),
    lambda x: x.std(ddof=1) / (x.mean() or np.nan),
    lambda x: 100 * x.std(ddof=1) / (x.mean() or np.nan),
)


def refuse_summaries(frame: pd.DataFrame, categories: Callable[[str], bool]) -> None:
    """`categories` says which columns hold labels, among which "average" and "SD" may be."""
    if frame.empty:
        return
    names = row_names(frame)
    numbers = cache(lambda at: loose_numbers(frame.iloc[:, at]))
    _check_last_labels(frame, names, categories)
    if names is not None and not categories(str(names.name)):
        _check_other_labels(frame, names, numbers)
    _check_last_numbers(frame, numbers)


def _check_last_labels(
    frame: pd.DataFrame, names: pd.Series | None, categories: Callable[[str], bool]
) -> None:
    """A label at the end is proof enough, unless rows further up have it too."""
    found = []
    for row in reversed(range(len(frame))[-_MOST_SUMMARIES:]):
        cells = [text(cell) if pd.isna(cell) is not True else "" for cell in frame.iloc[row]]
        first = next((at for at, cell in enumerate(cells) if cell), 0)
        unlabelled = not cells[first] or is_number(cells[first])
        column = names if names is not None and unlabelled else frame.iloc[:, first]
        label = text(column.iloc[row])
        if _SUMMARY.fullmatch(fold(label)) and label not in frame.columns:
            found.append((row, label, column))
        elif not _BESIDE_SUMMARY.fullmatch(fold(label)) and any(map(is_number, cells)):
            break
    for row, label, column in reversed(found):
        categorical = categories(str(column.name)) or isinstance(column.dtype, pd.CategoricalDtype)
        if not (categorical and len(frame) <= _FEW_ROWS) and label not in to_text(column)[:row]:
            raise _refusal(frame, row, label)


def _check_other_labels(frame: pd.DataFrame, names: pd.Series, numbers: Numbers) -> None:
    """A row called `mean` after each group, or above the samples, is one if its numbers agree."""
    folded = as_strings(names).str.strip().str.lower()
    labelled = folded.str.fullmatch(f"(?:{_SUMMARY.pattern}|{_BESIDE_SUMMARY.pattern})")
    samples = ~labelled.to_numpy(bool, na_value=False)
    group = np.cumsum(np.append(False, samples[1:] & ~samples[:-1]))
    for row in np.flatnonzero(~samples)[:_MOST_SUMMARIES]:
        for rows in (samples, samples & (group == group[row])):
            if _chance(frame, numbers, row, rows, _LABELLED) < _RARE:
                raise _refusal(frame, row, text(names.iloc[row]))


def _check_last_numbers(frame: pd.DataFrame, numbers: Numbers) -> None:
    """A spreadsheet's last rows may be formulas without a label."""
    rows = np.arange(len(frame))
    last = rows[-_MOST_SUMMARIES:]
    gaps = last[1:][np.diff(frame.index[last]) > 1] if frame.index.name == "line" else []
    for row in last:
        gap = max((each for each in gaps if each <= row), default=None)
        chance = _chance(frame, numbers, row, rows < (gap or row), _UNLABELLED)
        what = f"{place(frame, row)} holds the mean or the sum of the rows above it"
        if gap and chance < _RARE:
            raise InputError(f"{what}; remove it, or if it is a sample, the blank line before it")
        if chance < _VERY_RARE:
            warnings.warn(f"{what}; remove it unless it is a sample", MfcdWarning, stacklevel=6)
            return


def _chance(
    frame: pd.DataFrame,
    numbers: Numbers,
    row: int,
    others: np.ndarray,
    statistics: tuple[Statistic, ...],
) -> float:
    """About how often a sample would equal one of the others' `statistics` in every column, to the
    digits that this row has. It is 1 if the row does not."""
    chances = dict.fromkeys(statistics, 1.0)
    for at in range(frame.shape[1] if others.sum() >= _FEWEST_ROWS else 0):
        value, rest = numbers(at)[row], numbers(at)[others]
        rest = rest[np.isfinite(rest)]
        if not np.isfinite(value) or len(rest) < _FEWEST_ROWS:
            continue
        digits = len(np.format_float_positional(value, 6, fractional=False).partition(".")[2])
        rounding = 0.5 * 10.0**-digits + 1e-6 * abs(value)
        chances = {of: p for of, p in chances.items() if abs(of(rest) - value) <= rounding}
        if not chances:
            return 1.0
        usual = value in rest or rest.std() <= rounding  # such a value proves little
        tie = max(np.mean(rest == value), 1 / len(rest))
        near = 1 if usual else rounding / rest.std()
        chances = {of: p * (tie if of in _EXACT else near) for of, p in chances.items()}
    return min(chances.values())


def _refusal(frame: pd.DataFrame, row: int, label: str) -> InputError:
    return InputError(
        f"{place(frame, row)} ({label!r}) is not a sample; remove such summaries, or if it is a "
        "sample, give it another name"
    )
