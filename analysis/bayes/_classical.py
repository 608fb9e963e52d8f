"""The classical ANOVA of a design, by pingouin."""

import numpy as np
import pandas as pd

from analysis.bayes.design import Design
from experiments.common.errors import InputError, warn


def classical_anova(design: Design) -> pd.DataFrame:
    """One row a term. Unbalanced between designs have type II sums of squares."""
    import pingouin  # Takes seconds, which a Bayesian ANOVA alone need not pay.

    if design.within and len(design.factors) > 2:
        raise InputError(
            "pingouin has no classical ANOVA of repeated measures on over two factors."
        )
    # pingouin builds formulas from the names, so it gets plain ones.
    plain = {name: f"factor{index}" for index, name in enumerate(design.factors)}
    table = pd.DataFrame({new: design.table[old].cat.codes for old, new in plain.items()})
    table["y"] = design.table[design.dv]
    between, within = ([plain[f] for f in names] for names in (design.between, design.within))
    if design.subject:
        table["subject"] = design.table[design.subject].cat.codes
        whole = table.groupby("subject")["y"].transform("size") == design.n_levels(*design.within)
        if n_partial := table["subject"][~whole].nunique():
            warn(f"The classical ANOVA leaves out the {n_partial} subjects who lack a cell.")
        table = table[whole]
        n_groups = design.n_levels(*design.between)
        if table["subject"].nunique() <= n_groups or len(
            table[[*plain.values()]].value_counts()
        ) < (design.n_levels(*design.factors)):
            raise InputError("Too few subjects have every cell for a classical ANOVA.")
        if table["subject"].nunique() - n_groups < design.n_levels(*design.within) - 1:
            raise InputError("pingouin's test of sphericity needs more subjects than levels.")
    with np.errstate(all="ignore"):  # Of that test, when some differences are constant.
        if not within:
            result = pingouin.anova(table, "y", between)
        elif not between:
            result = pingouin.rm_anova(table, "y", within, "subject", correction=True)
        else:
            result = pingouin.mixed_anova(table, "y", *within, "subject", *between, correction=True)
    result = result.rename(columns={"DF1": "ddof1", "DF": "ddof1", "DF2": "ddof2"})
    if "ddof2" not in result:
        result = result.assign(ddof2=result["ddof1"].iloc[-1]).iloc[:-1]
    names = {new: old for old, new in plain.items()}

    def term(source: str) -> str:
        parts = names if source == "Interaction" else source.split(" * ")
        return ":".join(names[part] for part in sorted(parts))

    columns = {"ddof1": "dof1", "ddof2": "dof2", "F": "F", "p_unc": "p"}
    columns |= {"p_GG_corr": "p_greenhouse_geisser"} if within else {}
    tests = result.reindex(columns=[*columns]).rename(columns=columns).astype(float)
    return pd.DataFrame({"term": result["Source"].map(term), **tests})
