"""A pooled fit's answers, against Rubin's rules applied by hand to the fits of its completed frames."""

import inspect
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import quiet_fit
from scipy import special, stats

import modelspec as ms
from modelspec.api import pooled
from modelspec.api.fit import Fit
from modelspec.report.summary import export

IMPUTE = " | incomplete(impute, m=3)"
FORMULA = "I(y > 1) ~ x + u + g | propensity(x + u) | method(aipw)"
SCALES = {"identity": (np.asarray, np.ones_like), "log": (np.log, np.reciprocal)}
SCALES["logit"] = (special.logit, lambda p: 1 / (p * (1 - p)))


@pytest.fixture(scope="module")
def fit(incomplete):
    return ms.fit(FORMULA + IMPUTE, incomplete)


@pytest.fixture(scope="module")
def fits(fit):
    return [ms.fit(FORMULA, frame) for frame in fit.imputations]


def assert_pooled(found, answers, scale="identity", level=0.95):
    function, slope = SCALES[scale]
    values, errors = (np.array([np.atleast_1d(each[name]) for each in answers], float) for name in ("estimate", "se"))
    values, errors, m = function(values), errors * slope(values), len(answers)
    added = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = (errors**2).mean(axis=0) + added
    half = stats.t.ppf((1 + level) / 2, (m - 1) * (total / added) ** 2) * np.sqrt(total)
    for name, sign in (("estimate", 0), ("lower", -1), ("upper", 1)):
        assert_allclose(function(np.atleast_1d(found[name])), values.mean(axis=0) + sign * half, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(
    ("scale", "ask"),
    [
        ("logit", lambda fit: fit.mean(0.9)),
        ("logit", lambda fit: fit.mean(0.9, by="g")),
        ("identity", lambda fit: fit.effect("x", level=0.9, by="g")),
        ("log", lambda fit: fit.effect("g", "ratio", level=0.9)),
        ("logit", lambda fit: fit.adjusted_means("g", level=0.9)),
        ("logit", lambda fit: fit.predict(level=0.9)),
        ("identity", lambda fit: fit.sensitivity("x", [-0.5, 0.5], 0.9).curve),
        ("identity", lambda fit: fit.tipping("x", shifts=[-1, 2], level=0.9).grid),
        ("identity", lambda fit: fit.interval(0.9).assign(estimate=fit.coef, se=fit.se)),
    ],
)
def test_answers_are_pooled_on_their_scale(fit, fits, scale, ask):
    assert_pooled(ask(fit), [ask(each) for each in fits], scale, 0.9)


def test_every_public_member_is_pooled_or_refused(fit, fits):
    """A member that is inherited as it stands must not depend on which imputation comes first."""
    assert {"confidence_set", "influence", "profile", "region"} == pooled.REFUSED
    arguments = {"test": ["g"], "effect": ["g"], "adjusted_means": ["g"], "sensitivity": ["x", [0.3]]}
    arguments |= {"tipping": ["x", None, [1.0]], "quantile": [0.5]}
    frames = fit.imputations
    forward, backward = (ms.fit(FORMULA, each) for each in (frames, frames[::-1]))
    for name in sorted(name for name in dir(Fit) if not name.startswith("_")):

        def ask(each, name=name):
            member = getattr(each, name)
            return member(*arguments.get(name, [])) if inspect.ismethod(member) else member

        if name in pooled.REFUSED:
            with pytest.raises(ms.UsageError, match=f"fit.{name} has no rule"):
                ask(fit)
        elif name not in ("bootstrap", "difference", "imputations", "plot"):
            found = []
            for each in (forward, backward):
                try:
                    answer = ask(each)
                    found.append(answer.curve.round(6).to_csv() if name == "sensitivity" else str(answer))
                except ms.UsageError as error:
                    found.append(str(error))
                    with pytest.raises(ms.UsageError):
                        ask(fits[0])
            assert found[0] == found[1], name
    for refused in (lambda: fit.interval(kind="ratio"), fit.model.graph, lambda: fit.model.confidence_set("x")):
        with pytest.raises(ms.UsageError, match="imputations"):
            refused()
    for one, other in ((fit, fits[0]), (fits[0], fit)):
        with pytest.raises(ms.UsageError, match="imputation"):
            one.difference(other)


def test_groups_are_tested_over_all_imputations(fit):
    table = fit.mean(by="g")
    assert table.attrs["test"].df == 2
    assert "contrasts" not in table.attrs


def test_the_tipping_point_is_where_the_pooled_interval_reaches_the_null(fit):
    null = fit.interval().loc["Intercept", "upper"] + 0.05
    tip = fit.sensitivity("Intercept", null=null).tipping_point
    assert_allclose(fit.sensitivity("Intercept", [tip]).curve["upper"], null, atol=2e-3)


def test_the_summary_shows_pooled_intervals_and_diagnostics(fit, incomplete):
    text = str(fit)
    for part in (f"x: {incomplete['x'].isna().sum()}", "Patterns of missing covariates", "fmi", "imputation chains"):
        assert part in text
    shown = pd.read_csv(pd.io.common.StringIO(export(fit, "csv")))
    assert_allclose(shown["lower"], fit.params["lower"])
    for kind in ("imputed", "chains", "missing_covariates", "forest", "balance"):
        plt.close(fit.plot(kind))


def test_large_fits_are_made_again_and_pickles_answer(fit, incomplete, monkeypatch):
    monkeypatch.setattr(pooled, "_KEPT_VALUES", 0)
    lean = pickle.loads(pickle.dumps(ms.fit(FORMULA + IMPUTE, incomplete)))
    assert len(lean._kept) == 1
    pd.testing.assert_frame_equal(lean.mean(by="g"), fit.mean(by="g"))


def test_a_pickle_keeps_the_columns_that_will_be_asked_about(incomplete):
    data, formula = incomplete.assign(half=incomplete["k"] % 2), "y ~ x + g"
    fit = ms.fit(formula + IMPUTE, data)
    for model in (ms.Model(formula + IMPUTE, data), ms.Model(formula, fit.imputations)):
        model.design.source.kept.update(["half", "g"])
        again = pickle.loads(pickle.dumps(model.fit()))
        for by in ("half", "g"):
            assert_allclose(again.mean(by=by), fit.mean(by=by))
        assert again.imputations[0]["g"].notna().all()


def test_a_failed_imputation_is_counted(complete):
    exact = complete.assign(x=complete["y"].fillna(0))
    frames = [complete, complete.assign(x=complete["x"] + 0.1 * complete["u"]), exact]
    with pytest.warns(ms.ModelspecWarning) as caught:
        fit = ms.fit("y ~ x", frames)
    assert "failed in 1 of 3 imputations (3)" in str(caught[0].message)
    assert fit.check()["failed imputations"].verdict == "objection"
    assert set(fit.params["status"]) == {"weak"}
    with pytest.raises(ms.FitError, match="failed in 2 of 3"):
        ms.fit("y ~ x", [complete, exact, exact])


def test_what_one_imputation_does_not_determine_is_not_reported(complete):
    table = quiet_fit("y ~ x + u", [complete, complete, complete.assign(x=complete["u"])]).params.loc["outcome"]
    assert np.isnan(table.loc["x", "estimate"])
    assert table.loc["x", "reason"].endswith("(in 1 of 3 imputations)")


def test_the_bootstrap_imputes_inside_each_resample(complete):
    data = complete.assign(x=complete["x"].mask(complete.index % 3 > 0))
    fit = ms.fit("y ~ x + u | incomplete(impute, m=4)", data)
    boot = fit.bootstrap(30, seed=1, workers=1)
    assert boot.draws["x"].std() > 1.15 * ms.fit("y ~ x + u", fit.imputations[0]).se["x"]
    assert_allclose(boot.draws.std(), fit.se, rtol=0.5)
    assert fit.bootstrap(2, seed=1, workers=1).draws.equals(boot.draws[:2])


def test_a_penalty_selects_once(incomplete):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(incomplete), 4))).add_prefix("n")
    fit = ms.fit(f"y ~ x + u + n0 + n1 + n2 + n3 | penalty(scad){IMPUTE}", incomplete.join(noise))
    assert fit.selection.selected["outcome"] == ("x", "u")
    assert fit.params.loc[("outcome", "n0"), "status"] == "zeroed"
    assert_allclose(fit.se[:3], ms.fit("y ~ x + u", fit.imputations).se)


