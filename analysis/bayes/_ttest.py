"""The default Bayesian t-test (Rouder et al. 2009)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from analysis.bayes.inputs import check_width, is_constant, pairs, sample, sign_of
from analysis.bayes.integration import integrate_g
from experiments.common.errors import InputError

DEFAULT_WIDTH = 2**-0.5
# pingouin was checked this far. Near t = 100 it overflows, and later it is silently wrong.
_ORDINARY_T, _ORDINARY_N = 8, 500


@dataclass(frozen=True)
class BayesTTest:
    """`difference` is mean(x) − mean(y), and `low` to `high` its 95% confidence interval."""

    difference: float
    low: float
    high: float
    t: float
    dof: int
    p: float
    log_bf: float


def bayes_ttest(
    x: ArrayLike,
    y: ArrayLike | float = 0.0,
    *,
    paired: bool = False,
    alternative: str = "two-sided",
    r: float = DEFAULT_WIDTH,
) -> BayesTTest:
    """Test `x` against a number, or against the sample `y` with pooled variance.

    Parameters
    ----------
    x, y : masked values are left out, and so are their partners if `paired`
    paired : by label if both have labels, as two Series do; otherwise by position
    alternative : "two-sided", "greater" or "less", of x
    r : width of the Cauchy prior on the effect size

    Raises
    ------
    InputError
        For too few values, missing ones, zero variance, or labels that do not pair up.

    Examples
    --------
    >>> round(bayes_ttest([0.6, 0.7, 0.55, 0.65, 0.8], 0.5).t, 2)
    3.72
    """
    import pingouin  # Takes seconds, which an ANOVA alone need not pay.

    check_width("r", r)
    sign = sign_of(alternative)
    if not np.ndim(y):
        first, second = sample("x", x, 2), sample("y", np.ma.ravel(y), 1)[0]
    else:
        first, second = pairs(x, y, 2) if paired else (sample("x", x, 2), sample("y", y, 2))
    if second.ndim and not paired:
        flat = is_constant(first) and is_constant(second)
        sizes = len(first), len(second)
        n, dof = sizes[0] * sizes[1] / sum(sizes), sum(sizes) - 2
        squares = first.var() * sizes[0] + second.var() * sizes[1]
    else:
        flat = is_constant(first - second, first, second)
        sizes, n, dof = (len(first), 1), len(first), len(first) - 1
        squares = (first - second).var() * n
    if flat:
        raise InputError("The values have zero variance, so no t-test is possible.")
    # Not pingouin.ttest, which gives Welch's t to a formula for the pooled one.
    difference, error = float(first.mean() - second.mean()), np.sqrt(squares / dof / n)
    t = float(difference / error)
    if abs(t) <= _ORDINARY_T and n <= _ORDINARY_N and 0.2 <= r <= 2:
        log_bf = float(np.log(pingouin.bayesfactor_ttest(t, *sizes, r=r)))
    else:
        log_bf = _two_sided(t, n, dof, r)
    if sign:
        # The two one-sided factors average to the two-sided one.
        against = _against_the_data(t, n, dof, r)
        along = log_bf + np.log(2 - np.exp(against - log_bf))
        log_bf = float(along if sign * t > 0 else against)
    margin = float(error * stats.t.ppf(0.975, dof))
    p = stats.t.sf(sign * t, dof) if sign else 2 * stats.t.sf(abs(t), dof)
    return BayesTTest(
        difference, difference - margin, difference + margin, t, dof, float(p), log_bf
    )


def _two_sided(t: float, n: float, dof: int, r: float) -> float:
    def log_bf(q: np.ndarray) -> np.ndarray:
        inflation = 1 + n * np.exp(q[:, 0])
        gain = np.log1p(t**2 / dof) - np.log1p(t**2 / dof / inflation)
        return np.asarray((dof + 1) / 2 * gain - np.log(inflation) / 2)

    return integrate_g(log_bf, np.array([r])).log


def _against_the_data(t: float, n: float, dof: int, r: float) -> float:
    """The log factor for an effect of the sign opposite to t's, which pingouin does not offer.

    At noncentrality −λ the likelihood ratio is E exp(−λ²/2 − λ u R), with R ~ χ(dof + 1) and
    u = |t| / √(dof + t²). No term is large, so nothing cancels however large t is.
    """
    logs, step = np.linspace(-25, 3, 400, retstep=True)
    noncentrality = np.exp(logs)
    nodes, weights = np.polynomial.legendre.leggauss(200)
    pull = stats.chi.ppf((nodes + 1) / 2, dof + 1) * abs(t) / np.sqrt(dof + t**2)
    ratio = np.exp(-np.outer(noncentrality, pull)) @ weights / 2
    log_prior = np.log(2 * noncentrality * step) + stats.cauchy.logpdf(noncentrality, 0, r * n**0.5)
    return float(special.logsumexp(log_prior - noncentrality**2 / 2 + np.log(ratio + 1e-300)))
