"""The scale on which a treatment's dose enters the model.

A dilution series spans powers of ten. As given, all its doses but the highest look like none.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from mfcd.core.dataset import Dataset
from mfcd.model.columns import logged
from mfcd.model.scales import LOG_KNOTS, LOG_REACH, OTHER_PRIOR, PLAIN, Scale

HALF_DOSES = 32  # values of c in each family of scales
DRAWS = 16


@dataclass(frozen=True)
class DoseScales:
    """By the treatments' columns."""

    fitted: dict[int, Scale]  # what the graph is fitted on; absent if that is the dose itself
    drawn: dict[int, list[Scale]]  # from the posterior, each stretched to suit the fitted slopes


def dose_scales(data: Dataset) -> DoseScales:
    """Whether effects are straighter in x / (x + c) or log(1 + x / c) than in the dose x.

    A scale's evidence is the mean, over the variables, of that of a regression on the dose beside
    the other treatments. All bent scales together are a tenth as likely beforehand as none.
    """
    scales = DoseScales({}, {})
    for v in np.flatnonzero(data.treatments).tolist():
        doses = data.values[:, v]
        if doses.min() < 0 or len(np.unique(doses)) < 3:
            continue
        options = [PLAIN, *_bent_scales(doses[doses > 0].min(), doses.max())]
        weights = _evidence(data, v, [scale(doses) for scale in options])
        weights[1:] += OTHER_PRIOR - np.log(len(options) - 1)
        if logsumexp(weights[1:]) > weights[0]:
            scales.fitted[v] = options[1 + int(np.argmax(weights[1:]))]
        fitted = scales.fitted.get(v, PLAIN)
        places = np.searchsorted(np.cumsum(softmax(weights)), (np.arange(DRAWS) + 0.5) / DRAWS)
        places = np.random.default_rng(v).permutation(places)
        scales.drawn[v] = [_standing_in(options[place], fitted, doses) for place in places]
    return scales


def _standing_in(scale: Scale, fitted: Scale, doses: np.ndarray) -> Scale:
    """The multiple of a scale whose regression on the fitted one has slope 1."""
    if scale is fitted:
        return scale
    variance, covariance = np.cov(fitted(doses), scale(doses))[0]
    return replace(scale, images=scale.images * variance / covariance)


def _bent_scales(lowest: float, highest: float) -> list[Scale]:
    x = np.append(0, np.geomspace(lowest / LOG_REACH, highest * LOG_REACH, LOG_KNOTS - 1))
    halves = np.geomspace(lowest, highest, HALF_DOSES)
    return [Scale(x, images) for c in halves for images in (x / (x + c), np.log1p(x / c))]


def _evidence(data: Dataset, treatment: int, options: list[np.ndarray]) -> np.ndarray:
    """The log evidence of each way to write the dose, up to a constant."""
    others = data.treatments & (np.arange(len(data.variables)) != treatment)
    design = np.column_stack([np.ones(len(data.values)), data.values[:, others]])
    counts = np.array([each.kind == "count" for each in data.domains]) & ~data.log
    values = logged(data)
    values[:, counts] = np.log1p(values[:, counts].clip(0))
    read = ~np.isnan(values) & ~data.hard
    gains = [np.zeros((1, len(options)))]  # that it acts on nothing
    patterns = pd.Series([column.tobytes() for column in read.T])[~data.treatments]
    for group in patterns.groupby(patterns).groups.values():
        rows = read[:, group[0]]
        if (spare := rows.sum() - design.shape[1]) < 3:
            continue
        table = np.column_stack([*options, values[:, group]])[rows]
        table -= design[rows] @ np.linalg.lstsq(design[rows], table, rcond=None)[0]
        table /= np.linalg.norm(table, axis=0).clip(1e-300)
        explained = (table[:, len(options) :].T @ table[:, : len(options)]) ** 2
        gains.append(-(spare * np.log1p(-explained.clip(max=1 - 1e-12)) + np.log(spare)) / 2)
    return np.asarray(logsumexp(np.vstack(gains), axis=0))
