"""Repeated measurements, against rbmi, nlme, statsmodels and the exact jackknife."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot as plt
from samples import quiet_fit, statuses
from scipy.special import expit, logit

import modelspec as ms
from modelspec.report.plots.trial import plot_by_visit, plot_trajectories
from modelspec.study.designs import Trial

HERE = Path(__file__).parent
THREE_ARMS = pd.read_csv(HERE / "three_arms.csv")
LONG = "y ~ arm + baseline | visits(time=week, id=id)"
WIDE = "y10 ~ arm + baseline | visits(y1, y2, y4)"
BINARY = "y8 ~ arm + baseline | visits(y2, y4, y6)"
JUMP = ' | dropout(jump_to_reference, arm=arm, reference="control")'


def wide(long, subject="id", outcome="y"):
    table = long.pivot(index=[subject, "arm", "baseline"], columns="week", values=outcome)
    return table.add_prefix("y").reset_index()


def monotone(rows=240, **options):
    return wide(Trial(rows=rows, **options)(np.random.default_rng(3)), "patient", "score")


@pytest.fixture(scope="module")
def rbmi(shared):
    peers = json.loads((shared / "reference" / "peers.json").read_text())["trial"]
    return peers, pd.read_csv(shared / "data" / "antidepressant.csv")


@pytest.mark.parametrize("strategy", ["at_random", "jump_to_reference", "copy_reference", "copy_increments"])
def test_strategies_match_rbmi(rbmi, strategy):
    peers, data = rbmi
    fit = ms.fit(f'{peers["formula"]} | dropout({strategy}, arm=THERAPY, reference="PLACEBO")', data)
    estimate, se = peers["strategies"][strategy]
    assert fit.vcov_kind == "jackknife"
    assert fit.coef.iloc[1] == pytest.approx(estimate, abs=2e-4)
    assert fit.se.iloc[1] == pytest.approx(se, rel=0.01)
    assert any("Rubin" in note for note in fit.notes) == (strategy != "at_random")


def test_shifts_match_rbmi(rbmi):
    peers, data = rbmi
    tipping = ms.fit(peers["formula"], data).tipping("THERAPY", shifts={"DRUG": [0, 2, 5], "PLACEBO": [-2, 0, 2]})
    both = tipping.grid.merge(pd.DataFrame(peers["shifts_at_random"]), on=["DRUG", "PLACEBO"])
    assert len(both) == 9
    assert both["estimate_x"].to_numpy() == pytest.approx(both["estimate_y"].to_numpy(), abs=2e-4)
    assert both["se_x"].to_numpy() == pytest.approx(both["se_y"].to_numpy(), rel=0.01)


def test_at_random_equals_the_mixed_model_at_every_visit():
    table = ms.fit(LONG, THREE_ARMS).by_visit()["estimate"]
    for week, theirs in json.loads((HERE / "gls.json").read_text()).items():
        ours = ms.fit(LONG.replace("id=id", f"id=id, at={week}"), THREE_ARMS)
        assert ours.coef.to_numpy() == pytest.approx(theirs, abs=1e-4)
        assert table[week][["high - control", "low - control"]].tolist() == pytest.approx(theirs[1:3], abs=1e-4)
        assert table[week, "control"] == pytest.approx(theirs[0] + theirs[3] * THREE_ARMS["baseline"].mean(), abs=1e-4)


def test_wide_long_and_shuffled_data_give_one_answer():
    expected = ms.fit(WIDE + JUMP, wide(THREE_ARMS)).params[["estimate", "se"]]
    sparse = THREE_ARMS[THREE_ARMS["y"].notna() | (THREE_ARMS["week"] == 1)].sample(frac=1, random_state=0)
    weeks = [f"week {each}" for each in (1, 2, 4, 10)]
    named = THREE_ARMS.assign(week=pd.Categorical("week " + THREE_ARMS["week"].astype(str), weeks, ordered=True))
    for data in (THREE_ARMS, sparse, named, THREE_ARMS.assign(week=pd.to_timedelta(THREE_ARMS["week"], "W"))):
        pd.testing.assert_frame_equal(ms.fit(LONG + JUMP, data).params[["estimate", "se"]], expected)


@pytest.mark.parametrize("strategy", ["jump_to_reference", "copy_reference", "copy_increments"])
def test_strategies_by_the_textbook_formula(strategy):
    """Without gaps the maximum is a chain of least-squares fits. It has three arms, and subjects with no visit."""
    data, names = wide(THREE_ARMS), ["y1", "y2", "y4", "y10"]
    data[names] = data[names].where(data[names].notna().cumprod(axis=1) == 1)
    x, y = (
        np.column_stack([np.ones(len(data)), data["baseline"], data["arm"] == "high", data["arm"] == "low"]),
        data[names].to_numpy(),
    )
    fits = [sm.OLS(y[:, j], np.column_stack([x, y[:, :j]]), missing="drop").fit().params for j in range(4)]
    own, reference = np.zeros_like(y), np.zeros_like(y)
    for j, each in enumerate(fits):
        own[:, j] = np.column_stack([x, own[:, :j]]) @ each
        reference[:, j] = np.column_stack([x * [1, 1, 0, 0], reference[:, :j]]) @ each
    filled = y.copy()
    for row, t in enumerate(np.isfinite(y).sum(axis=1)):
        gained = own[row, t - 1] - reference[row, t - 1] if t and strategy == "copy_increments" else 0.0
        means = reference[row] if strategy == "copy_reference" else np.r_[own[row, :t], reference[row, t:] + gained]
        for j in range(t, 4):
            filled[row, j] = means[j] + (filled[row, :j] - means[:j]) @ fits[j][4:]
    fit = ms.fit(WIDE + JUMP.replace("jump_to_reference", strategy), data)
    assert fit.coef.to_numpy() == pytest.approx(sm.OLS(filled[:, 3], x).fit().params[[0, 2, 3, 1]])


def test_sequential_regression_against_statsmodels():
    data = monotone(family="binomial")
    work = data.assign(target=data["y8"])
    for history, reached in (("+ y2 + y4 + y6", "y8"), ("+ y2 + y4", "y6"), ("+ y2", "y4"), ("", "y2")):
        stage = smf.glm(
            f"target ~ arm + baseline {history}", work[work[reached].notna()], family=sm.families.Binomial()
        )
        work["target"] = stage.fit().predict(work)
    theirs = stage.fit().params
    assert ms.fit(BINARY, data).coef.to_numpy() == pytest.approx(theirs.to_numpy(), abs=1e-6)
    worded = data.assign(**{name: data[name].map({0: "well", 1: "ill"}) for name in ("y2", "y4", "y6", "y8")})
    assert ms.fit(BINARY + ' | family(event="ill")', worded).coef.to_numpy() == pytest.approx(
        theirs.to_numpy(), abs=1e-6
    )


def test_sequential_weighting_against_statsmodels():
    data, chance, before = monotone(), 1.0, []
    for name in ("y2", "y4", "y6", "y8"):
        present = data.dropna(subset=before).assign(stays=1 * data[name].notna())
        chance *= smf.logit(" + ".join(["stays ~ arm + baseline", *before]), present).fit(disp=False).predict(present)
        before.append(name)
    seen = data.dropna()
    theirs = smf.wls("y8 ~ arm + baseline", seen, weights=1 / chance[seen.index]).fit().params
    fit = quiet_fit(BINARY + " | method(ipw)", data)
    assert fit.coef.to_numpy() == pytest.approx(theirs.to_numpy(), abs=1e-6)
    assert fit.weighting.propensities.to_numpy() == pytest.approx(chance[seen.index].to_numpy())


@pytest.mark.parametrize("family", ["poisson", "negbinomial"])
def test_counts_recover_a_rate_ratio_that_the_completers_miss(family):
    rng = np.random.default_rng(0)
    arm, frailty = np.arange(20_000) % 2, rng.gamma(2, 0.5, 20_000)
    first, last = (rng.poisson(5 * frailty * np.exp(-0.5 * arm)) for _ in range(2))
    data = pd.DataFrame(
        {"arm": arm, "y1": first, "y2": np.where(rng.random(20_000) < expit(2 - 0.3 * first), last, np.nan)}
    )
    formula = f"y2 ~ arm | family({family}) | visits(y1)"
    assert ms.fit(formula, data).coef["arm"] == pytest.approx(-0.5, abs=0.05)
    assert ms.fit(formula + " | method(complete_case)", data).coef["arm"] > -0.42


CASES = {
    "normal": (WIDE + JUMP, wide(THREE_ARMS)),
    "regression": (BINARY, monotone(family="binomial")),
    "weighting": (BINARY + " | method(ipw)", monotone(family="binomial")),
}


@pytest.mark.parametrize("case", CASES)
def test_influence_and_clustered_jackknife_against_refits(case):
    formula, data = CASES[case]
    data = data.assign(w=1.0 + np.arange(len(data)) % 3, site=np.arange(len(data)) % 25)
    formula += " | weights(w) | cluster(site)"
    fit = ms.fit(formula, data)
    estimator, point = fit._estimate.estimator, fit._estimate.point
    sites = np.eye(25)[:, estimator.design.clusters]

    def refitted(factors):
        weights = factors * estimator.design.weights
        return estimator.refit(weights / weights.sum(axis=1, keepdims=True), np.tile(point, (25, 1))).main.point

    slopes = (refitted(1 + 1e-3 * sites) - refitted(1 - 1e-3 * sites)) / 2e-3
    assert (sites * estimator.design.weights) @ fit._estimate.influence(
        np.eye(len(fit._estimate.point))
    ) == pytest.approx(slopes, abs=1e-6)
    exact = np.sqrt(24 * estimator.layout.values(refitted(1 - sites)).var(axis=0))
    assert fit.se.to_numpy() == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("case", CASES)
def test_counts_the_bootstrap_and_the_graph(case):
    formula, data = CASES[case]
    fit = ms.fit(formula + " | counts(n)", data.assign(n=2))
    pd.testing.assert_series_equal(fit.se, ms.fit(formula, pd.concat([data, data])).se)
    spread = pickle.loads(pickle.dumps(fit)).bootstrap(60, seed=1, workers=1).draws.std()
    assert spread.to_numpy() == pytest.approx(fit.se.to_numpy(), rel=0.3)
    graph = fit.model.graph()
    values = [
        graph.objective.eval({graph.parameters["outcome"]: fit.coef.to_numpy() + step}, mode="FAST_COMPILE")
        for step in (-1e-3, 0, 1e-3)
    ]
    assert values[1] > max(values[0], values[2])


def test_with_no_dropout_it_is_least_squares_with_hc3_errors():
    data = monotone(complete=True)
    ours, theirs = ms.fit(BINARY, data), smf.ols("y8 ~ arm + baseline", data).fit(cov_type="HC3")
    assert [*ours.coef, *ours.se] == pytest.approx([*theirs.params, *theirs.bse])


def test_origins_units_and_offsets_do_not_matter():
    data, names = wide(THREE_ARMS), ["y1", "y2", "y4", "y10"]
    plain = ms.fit(WIDE + JUMP, data)
    moved = ms.fit(WIDE + JUMP, data.assign(**{name: 1e-4 * data[name] + 100 * at for at, name in enumerate(names)}))
    assert 1e4 * moved.coef.iloc[1:].to_numpy() == pytest.approx(plain.coef.iloc[1:].to_numpy(), rel=1e-5)
    offset = ms.fit(WIDE.replace("baseline", "baseline + offset(baseline)") + JUMP, data)
    assert offset.coef.to_numpy() == pytest.approx(plain.coef.to_numpy() - [0, 0, 0, 1])


@pytest.mark.parametrize("case", ["normal", "regression"])
def test_a_level_with_no_completer_is_not_identified(case):
    formula, data = CASES[case]
    lost = data.iloc[:, -1].isna() & (np.arange(len(data)) % 4 < 2)
    fit = quiet_fit(formula.replace("baseline", "baseline + site"), data.assign(site=np.where(lost, "lost", "main")))
    assert statuses(fit)["site[T.main]"] == "not identified"
    # Only in a linear model does that level's coefficient absorb whatever its outcomes were.
    assert np.isfinite(fit.se["baseline"]) == (case == "normal")


def test_patterns_and_trajectories():
    fit, data = ms.fit(LONG, THREE_ARMS), wide(THREE_ARMS)
    marks = data.iloc[:, 3:].notna().apply(lambda row: "".join(np.where(row, "x", ".")), axis=1)
    assert fit.patterns().to_dict() == pd.crosstab(marks, data["arm"]).to_dict()
    assert fit.patterns().index[[0, -1]].tolist() == ["xxxx", "...."]
    means = fit.trajectories().set_index(["arm", "last_visit", "visit"])["mean"]
    assert means["low", "10", "2"] == pytest.approx(data.query("arm == 'low'").dropna(subset="y10")["y2"].mean())
    assert all(text in str(fit) for text in ("high - control", "xxx.", "missing at random"))
    supplements = {each.name: each for each in fit._supplements(0.95)}
    assert len(plot_by_visit(supplements["by_visit"]).axes) == 2
    assert len(plot_trajectories(supplements["trajectories"]).axes) == 3
    plt.close("all")


def changed(row, **values):
    data = THREE_ARMS.copy()
    data.loc[row, list(values)] = list(values.values())
    return data


BASELINE = pd.concat([THREE_ARMS, THREE_ARMS.query("week == 1").assign(week=0, y=lambda rows: rows["baseline"])])


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (LONG, changed(5, week=1), "Rows 5 and 6 are both visit 1 of the subject whose `id` is 2."),
        (LONG, changed(6, arm="low"), "`arm` changes within the subject whose `id` is 2, from high to low in row 7."),
        (LONG, changed(6, id=np.nan), "`id` is missing in row 7"),
        (
            LONG + JUMP.replace("control", "contrl"),
            THREE_ARMS,
            "The reference 'contrl' is not an arm in `arm`. Did you",
        ),
        (
            LONG,
            THREE_ARMS.query("arm != 'low' or week != 4"),
            "No subject whose `arm` is low has an outcome at visit 4",
        ),
        (LONG, THREE_ARMS.assign(week="week " + THREE_ARMS["week"].astype(str)), "text, which has no order in time"),
        (LONG, THREE_ARMS.assign(week=("w" + THREE_ARMS["week"].astype(str)).astype("category")), "no order in time"),
        (LONG, THREE_ARMS.assign(week=np.arange(600)), "`week` has 600 visits"),
        (LONG.replace("id=id", "id=id, at=3"), THREE_ARMS, "at=3 is not a visit in `week`"),
        (LONG, BASELINE, "who have visit 0, the outcome is an exact function"),
        (
            LONG,
            THREE_ARMS.assign(y=(THREE_ARMS["y"] > 15).where(THREE_ARMS["y"].notna()).astype(float)),
            r"monotone dropout, but the subject whose `id` is \d+ .* missed visit",
        ),
        (LONG + " | method(ipw)", THREE_ARMS, r"method\(ipw\) needs monotone dropout"),
        (BINARY, monotone(family="binomial").assign(y4=2.0), "at visit y4 it is also 2"),
        (WIDE, wide(THREE_ARMS).assign(y2="high"), "Code every visit in the same way"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_bad_input(formula, data, message):
    with pytest.raises(ms.ModelspecError, match=message):
        ms.fit(formula, data)


def test_a_tipping_point_is_where_the_interval_reaches_zero():
    fit = ms.fit(LONG, THREE_ARMS)
    tipping = fit.tipping("arm[T.high]")
    assert len(tipping.grid) == 441
    assert not tipping.grid["low"].any()
    point = tipping.points.loc["high", "above"]
    assert point < tipping.grid["high"].max()
    assert fit.tipping("arm[T.high]", shifts={"high": [point]}).grid["upper"].item() == pytest.approx(0, abs=1e-4)
    assert f"where arm is high are {point:.3g} higher" in " ".join(str(tipping).split())
    assert pickle.loads(pickle.dumps(tipping)).plot().axes[0].get_ylabel() == "Shift in high"
    assert fit.tipping("baseline").plot().axes[0].get_xlabel() == "Shift"
    plt.close("all")


def test_complete_cases_are_shifted_on_the_links_scale():
    data = monotone(family="binomial")
    fit = ms.fit("y8 ~ arm + baseline", data)
    grid = fit.tipping("arm", shifts={"drug": [0, 1.5]}).grid
    assert grid.loc[0, ["estimate", "se"]].tolist() == pytest.approx([fit.coef.iloc[1], fit.se.iloc[1]])
    filled = data["y8"].fillna(expit(logit(fit.predict(data)["estimate"]) + 1.5 * (data["arm"] == "drug")))
    theirs = smf.glm("y8 ~ arm + baseline", data.assign(y8=filled), family=sm.families.Binomial()).fit()
    assert grid.loc[1, "estimate"] == pytest.approx(theirs.params.iloc[1])


def test_augmented_weighting_is_shifted_too():
    data = wide(THREE_ARMS)
    fit = quiet_fit("y10 ~ arm + baseline | method(aipw)", data)
    grid = fit.tipping("arm[T.high]", shifts={"high": [0, 4]}).grid
    moved = smf.ols(
        "shift ~ arm + baseline", data.assign(shift=4 * (data["y10"].isna() & (data["arm"] == "high")))
    ).fit()
    assert grid["estimate"].tolist() == pytest.approx(fit.coef.iloc[1] + np.array([0, moved.params.iloc[1]]))
    assert grid.loc[0, "se"] == pytest.approx(fit.se.iloc[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"term": "arm"}, "`arm` has 2 coefficients"),
        ({"term": "baseline", "by": "baseline"}, "at most 12 groups"),
        ({"term": "baseline", "by": "y"}, "by must be a column of the model"),
        ({"term": "baseline", "shifts": {"low": [1]}}, "need the column of the groups"),
        ({"term": "arm[T.low]", "shifts": {"lo": [1]}}, "'lo' in shifts is not a level of `arm`"),
        ({"term": "baseline", "shifts": [np.nan]}, "a list of numbers"),
        ({"term": "baseline", "by": "arm", "shifts": range(100)}, "1,000,000 points"),
    ],
)
def test_bad_tipping_arguments(arguments, message):
    with pytest.raises(ms.UsageError, match=message):
        ms.fit(LONG, THREE_ARMS).tipping(**arguments)
