"""Error consistency (Geirhos et al. 2020): do people and networks fail on the same trials?"""

import pandas as pd

from analysis.curves.means import WINDOW
from analysis.curves.networks import CELL


def error_consistency(yoked: pd.DataFrame) -> pd.DataFrame:
    """Cohen's κ for each participant and cell, against the agreement expected by chance.

    Chance is taken within each class and run of 40 trials, since learning and a response bias
    that the two share would otherwise count as consistency. Agreement is linear in the network's
    answer, so the share of networks that were right gives the exact mean over networks.

    Parameters
    ----------
    yoked : one row a trial, with the participant's ``correct`` and the networks' ``accuracy``
    """
    trials = yoked.dropna(subset="correct")
    who = [*trials.filter(CELL), "participant"]
    person, network = trials["correct"].astype(float), trials["accuracy"]
    strata = [
        *(trials[key] for key in who),
        trials["grammatical"],
        (trials["position"] - 1) // WINDOW,
    ]
    scores = pd.DataFrame({"person": person, "network": network})
    rates = scores.groupby(strata, dropna=False).transform("mean")
    agreement = trials[who].assign(
        observed=_agreement(person, network), expected=_agreement(rates["person"], rates["network"])
    )
    means = agreement.groupby(who, as_index=False, dropna=False).mean()
    room = (1 - means["expected"]).where(means["expected"] < 1 - 1e-9)
    return means.assign(kappa=(means["observed"] - means["expected"]) / room)


def _agreement(first: "pd.Series[float]", second: "pd.Series[float]") -> "pd.Series[float]":
    return first * second + (1 - first) * (1 - second)
