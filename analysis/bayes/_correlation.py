"""The default Bayes factor for Pearson's correlation (Ly et al. 2016)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from analysis.bayes.inputs import is_constant, pairs, sign_of
from analysis.bayes.integration import widening_grid
from experiments.common.errors import InputError

# Beyond these, pingouin's closed forms overflow, or cancel on the side away from the data.
_ORDINARY_N, _ORDINARY_T = 100, 6


@dataclass(frozen=True)
class BayesCorrelation:
    """`low` to `high` is the 95% confidence interval of `r`."""

    r: float
    low: float
    high: float
    n: int
    log_bf: float


def bayes_correlation(
    x: ArrayLike, y: ArrayLike, *, alternative: str = "two-sided", kappa: float = 1.0
) -> BayesCorrelation:
    """Test whether `x` and `y` are correlated.

    Parameters
    ----------
    x, y : paired by label if both have labels, as two Series do; otherwise by position.
        A pair with a masked value is left out.
    alternative : "two-sided", "greater" or "less"
    kappa : width of the stretched beta prior; 1 is uniform, as in JASP, and R's default is 1/3

    Raises
    ------
    InputError
        For under four pairs, missing values, labels that do not pair up, a constant variable or
        a perfect correlation.
    """
    sign, (first, second) = sign_of(alternative), pairs(x, y, 4)
    if not 0.01 <= kappa <= 2:
        raise InputError(f"kappa must be from 0.01 to 2; got {kappa}.")
    if is_constant(first) or is_constant(second):
        raise InputError("A variable is constant, so it has no correlation.")
    pearson = stats.pearsonr(first, second)
    r, n = float(pearson.statistic), len(first)
    if 1 - abs(r) < 1e-12:
        raise InputError("The correlation is perfect, so its Bayes factor is infinite.")
    if n <= _ORDINARY_N and r**2 * (n - 2) <= _ORDINARY_T**2 * (1 - r**2) and abs(r) < 0.9:
        import pingouin  # Takes seconds, which an ANOVA alone need not pay.

        log_bf = float(np.log(pingouin.bayesfactor_pearson(r, n, alternative, kappa=kappa)))
    else:
        sides = [_positive_side(side * r, n, kappa) for side in ([sign] if sign else [1, -1])]
        log_bf = float(special.logsumexp(sides) - np.log(len(sides)))
    interval = pearson.confidence_interval()
    return BayesCorrelation(r, float(interval.low), float(interval.high), n, log_bf)


def _positive_side(r: float, n: int, kappa: float) -> float:
    """Integrate Hotelling's exact likelihood of r over ρ > 0, in Fisher's z = atanh ρ."""
    observed = np.arctanh(r)
    peak = max(observed, 0)
    edges = peak + widening_grid(-peak, 20, 1 / n, 2_000)
    z = (edges[1:] + edges[:-1]) / 2

    def log_cosh(value: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.logaddexp(value, -value) - np.log(2))

    def log_series(rho: np.ndarray | float) -> np.ndarray:
        # 2F1(½, ½; n − ½; ·) by its series: scipy's overflows for large n.
        k = np.arange(200)
        ratios = np.multiply.outer((1 + rho * r) / 2, (k + 0.5) ** 2 / (k + n - 0.5) / (k + 1))
        return np.asarray(np.log1p(ratios.cumprod(-1).sum(-1)))

    likelihood = (
        (n - 1.5) * (log_cosh(observed) - log_cosh(z - observed))
        - log_cosh(z) / 2
        + log_series(np.tanh(z))
        - log_series(0.0)
    )
    prior = -2 / kappa * log_cosh(z) + np.log(2) - special.betaln(0.5, 1 / kappa)
    return float(special.logsumexp(likelihood + prior + np.log(np.diff(edges))))
