"""Default Bayes factors: ANOVA, t-tests and correlations. All are natural logarithms."""

from analysis.bayes._correlation import BayesCorrelation, bayes_correlation
from analysis.bayes._ttest import BayesTTest, bayes_ttest
from analysis.bayes.anova import BayesAnova, bayes_anova

__all__ = [
    "BayesAnova",
    "BayesCorrelation",
    "BayesTTest",
    "bayes_anova",
    "bayes_correlation",
    "bayes_ttest",
]
