"""Why instructions generalise: the geometry of activity, and the cost of conditional clauses."""

from analysis.instructed._ccgp import CCGP, ccgp
from analysis.instructed.clauses import ClauseTest, clause_test

__all__ = ["CCGP", "ClauseTest", "ccgp", "clause_test"]
