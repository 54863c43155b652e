"""Comparing candidate shadows."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy.special import expit

import modelspec as ms
from modelspec import shadows
from modelspec.cli import main


@pytest.fixture(scope="module")
def data():
    """`a` and `b` are shadows, and `moves` changes who responds."""
    rng = np.random.default_rng(3)
    u, y, a, b, moves, noise = rng.normal(size=(6, 2500))
    y += 0.5 * u
    seen = rng.random(2500) < expit(1 - 0.7 * y + 0.3 * u + moves)
    columns = {"u": u, "a": y + a / 2, "b": y + b / 2, "moves $x$": y + moves, "noise": noise, "truth": y}
    return pd.DataFrame({**columns, "y": np.where(seen, y, np.nan), "g": pd.qcut(y + b, 3, list("pqr"))})


def test_shadows_agree_with_the_truth_and_contradict_a_column_that_is_none(data):
    table = shadows("y ~ u", data, candidates=["a", "b", "moves $x$", "noise", "g"])
    valid, truth = table.loc[["a", "b", "g"]], data.loc[data["y"].isna(), "truth"].mean()
    assert (np.abs(valid["estimate"] - truth) < 3 * valid["se"]).all()
    assert list(valid["contradicts"]) == ["moves $x$"] * 3
    assert list(table["fragile"][["a", "b", "noise"]]) == [False, False, True]
    assert table.loc["noise", "status"] == "weak"
    assert "noise is weak" in str(table)
    short, long = (smf.ols(formula, data).fit().ssr for formula in ("y ~ u", "y ~ u + a"))
    assert table.loc["a", "partial_r2"] == pytest.approx(1 - long / short)
    plt.close(table.plot())


def test_the_mean_and_its_error_follow_from_the_fit_of_the_overall_mean(data):
    """With no covariates the overall mean is p · respondents' + (1 - p) · nonrespondents', for a response rate p."""
    rows = data.assign(w=1 + (data["u"] > 0), c=np.arange(len(data)) // 5)
    formula = "y ~ 1 | weights(w) | cluster(c) | method(et)"
    row, fit = shadows(formula, rows, candidates="a").iloc[0], ms.fit(f"{formula} | shadow(a)", rows)
    seen, y, w = rows["y"].notna(), rows["y"].fillna(0), rows["w"] / rows["w"].sum()
    assert row["estimate"] == pytest.approx((fit.coef.iloc[0] - w @ y) / (w @ ~seen))
    odds = np.where(seen, np.exp(-fit.params.loc["propensity", "estimate"] @ np.array([1 + 0 * y, y])), 0)
    columns, moments = np.column_stack([1 + 0 * y, rows["a"]]), odds - ~seen
    slopes = np.column_stack([1 + 0 * y, y]) * -(w * odds).to_numpy()[:, None]
    through = (y - row["estimate"]) @ slopes @ np.linalg.inv(columns.T @ slopes)
    influence = w * (odds * (y - row["estimate"]) - moments * (columns @ through)) / (w @ odds)
    assert row["se"] == pytest.approx(np.linalg.norm(influence.groupby(rows["c"]).sum()), rel=0.02)


def test_height_is_no_shadow_of_weight(shared):
    names = ["arm_cm", "waist_cm", "height_cm"]
    table = shadows("weight_kg ~ age + C(education)", shared / "data" / "nhanes_women.csv", candidates=names)
    assert list(table["fragile"]) == [False, False, True]
    assert list(table["contradicts"]) == ["height_cm", "height_cm", "arm_cm, waist_cm"]


@pytest.mark.parametrize(
    ("formula", "candidates", "message"),
    [
        ("y ~ u", [], "one or more"),
        ("y ~ u", ["a", "a"], "different"),
        ("y ~ u", ["a", "nosie"], "noise"),
        ("y ~ u", ["y"], "outcome"),
        ("y ~ u | shadow(a)", ["b"], "shadow"),
        ("y ~ u + a | method(pseudo)", ["a"], "by weighting"),
        ("truth ~ u", ["a"], "never missing"),
    ],
)
def test_what_cannot_be_compared_is_refused(formula, candidates, message, data):
    with pytest.raises(ms.ModelspecError, match=message):
        shadows(formula, data[:300], candidates=candidates)


def test_the_command_prints_the_same_numbers_and_saves_the_plot(data, tmp_path):
    data[:600].to_csv(path := tmp_path / "data.csv", index=False)
    arguments = ["shadows", "y ~ u", str(path), "a", "b", "--format", "csv", "--plot", str(tmp_path / "plot.png")]
    printed = pd.read_csv(io.StringIO(CliRunner().invoke(main, arguments).stdout))
    np.testing.assert_allclose(printed["estimate"], shadows("y ~ u", path, candidates=["a", "b"])["estimate"])
    assert (tmp_path / "plot.png").stat().st_size
