import pickle

import numpy as np
import pandas as pd
import pytest

import modelspec as ms
from modelspec.errors import FitError, FormulaError, ModelspecWarning, UsageError
from modelspec.study.designs import ShadowTable3


def normal(rng):
    return pd.DataFrame({"y": rng.normal(1, 2, 25)})


def biased_mean(data):
    estimate = data["y"].to_numpy().mean() + 0.3
    return pd.DataFrame({"estimate": estimate, "se": 0.4, "lower": estimate - 0.4, "upper": estimate + 0.4}, ["mean"])


def test_measures_and_their_errors_match_normal_theory():
    row = ms.simulate(normal, {"m": biased_mean}, truth={"mean": 1}, samples=1000, seed=1, workers=1).summary().iloc[0]
    coverage = 0.5987 - 0.0401  # P(|N(0.3, 0.4)| < 0.4)
    expected = {"bias": 0.3, "sd": 0.4, "rmse": 0.5, "coverage": coverage}
    errors = {"bias": 0.4, "sd": 0.4 / np.sqrt(2), "rmse": 0.3298, "coverage": np.sqrt(coverage * (1 - coverage))}
    for name, value in expected.items():
        assert row[f"{name}_mcse"] == pytest.approx(errors[name] / np.sqrt(1000), rel=0.15)
        assert row[name] == pytest.approx(value, abs=3.5 * row[f"{name}_mcse"])
    assert list(row[["reported", "se", "length"]]) == pytest.approx([1, 0.4, 0.8])


def test_formulas_are_fitted_to_reproducible_samples_with_any_number_of_workers():
    design = ShadowTable3()
    serial, parallel = (ms.simulate(design, "y ~ u1 + u2", samples=4, seed=7, workers=count) for count in (1, 2))
    pd.testing.assert_frame_equal(serial.estimates, parallel.estimates)
    third = ms.fit("y ~ u1 + u2", design(np.random.default_rng([7, 3])))
    np.testing.assert_allclose(serial.estimates.query("sample == 3")["estimate"], third.coef)
    assert serial.summary().loc[("model", "outcome", "Intercept"), "coverage"] == 0
    assert repr(pickle.loads(pickle.dumps(serial))) == repr(serial)


def test_a_fresh_seed_is_kept():
    first = ms.simulate(normal, {"m": biased_mean}, truth={"mean": 1}, samples=2)
    again = ms.simulate(normal, {"m": biased_mean}, truth={"mean": 1}, samples=2, seed=first.seed)
    pd.testing.assert_frame_equal(first.estimates, again.estimates)


def test_failures_are_counted_and_count_against_selection():
    answers = iter([[1.0, 0.0], [1.0, 0.5], [0.0, 0.0], None])

    def scripted(data):
        if (answer := next(answers)) is None:
            raise FitError("No root.")
        estimate = pd.Series(answer, ["a", "b"])
        kept = estimate.where(estimate != 0)
        return pd.DataFrame({"estimate": estimate, "lower": kept - 0.1, "upper": kept + 0.1})

    with pytest.warns(ModelspecWarning) as caught:
        study = ms.simulate(normal, {"m": scripted}, truth={"a": 1, "b": 0}, samples=4, seed=1, workers=1)
    assert str(caught[0].message) == (
        "'m' failed on 1 of 4 samples, so its bias, SD and coverage describe only the rest. The first error: No root."
    )
    assert study.failures().loc["m", "failed"] == 0.25
    selection = study.selection().iloc[0]
    assert list(selection[["exact", "extra", "missed"]]) == [0.25, 0.25, 0.25]
    assert list(selection[["true_zeros", "false_zeros"]]) == pytest.approx([2 / 3, 1 / 3])
    expected = [[0.75, 2 / 3, 2 / 3], [0.75, 2 / 3, 1 / 3]]
    np.testing.assert_allclose(study.summary()[["reported", "coverage", "selected"]], expected)
    assert "0.250 (0.250)" in repr(study)


def test_a_model_that_always_fails_still_gives_a_result():
    def hopeless(data):
        raise FitError("No root.")

    with pytest.warns(ModelspecWarning, match="failed on 2 of 2"):
        study = ms.simulate(normal, {"m": hopeless}, truth={"a": 1}, samples=2, seed=1)
    assert study.summary().empty
    assert "1.000 (0.000)" in repr(study)


def test_a_misspelt_truth_is_named():
    with pytest.warns(ModelspecWarning) as caught:
        ms.simulate(normal, {"m": biased_mean}, truth={"maen": 1}, samples=2, seed=1)
    assert str(caught[0].message) == "No model estimates 'maen'. Spell the truth's terms as fit.params does."


def test_a_mistake_in_a_formula_stops_the_study():
    with pytest.raises(FormulaError):
        ms.simulate(ShadowTable3(), "y ~ u1 +", samples=2, seed=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"samples": 1}, "samples must be a whole number from 2 to 1,000,000, not 1."),
        ({"truth": None}, 'This generator does not state its truth. Pass it, as in truth={"Intercept": 1, "x": 0.5}.'),
        ({"models": {"m": len}}, "A simulated model must return a fit, or a frame with a column called 'estimate'."),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(UsageError) as error:
        ms.simulate(normal, **{"models": {"m": biased_mean}, "truth": {"mean": 1}, "samples": 2} | changes)
    assert str(error.value) == message
