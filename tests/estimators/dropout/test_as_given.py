"""Trials as their files and formulas come: labelled visits, columns out of order, and columns made from the arm."""

import numpy as np
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import modelspec as ms
from modelspec.errors import DataError

VISITS = " | visits(time=week, id=patient)"
JUMP = ' | dropout(jump_to_reference, arm=arm, reference="placebo")'


@pytest.fixture(scope="module")
def trial():
    return ms.example_data("trial").astype({"arm": str})


@pytest.fixture(scope="module")
def wide(trial):
    return trial.pivot(index=["patient", "arm"], columns="week", values="score").add_prefix("w").reset_index()


def labelled(trial, folder, labels):
    path, codes = folder / "trial.dta", dict(enumerate(labels, 1))
    pyreadstat.write_dta(trial.assign(week=trial["week"] // 2), path, variable_value_labels={"week": codes})
    return path


@pytest.mark.parametrize("weeks", [(2, 4, 10, 12), (2, 4, 6, 8)])
def test_labelled_visits_have_the_order_of_their_codes(trial, tmp_path, weeks):
    labels = [f"Week {week}" for week in weeks]
    fit = ms.fit("score ~ arm" + VISITS + JUMP, labelled(trial, tmp_path, labels))
    assert list(fit.by_visit().index.unique("visit")) == labels
    assert_allclose(fit.coef, ms.fit("score ~ arm" + VISITS + JUMP, trial).coef)


def test_codes_that_follow_the_alphabet_are_no_order(trial, tmp_path):
    with pytest.raises(DataError, match="no order in time"):
        ms.fit("score ~ arm" + VISITS, labelled(trial, tmp_path, ["Week 10", "Week 12", "Week 2", "Week 4"]))


@pytest.mark.parametrize("formula", ["w8 ~ arm | visits(w6, w2, w4)", "w4 ~ arm | visits(w2, w6, w8)"])
def test_wide_visits_out_of_order_are_refused_where_the_order_matters(wide, formula):
    with pytest.raises(DataError, match="point to w2, w4, w6, w8"):
        ms.fit(formula + JUMP, wide)
    ms.fit(formula, wide)


def test_names_may_count_down(wide):
    lagged = wide.rename(columns={"w2": "lag3", "w4": "lag2", "w6": "lag1", "w8": "lag0"})
    fit = ms.fit("lag0 ~ arm | visits(lag3, lag2, lag1)" + JUMP, lagged)
    assert_allclose(fit.coef, ms.fit("w8 ~ arm | visits(w2, w4, w6)" + JUMP, wide).coef)


def test_a_column_made_from_the_arm_is_refused_under_a_reference_strategy(trial):
    data = trial.assign(dose=np.where(trial["arm"] == "placebo", 0, 10 + 10 * (trial["baseline"] > 22)))
    with pytest.raises(DataError, match="`dose` is 0 throughout the reference arm"):
        ms.fit("score ~ arm + dose" + VISITS + JUMP, data)
    ms.fit("score ~ arm + dose" + VISITS, data)
    fit = ms.fit('score ~ I(arm == "drug") + I(arm == "drug"):dose' + VISITS + JUMP, data)
    arms = ms.fit("score ~ C(dose)" + VISITS + " | dropout(jump_to_reference, arm=dose, reference=0)", data)
    assert fit.coef.iloc[1] + 20 * fit.coef.iloc[2] == pytest.approx(arms.coef.iloc[2])


def test_a_rare_covariate_may_miss_the_reference_arm(trial):
    rare = trial.loc[(trial["arm"] == "drug") & (trial["week"] == 8) & trial["score"].notna(), "patient"].iloc[:5]
    fit = ms.fit("score ~ arm + rare" + VISITS + JUMP, trial.assign(rare=trial["patient"].isin(rare)))
    assert fit.params.loc["outcome", "status"].iloc[1] == "ok"


def test_an_outcome_that_standardizes_itself_is_refused(trial, wide):
    for formula, data in (("scale(score) ~ arm" + VISITS, trial), ("center(w8) ~ arm | visits(w2, w4)", wide)):
        with pytest.raises(DataError, match="from any visit"):
            ms.fit(formula, data)


def test_an_arm_inside_a_comparison_is_still_the_arm(trial):
    fit, plain = (ms.fit(f"score ~ {term}" + VISITS, trial) for term in ('I(arm == "placebo")', "arm"))
    assert_allclose(fit.tipping(fit.coef.index[1]).points, plain.tipping("arm").points, rtol=1e-6)


def test_a_table_names_the_visit_of_each_model(trial):
    models = {"early": "score ~ arm | visits(time=week, id=patient, at=4)", "late": "score ~ arm" + VISITS}
    text = ms.compare(models, trial, workers=1).table().to_markdown()
    assert "Outcome: for early, score at week 4; for late, score at week 8." in text
