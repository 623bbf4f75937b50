"""A comparison is false for NaN, which is fine for picking rows but not as a covariate."""

import numpy as np
import pandas as pd
import pytest

import logjoint as lj

AGES = np.array([70.0, np.nan, 30.0])
both_forms = pytest.mark.parametrize("form", [np.array, pd.Series])


@lj.model
def effect(age, predictor):
    lj.factor("fit", np.sum(predictor(age, lj.sample("b", lj.Normal(0, 1)))))


@both_forms
@pytest.mark.parametrize(
    "predictor",
    [
        lambda age, b: b * (age > 65),
        lambda age, b: ~(age <= 65) * b,
        lambda age, b: b * (age > 65).astype(int),
        lambda age, b: b * ((age > 65) - 0.5),
        lambda age, b: b * ((age > 18) & (age < 65)),
        lambda age, b: b * np.where(age == 70, 1, 0),
        lambda age, b: np.where(age > 65, b, 0),
    ],
)
def test_missing_data_that_counts_as_zero_gets_a_warning(form, predictor):
    with pytest.warns(UserWarning, match="missing value counts as a 0.*test_missing_comparisons"):
        lj.LogDensityFunction(effect(form(AGES), predictor))


@both_forms
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("predictor", "slope"),
    [
        (lambda age, b: b * age[age > 0], 100),
        (lambda age, b: (b * np.ones(3))[age > 0], 2),
        (lambda age, b: b * np.where(age > 0, age, 0), 100),
        (lambda age, b: b * (~np.isnan(age) & (age > 65)), 1),
        (lambda age, b: b * (np.nan_to_num(age) > 65), 1),
        (lambda age, b: b * (age > 0).sum(), 2),
        (lambda age, b: (b * np.nan_to_num(age)).values, 100),
    ],
)
def test_missing_data_that_is_dealt_with_gets_none(form, predictor, slope):
    density = lj.LogDensityFunction(effect(form(AGES), predictor))
    assert density.value_and_grad([0.0])[1] == pytest.approx([slope])
