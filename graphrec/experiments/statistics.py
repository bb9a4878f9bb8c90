"""Intervals and tests for a score that varies both with the seed and with the users drawn."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean, its standard error, and the degrees of freedom of that error."""

    mean: float
    error: float
    freedom: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        """From ``values [seeds, users]``. A side of length 1 adds nothing to the error.

        The squared errors of the mean over seeds and of the mean over users add up, with the
        degrees of freedom of Welch and Satterthwaite.
        """
        sides = [side for side in (values.mean(1), values.mean(0)) if len(side) > 1]
        if not sides:
            return cls(float(values.mean()), math.nan, 1)
        squares = np.array([side.var(ddof=1) / len(side) for side in sides])
        spread = (squares**2 / [len(side) - 1 for side in sides]).sum()
        freedom = squares.sum() ** 2 / spread if spread else 1
        return cls(float(values.mean()), math.sqrt(squares.sum()), float(freedom))

    def interval(self) -> tuple[float, float]:
        """Student's 95% interval."""
        half = self.error * stats.t.ppf((1 + CONFIDENCE) / 2, self.freedom)
        return self.mean - half, self.mean + half

    def p_value(self) -> float:
        """The two-sided test that the true mean is 0."""
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stats.t.sf(abs(self.mean) / self.error, self.freedom))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction, which bounds the chance of any false finding. NaN is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), math.nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)
