"""Dropping incomplete rows, and the refusal where that would defeat a model of responding."""

import numpy as np
import pandas as pd
import pytest
from samples import quiet_fit
from scipy.special import expit

import modelspec as ms
from modelspec.api.common_rows import bind_all


@pytest.fixture(scope="module")
def trial():
    rng, rows = np.random.default_rng(0), 600
    arm = np.arange(rows) % 2
    y = np.cumsum(rng.normal(size=(3, rows)) - arm, axis=0)
    staying = np.cumprod(rng.random((2, rows)) < expit(1 - 0.5 * y[:2]), axis=0) > 0
    return pd.DataFrame({"arm": arm, "y1": y[0], "y2": y[1], "y3": y[2]}).mask(
        np.c_[np.zeros((rows, 2), bool), ~staying.T]
    )


@pytest.mark.parametrize("method", ["et", "ipw"])
def test_earlier_visits_in_a_propensity_are_refused(trial, method):
    formula = f"y3 ~ arm | propensity(arm + y1 + y2) | method({method})"
    with pytest.raises(ms.DataError, match=r"lack `y2`.*visits\(.*incomplete\(impute\).*incomplete\(drop\)"):
        quiet_fit(formula, trial)
    assert quiet_fit(f"{formula} | incomplete(drop)", trial).rows.dropped_total == trial["y2"].isna().sum()
    assert quiet_fit(f"{formula} | incomplete(impute, m=2)", trial).rows.total == len(trial)


def test_losing_every_missing_outcome_names_the_covariate(trial):
    data = trial.assign(aux=trial["y1"].mask(trial["y3"].isna()))
    with pytest.raises(ms.DataError, match="lack `aux`"):
        quiet_fit("y3 ~ arm | propensity(aux)", data)
    with pytest.raises(ms.DataError, match="`aux` is missing wherever the outcome is"):
        quiet_fit("y3 ~ arm | propensity(aux) | incomplete(impute)", data)
    with pytest.raises(ms.DataError, match="`aux` is observed in only 0 rows that have the outcome"):
        quiet_fit("y3 ~ aux | incomplete(impute)", trial.assign(aux=trial["y1"].where(trial["y3"].isna())))


def test_rows_that_lack_a_covariate_at_random_are_dropped_and_counted(incomplete, trial):
    with pytest.warns(ms.ModelspecWarning, match="Dropped"):
        fit = ms.fit("y ~ x + g + b | propensity(u)", incomplete)
    assert fit.rows.dropped_total == incomplete[["x", "g", "b"]].isna().any(axis=1).sum()
    assert quiet_fit("y3 ~ arm + y2", trial).rows.dropped_total  # it has no model of responding


def test_another_model_cannot_take_the_missing_outcomes_away(trial):
    bound = bind_all({"adjusted": "y3 ~ y2", "plain": "y3 ~ arm", "weighted": "y3 ~ arm | propensity(y1)"}, trial)
    rows = [model.design.counts.sum() for model in bound.models.values()]
    assert rows == [trial["y2"].count(), trial["y2"].count(), len(trial)]
    assert "weighted keeps its own rows" in bound.notes[1]
