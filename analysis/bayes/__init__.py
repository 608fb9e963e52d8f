"""Default Bayes factors: ANOVA, t-tests and correlations, in natural logs; model selection."""

from analysis.bayes._correlation import BayesCorrelation, bayes_correlation
from analysis.bayes._ttest import BayesTTest, bayes_ttest
from analysis.bayes.anova import BayesAnova, bayes_anova
from analysis.bayes.selection import ModelSelection, select_models

__all__ = [
    "BayesAnova",
    "BayesCorrelation",
    "BayesTTest",
    "ModelSelection",
    "bayes_anova",
    "bayes_correlation",
    "bayes_ttest",
    "select_models",
]
