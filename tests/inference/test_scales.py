"""Each answer is on the scale that it names."""

import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import study
from scipy import stats

import modelspec as ms
from modelspec.inference.effects import questions
from modelspec.inference.effects.tables import summarize

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"treated": np.arange(300) % 2, "x": RNG.normal(size=300)})
DATA["pay"] = 1000 * np.exp(DATA["x"] / 5 + RNG.normal(size=300) / 4) * 2.0 ** DATA["treated"]


@pytest.mark.parametrize(
    ("outcome", "inner"),
    [
        ("log(pay)", "pay"),
        ("log(pay / 1000)", "pay / 1000"),
        ("I(log(pay) + 1)", "pay"),
        ("I(3 - 100 * log(pay))", "pay"),
        ("I(log(pay) / log(10))", "pay"),
        ("scale(log(pay))", "pay"),
        ("log(pay + 500)", "pay + 500"),
    ],
)
def test_a_ratio_for_a_log_compares_geometric_means(outcome, inner):
    effect = ms.fit(f"{outcome} ~ treated", DATA).effect("treated", "ratio")
    means = DATA.eval(inner).groupby(DATA["treated"]).agg(stats.gmean)
    assert effect.loc["treated: 1 vs 0", "estimate"] == pytest.approx(means[1] / means[0])
    assert effect.attrs["measure"].replace(" ", "") == f"ratio of geometric means of {inner}".replace(" ", "")
    theirs = smf.ols("y ~ treated", DATA.assign(y=np.log(DATA.eval(inner)))).fit(cov_type="HC0")
    np.testing.assert_allclose(effect[["lower", "upper"]].iloc[0], np.exp(theirs.conf_int().loc["treated"]))


def test_a_ratio_for_a_log_per_unit_of_a_covariate():
    fit = ms.fit("log(pay) ~ treated + x", DATA)
    np.testing.assert_allclose(fit.effect("x", "ratio")[["lower", "upper"]], np.exp(fit.interval(terms="x")))


@pytest.mark.parametrize("outcome", ["I(pay / 1000)", "center(pay)", "scale(pay)", "I(50 - 10 * scale(pay))"])
@pytest.mark.parametrize("column", ["treated", "x"])
def test_centring_and_scaling_leave_a_ratio_as_it_is(outcome, column):
    got, plain = (ms.fit(f"{each} ~ treated + x", DATA).effect(column, "ratio") for each in (outcome, "pay"))
    np.testing.assert_allclose(got, plain, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("outcome", ["I(pay - 100)", "abs(pay - 1500)"])
def test_a_derived_quantity_has_its_own_ratio(outcome):
    means = DATA.eval(outcome.removeprefix("I")).groupby(DATA["treated"]).mean()
    effect = ms.fit(f"{outcome} ~ treated", DATA).effect("treated", "ratio")
    assert effect["estimate"].item() == pytest.approx(means[1] / means[0])


@pytest.mark.parametrize(
    "outcome", ["sqrt(pay)", "I(pay^2)", "I(1 / pay)", "I(log(pay)^2)", "I(log(pay) - pay)", "exp(pay / 1000)"]
)
def test_other_transformations_have_a_difference_and_no_ratio(outcome):
    fit = ms.fit(f"{outcome} ~ treated", DATA)
    with pytest.raises(ms.UsageError, match=r"no ratio of the outcome itself.*link=log"):
        fit.effect("treated", "ratio")
    assert fit.effect("treated").attrs["measure"] == f"difference in means of {fit.response}"


def test_printed_answers_name_their_scale_and_population():
    data = DATA.assign(pay=DATA["pay"].where(DATA.index % 5 > 0))
    fit = ms.fit("log(pay) ~ x", data)
    assert "mean of log(pay), over rows with an observed outcome" in str(fit.mean())
    assert fit.mean(over="all").attrs == {"measure": "mean of log(pay)", "population": "all rows", "scale": "identity"}
    assert "mean of log(pay)" in str(fit.predict())
    binary = ms.fit("y ~ b + z | propensity(z)", study(binary=True))
    assert "marginal odds ratio, over all rows" in str(binary.effect("b", "odds_ratio"))
    assert binary.predict(scale="link").attrs["measure"] == "logit of the share with y = 1"


@pytest.mark.parametrize("kind", ["difference", "ratio", "odds_ratio"])
@pytest.mark.parametrize("column", ["b", "u"])
def test_an_effects_error_is_its_numerical_derivative_in_the_weights(kind, column):
    data = study(binary=True, rows=300).assign(site=lambda rows: rows.index % 5)

    def effect(weights):
        fit = ms.fit(
            "y ~ b * u + I(u^2) | family(binomial, link=probit) | weights(w) | cluster(site)", data.assign(w=weights)
        )
        return fit.effect(column, kind).iloc[0]

    at = effect(1.0)
    slopes = (
        np.array([effect(1 + 1e-4 * (data["site"] == site))["estimate"] - at["estimate"] for site in range(5)]) / 1e-4
    )
    assert at["se"] == pytest.approx(np.sqrt(5 / 4 * slopes @ slopes), rel=2e-3)


def test_an_effect_holds_few_levels_at_once():
    rng, rows = np.random.default_rng(0), 5000
    data = pd.DataFrame({"g": rng.integers(0, 60, rows), "y": rng.normal(size=rows)})
    fit = ms.fit("y ~ C(g)", data)
    margins, alive = fit._margins(), []

    def watched(margins):
        for label, statistic in questions.effect(margins.design, "g", "difference", None).statistics(margins):
            alive.append(weakref.ref(statistic.by_cell))
            assert sum(each() is not None for each in alive) <= 2
            yield label, statistic

    np.testing.assert_allclose(summarize(margins, watched).values, fit.coef.iloc[1:])


@pytest.mark.parametrize("outcome", ["log10(pay)", "log2(pay)"])
def test_every_logarithm_gives_the_same_ratio(outcome):
    got, natural = (ms.fit(f"{each} ~ treated + x", DATA).effect("treated", "ratio") for each in (outcome, "log(pay)"))
    np.testing.assert_allclose(got, natural)
