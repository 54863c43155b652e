import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelspec as ms


def test_columns_are_the_single_fits(rich, trial):
    assert list(rich.coef.columns) == ["naive", "weighted", "selected", "aliased", "misspelt"]
    alone = ms.fit("y ~ x + g + noise | propensity(x)", trial)
    np.testing.assert_allclose(rich.coef.loc[alone.coef.index, "weighted"], alone.coef)
    np.testing.assert_allclose(rich.se.loc[alone.coef.index, "weighted"], alone.se)
    effect = rich.effects.query("model == 'weighted'").iloc[-1]
    assert effect["estimate"] == pytest.approx(alone.coef["g[T.b]"])


def test_a_failure_keeps_its_column(rich):
    assert rich.coef["misspelt"].isna().all()
    assert list(rich.errors) == ["misspelt"]
    for text in (rich.to_text(), rich.to_markdown(), rich.to_latex(), rich.to_csv(), rich.to_json()):
        assert "failed" in text
        assert "nois" in text.replace("noise", "")


def test_a_comparison_of_failures_still_prints(trial):
    with pytest.warns(ms.ModelspecWarning, match="No fit"):
        comparison = ms.compare({"a": "y ~ ("}, trial)
    assert "failed" in str(comparison)
    assert comparison.coef.shape == (0, 1)


def test_all_models_use_the_rows_that_every_model_can(trial):
    data = trial.assign(noise=trial["noise"].mask(trial.index < 50))
    with pytest.warns(ms.ModelspecWarning, match=r"same 350 of 400 rows.*\(noise\)"):
        comparison = ms.compare({"small": "y ~ x", "large": "y ~ x + noise"}, data)
    np.testing.assert_allclose(comparison.coef["small"].dropna(), smf.ols("y ~ x", data[50:]).fit().params)


def test_a_difference_has_the_spread_of_a_paired_bootstrap(trial):
    comparison = ms.compare({"small": "y ~ x", "large": "y ~ x + g"}, trial)
    row = comparison.differences.query("term == 'Intercept'").iloc[0]
    assert (row["model"], row["reference"]) == ("large", "small")
    assert row["estimate"] == pytest.approx(comparison.coef.loc["Intercept"].diff()["large"])
    seen, rng = trial.dropna(), np.random.default_rng(1)
    x, y = np.column_stack([np.ones(len(seen)), seen["x"], seen["g"] == "b"]), seen["y"].to_numpy()
    gaps = [
        np.linalg.lstsq(x[rows], y[rows])[0][0] - np.linalg.lstsq(x[rows, :2], y[rows])[0][0]
        for rows in rng.integers(len(y), size=(1000, len(y)))
    ]
    assert row["se"] == pytest.approx(np.std(gaps), rel=0.08)


def test_the_reference_can_be_chosen_and_other_scales_are_left_out():
    models = {"a": "y ~ u1 + z", "b": "y ~ u1 + u2 + z", "probit": "y ~ u1 + z | family(binomial, link=probit)"}
    comparison = ms.compare(models, ms.example_data("shadow"), reference="b")
    assert comparison.differences[["model", "reference"]].drop_duplicates().to_numpy().tolist() == [["a", "b"]]
    assert "not on one scale" in " ".join(comparison.to_text().split())


def test_only_comparable_objectives_are_ranked():
    data = ms.example_data("shadow")
    comparison = ms.compare({"small": "y ~ u1", "large": "y ~ u1 + z", "pseudo": "y ~ u1 + z | shadow(z)"}, data)
    assert list(comparison.criteria["model"]) == ["large", "small"]
    expected = [smf.logit(formula, data.astype(float)).fit(disp=False).aic for formula in ("y ~ u1 + z", "y ~ u1")]
    np.testing.assert_allclose(comparison.criteria["aic"], expected)


def test_workers_change_nothing(trial):
    models = {"a": "y ~ x", "b": "y ~ x + g"}
    serial, parallel = (ms.compare(models, trial, workers=workers) for workers in (1, 2))
    pd.testing.assert_frame_equal(serial.estimates, parallel.estimates)


def test_a_question_that_does_not_apply_is_explained(trial):
    comparison = ms.compare({"with": "y ~ x + g", "without": "y ~ x"}, trial, effects="g")
    assert list(comparison.effects["model"]) == ["with"]
    assert "[without] Effect of g" in comparison.to_text("effects")


def test_the_bootstraps_table_holds_its_intervals(rich):
    lower, upper = rich.bootstraps["weighted"].interval().loc["x"]
    assert f"({lower:.3f}, {upper:.3f})" in rich.to_text("bootstrap")
    removed = rich.bootstrap.query("model == 'selected' and term == 'noise'").iloc[0]
    assert removed["estimate"] == 0
    assert removed[["se", "lower", "upper"]].isna().all()


def test_effects_take_options_and_a_question_that_no_model_answers_warns(trial):
    with pytest.warns(ms.ModelspecWarning, match=r"\[a\] Effect of xx.*Did you mean `x`"):
        comparison = ms.compare({"a": "y ~ x + g"}, trial, effects=[{"column": "g", "kind": "ratio"}, "xx"])
    assert list(comparison.effects["estimate"]) == list(comparison.fits["a"].effect("g", "ratio")["estimate"])


def test_a_comparison_is_picklable_and_its_json_is_strict(rich):
    assert str(pickle.loads(pickle.dumps(rich))) == str(rich)
    rows = json.loads(rich.to_json(), parse_constant=pytest.fail)
    assert rows[1]["estimate"] == rich.coef.loc["x", "naive"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data, _: ms.compare(["y ~ x"], data), "names and formulas"),
        (lambda data, _: ms.compare({"a": "y ~ x"}, data, reference="b"), "'b' is not one of the models: a"),
        (lambda data, _: ms.compare({"a": "y ~ x"}, data, level=95), "such as 0.95, not 95"),
        (lambda data, _: ms.compare({"a": "y ~ x"}, data).to_latex("effects"), "has no effects"),
        (lambda data, _: ms.compare({"a": "y ~ x"}, data, bootstrap=True), "number of replicates, must be a whole"),
        (lambda data, _: ms.compare({"a": "y ~ x"}, data, effects=[{"name": "x"}]), "Each of effects is a name"),
        (lambda _, rich: rich.to_csv("coef"), "Use one of estimates, bootstrap"),
        (lambda _, rich: rich.summary("nave"), "The models are naive, weighted"),
    ],
)
def test_wrong_arguments_are_named(trial, rich, call, message):
    with pytest.raises(ms.ModelspecError, match=message):
        call(trial, rich)
