"""Bayes factors the slow way: the whole N × N covariance, and a plain grid over the priors.

It shares no algebra with analysis.bayes: no contrasts, no strata, no sampling.
"""

from functools import reduce
from itertools import product

import numpy as np
from scipy import linalg, special, stats


def kernel(data, term):
    """The covariance that a term's effects give the rows. Fixed effects sum to zero."""

    def of(name):
        values = data[name].to_numpy()
        return (values[:, None] == values) - (name != "subject") / len(set(values))

    return reduce(np.multiply, map(of, term.split(":")))


def log_marginal(data, terms, r_fixed=0.5, step=0.7):
    """Against the intercept alone. Each g has the prior r² / χ²(1)."""
    differences = linalg.null_space(np.ones((1, len(data))))  # The intercept drops out of them.
    y = differences.T @ data["y"].to_numpy()
    kernels = np.array([differences.T @ kernel(data, term) @ differences for term in terms])
    widths = np.array([1 if "subject" in term else r_fixed for term in terms])
    grid = np.array(list(product(np.arange(-11, 3.6, step), repeat=len(terms))))
    log_weights = (stats.chi2.logpdf(np.exp(grid), 1) + grid + np.log(step)).sum(1)
    covariances = np.eye(len(y)) + np.tensordot(widths**2 / np.exp(grid), kernels, 1)
    unexplained = np.linalg.solve(covariances, y) @ y / (y @ y)
    log_bf = -np.linalg.slogdet(covariances)[1] / 2 - len(y) / 2 * np.log(unexplained)
    return special.logsumexp(log_bf + log_weights)
