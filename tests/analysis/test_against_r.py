"""Seeded tables and R's results for them, both made by from_r/make.R."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analysis.bayes import BayesAnova, bayes_anova, bayes_correlation, bayes_ttest
from analysis.bayes.design import make_design

FOLDER = Path(__file__).parent / "from_r"
BAYES, AOV, CAR, SIMPLE = (
    pd.read_csv(FOLDER / f"results_{name}.csv") for name in ("bayes", "aov", "car", "simple")
)


def read(name):
    """Factors g to j are between subjects, and a to d within."""
    data = pd.read_csv(FOLDER / f"{name}.csv").sample(frac=1, random_state=0)
    between, within = ([f for f in letters if f in data] for letters in ("ghij", "abcd"))
    return data, between, within


def classical(name, **options):
    """Without the Bayes factors, of which four factors have 167."""
    data, between, within = read(name)
    design = make_design(data, "y", [*between, *within], within, "id")
    return BayesAnova(None, None, 0.5, 1, _design=design).classical(**options).set_index("term")


def assert_equal(found, expected):
    assert sorted(found.index) == sorted(expected.index)
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, rtol=1e-7)


@pytest.mark.parametrize("name", BAYES["table"].unique())
def test_bayes_factors_are_those_of_bayesfactor(name):
    data, between, within = read(name)
    models = bayes_anova(data, "y", between=between, within=within, subject="id").models
    found, expected = (
        rows.set_index(rows["terms"].map(lambda terms: str(sorted(terms.split(" + ")))))["log_bf"]
        for rows in (models[models["terms"] != "null"], BAYES[BAYES["table"] == name])
    )
    largest = (found - expected).abs().max(skipna=False)
    print(f"{len(found)} models; the largest difference in log BF is {largest:.4f}")
    assert largest < 0.02


@pytest.mark.parametrize(("test", "alternative", "expected"), SIMPLE.to_numpy().tolist())
def test_t_tests_and_correlations_are_those_of_bayesfactor(test, alternative, expected):
    data = pd.read_csv(FOLDER / "a.csv", index_col="id")
    x, y = (data["y"][data["a"] == level] for level in ("a1", "a2"))
    compute = {
        "one_sample": partial(bayes_ttest, x, 1),
        "paired": partial(bayes_ttest, x, y, paired=True),
        "two_samples": partial(bayes_ttest, x, y[:5]),
        "correlation": partial(bayes_correlation, x, y, kappa=1 / 3),
    }[test]
    found = compute(alternative=alternative).log_bf
    print(f"The difference in log BF is {abs(found - expected):.5f}")
    assert found == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("name", AOV["table"].unique())
def test_f_tests_and_effect_sizes_are_those_of_aov(name):
    expected = AOV[AOV["table"] == name].drop(columns="table").set_index("term")
    assert_equal(classical(name, ss_type=1), expected)
    data, between, _ = read(name)
    if len(between) < 2 or data.value_counts(between).nunique() == 1:
        assert_equal(classical(name), expected)


@pytest.mark.parametrize("name", CAR["table"].unique())
@pytest.mark.parametrize(("ss_type", "options"), [(2, {}), (3, {"ss_type": 3})])
def test_unequal_groups_and_sphericity_are_treated_as_by_car(name, ss_type, options):
    found = classical(name, **options)
    expected = CAR[(CAR["table"] == name) & (CAR["ss_type"] == ss_type)].set_index("term")
    assert_equal(found, expected[["F", "p"]])
    if len(corrected := expected[["epsilon", "p_greenhouse_geisser"]].dropna()):
        assert_equal(found[found["epsilon"] < 1 - 1e-9], corrected)