def test_a_comparison_shares_imputations_and_keeps_their_rows(incomplete):
    models = {"small": f"y ~ x{IMPUTE}", "large": f"y ~ x * u + g{IMPUTE}", "dropped": "y ~ x"}
    with pytest.warns(ms.ModelspecWarning):
        fits = ms.compare(models, incomplete, workers=1).fits
    assert [fit.rows.total for fit in fits.values()] == [400, 400, incomplete["x"].count()]
    frames = fits["large"].imputations
    assert_allclose(ms.fit("y ~ x", frames).coef, fits["small"].coef)
    pairs = [ms.fit("y ~ x * u + g", frame).difference(ms.fit("y ~ x", frame)) for frame in frames]
    assert_pooled(fits["large"].difference(fits["small"]), pairs)


@pytest.mark.parametrize(
    "formula",
    [
        "grade ~ x + u | family(ordinal)",
        "y ~ x + g | method(heckman) | propensity(x + g + u)",
        "y ~ u + x | shadow(x)",
        "y ~ b + x | visits(z)",
        "y ~ x + u | subset(I(u > -1)) | strata(k) | weights(w)",
    ],
)
def test_other_methods_equal_their_fits_to_the_frames(incomplete, formula):
    data = incomplete.assign(grade=incomplete["y"].clip(0, 2).round())
    fit = quiet_fit(f"{formula} | incomplete(impute, m=2)", data)
    fits = [quiet_fit(formula, frame) for frame in fit.imputations]
    assert_allclose(fit.coef, np.mean([each.coef for each in fits], axis=0), rtol=1e-4)
    assert_allclose(fit.se, quiet_fit(formula, fit.imputations).se, rtol=1e-4)
    if "visits" in formula:
        assert_allclose(fit.by_visit()["estimate"], np.mean([each.by_visit()["estimate"] for each in fits], axis=0))
    elif "ordinal" in formula:
        new = pd.DataFrame({"x": [0.0, 1.0], "u": 0.0})
        assert_pooled(fit.predict(new), [each.predict(new) for each in fits], "logit")
    elif "shadow" in formula:
        assert_pooled(fit.quantile([0.25, 0.5]), [each.quantile([0.25, 0.5]) for each in fits])
