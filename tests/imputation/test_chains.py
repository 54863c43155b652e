"""What is imputed: its distribution, its invariances, and columns that are hard to impute."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import quiet_fit
from scipy.special import expit

import modelspec as ms
from modelspec.imputation import chains, draws

FORMULA = "y ~ x + u + g + b | incomplete(impute, m=3)"


def test_only_missing_covariates_are_filled(incomplete):
    given = incomplete.set_axis(np.arange(len(incomplete))[::-1])
    frames = ms.fit(FORMULA, given).imputations
    for frame in frames:
        assert frame[["x", "g", "b"]].notna().all(axis=None)
        assert frame["x"].isin(given["x"]).all()
        pd.testing.assert_frame_equal(frame.mask(given.isna()), given)
    assert len(frames) == 3
    assert not frames[0].equals(frames[1])


@pytest.mark.parametrize("terms", ["x + u + g + b", "x * g + ns(x, df=2):u + b | cluster(k) | weights(w)"])
def test_the_seed_alone_decides(incomplete, terms):
    formula = f"y ~ {terms} | incomplete(impute, m=2)"
    fit = ms.fit(formula, incomplete)
    assert ms.fit(formula, incomplete.sample(frac=1, random_state=0)).params.equals(fit.params)
    assert not np.allclose(ms.fit(formula.replace("m=2", "m=2, seed=2"), incomplete).coef, fit.coef)
    assert_allclose(ms.fit(f"y ~ {terms}", fit.imputations).se, fit.se)


def test_counts_equal_repeated_rows(incomplete):
    data = incomplete.assign(y=(incomplete["y"] > 1).astype(float).mask(incomplete["y"].isna()))[["y", "g", "b"]]
    cells = data.value_counts(dropna=False).reset_index(name="n")
    counted = ms.fit("y ~ g + b | counts(n) | incomplete(impute, m=3)", cells)
    assert counted.params.equals(ms.fit("y ~ g + b | incomplete(impute, m=3)", data).params)
    assert counted.imputations[0]["n"].tolist() == [1] * len(data)
    with pytest.raises(ms.DataError, match="counts in `n` add up to"):
        ms.fit("y ~ g + b | counts(n) | incomplete(impute)", cells.assign(n=10**9))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_interactions_and_curves_are_not_flattened(family):
    rng, rows = np.random.default_rng(2), 6000
    x, u = rng.normal(size=(2, rows))
    mean = {"gaussian": 1.0, "binomial": 1.5, "poisson": 0.35}[family] * (0.8 * x + 0.5 * x * u - 0.3 * x**2)
    y = {"gaussian": rng.normal(mean), "binomial": rng.binomial(1, expit(mean)), "poisson": rng.poisson(np.exp(mean))}
    data, formula = pd.DataFrame({"y": y[family], "x": x, "u": u}), f"y ~ x * u + I(x^2) | family({family})"
    lacking = rng.random(rows) < expit(-0.5 + 0.5 * u + 0.5 * (y[family] > 0))
    fit = ms.fit(f"{formula} | incomplete(impute, m=3)", data.assign(x=data["x"].mask(lacking)))
    assert (abs(fit.coef - ms.fit(formula, data).coef) < 2.5 * fit.se).all()


def test_a_proxy_of_the_outcome_does_not_flatten_them():
    rng, rows = np.random.default_rng(2), 6000
    x, u = rng.normal(size=(2, rows))
    y = 0.8 * x + 0.5 * x * u + rng.normal(size=rows)
    data = pd.DataFrame({"y": y, "x": x, "u": u, "z": y + 0.5 * x + 0.5 * rng.normal(size=rows)})
    lacking = data[["x", "z"]].mask(rng.random((rows, 2)) < [0.5, 0.1])
    fit = ms.fit("y ~ x * u | incomplete(impute, using=z, m=3)", data.assign(**lacking))
    assert_allclose(fit.coef, ms.fit("y ~ x * u", data).coef, atol=0.03)
    assert_allclose(ms.fit("z ~ y + x", fit.imputations).coef, [0, 1, 0.5], atol=0.03)


def test_nonrespondents_have_a_model_of_their_own():
    rng, rows = np.random.default_rng(3), 2000
    u, seen = rng.normal(size=rows), np.arange(rows) < 1000
    x = np.where(seen, u, 2 - u) + 0.3 * rng.normal(size=rows)
    data = pd.DataFrame({"y": np.where(seen, x + rng.normal(size=rows), np.nan), "u": u, "x": x})
    lacking = rng.random(rows) < 0.3
    frame = ms.fit("y ~ x + u | incomplete(impute, m=2)", data.assign(x=data["x"].mask(lacking))).imputations[0]
    assert (frame["x"] - x)[lacking].groupby(seen[lacking]).std().max() < 0.5


@pytest.mark.parametrize("terms", ["c + s + u", "(c + s) * u"])
def test_clusters_share_their_values(terms):
    rng, k = np.random.default_rng(4), np.arange(800) // 8
    c, level = rng.normal(size=(2, 100))[:, k]
    s, u = 2 * level + 0.5 * rng.normal(size=800), rng.normal(size=800)
    data = pd.DataFrame({"y": c + u + rng.normal(size=800), "c": c, "s": s, "u": u, "k": k})
    unknown, lacking = k % 4 == 0, rng.random(800) < 0.3
    data = data.assign(c=data["c"].mask(unknown | lacking), s=data["s"].mask(lacking))
    frame = ms.fit(f"y ~ {terms} | cluster(k) | incomplete(impute, m=2)", data).imputations[0]
    assert (frame.groupby("k")["c"].nunique() == 1).all()
    assert_allclose(frame["c"][~unknown], c[~unknown])
    assert np.corrcoef(frame["c"][unknown], c[unknown])[0, 1] > 0.6
    assert np.corrcoef(frame["s"][lacking], s[lacking])[0, 1] > 0.85


def test_a_column_in_using_predicts_and_weights_are_never_imputed(complete, incomplete):
    data = incomplete.assign(proxy=complete["x"] + 0.01 * complete["w"], w=complete["w"].mask(complete.index < 5))
    with pytest.warns(ms.ModelspecWarning, match=r"Dropped 5 of 400 rows for missing values in w"):
        fit = ms.fit("y ~ x | weights(w) | incomplete(impute, using=proxy, m=2)", data)
    assert (fit.imputations[0]["x"] - complete["x"])[5:].std() < 0.1


def test_matching_takes_the_nearest_donors():
    rng = np.random.default_rng(0)
    donors, targets = rng.normal(size=50), np.repeat([-9.0, 0.1, 1.0], 200)
    picks = draws.matched(donors, targets, rng).reshape(3, -1)
    for row, target in zip(picks, targets[::200], strict=True):
        assert set(row) <= set(np.argsort(abs(donors - target))[:12])
        assert len(set(row)) > 1


def test_a_cell_of_tied_donors_is_not_taken_as_known():
    rng = np.random.default_rng(0)
    values = rng.normal(size=100)
    means = [values[draws.matched(np.zeros(100), np.zeros(2000), rng)].mean() for _ in range(200)]
    assert_allclose(np.std(means), values.std() / 10, rtol=0.2)


def test_slow_chains_run_longer_and_then_object(monkeypatch):
    rng = np.random.default_rng(5)
    a, lacking = rng.normal(size=600), rng.random((2, 600)) < 0.7
    data = pd.DataFrame({"a": a, "b": a + 0.1 * rng.normal(size=600)}).mask(lacking.T).assign(y=rng.normal(size=600))
    monkeypatch.setattr(chains, "MOST_SWEEPS", 10)
    check = quiet_fit("y ~ a + b | incomplete(impute, m=10)", data).check()["imputation chains"]
    assert (check.verdict, "10 sweeps" in check.message) == ("objection", True)


@pytest.mark.parametrize("terms", ["x + u", "x * u"])
class TestAwkwardColumns:
    def fit(self, terms, data):
        fit = quiet_fit(f"y ~ {terms} | incomplete(impute, m=3)", data)
        assert fit.imputations[0][sorted(fit.model.design.spec.imputed)].notna().all(axis=None)
        assert abs(fit.coef["x"] - 0.8) < 3 * fit.se["x"]
        return fit.params.loc["outcome"]

    def test_collinear(self, incomplete, terms):
        table = self.fit(f"{terms} + twice", incomplete.assign(twice=2 * incomplete["u"]))
        assert table.loc[["u", "twice"], "status"].eq("not identified").all()

    def test_constant(self, incomplete, terms):
        table = self.fit(f"{terms} + one", incomplete.assign(one=np.where(incomplete.index % 5, 1.0, np.nan)))
        assert table.loc["one", "status"] == "not identified"

    def test_rare_level_and_separation(self, incomplete, terms):
        data = incomplete.assign(b=(incomplete["u"] > 0).astype(float).mask(incomplete["b"].isna()))
        data.loc[data["y"].dropna().index[0], "g"] = "rare"
        assert self.fit(f"{terms} + g + b", data).loc["g[T.rare]", "status"] == "weak"

    def test_rows_with_no_covariate(self, incomplete, terms):
        data = incomplete.copy()
        data.loc[:9, ["x", "u"]] = np.nan
        self.fit(terms, data)

    def test_mostly_missing(self, complete, terms):
        data = complete.assign(x=complete["x"].mask(complete.index % 20 > 0))
        assert self.fit(terms, data).loc["x", "fmi"] > 0.5
        with pytest.raises(ms.DataError, match="`x` is observed in only 5 rows"):
            self.fit(terms, data[:100])
        with pytest.raises(ms.DataError, match="`x` is observed in only 0 rows"):
            self.fit(terms, data.assign(x=np.nan))
