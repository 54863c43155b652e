"""The way that data is coded, ordered or scaled changes nothing but the units."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import METHODS, quiet_fit, statuses, study

import modelspec as ms

DATA, BINARY = study(), study(1, binary=True)


def assert_same(one, other, scale=1.0, terms=("u", "b", "z")):
    terms = list(terms)
    assert {term: statuses(one)[term] for term in terms} == {term: statuses(other)[term] for term in terms}
    np.testing.assert_allclose(other.coef[terms] * scale, one.coef[terms], rtol=2e-5, atol=1e-6)
    np.testing.assert_allclose(other.se[terms] * scale, one.se[terms], rtol=2e-4)


@pytest.mark.parametrize("method", METHODS)
def test_order_origin_and_units(method):
    formula = f"y ~ u + b + z | {METHODS[method]}"
    fit = quiet_fit(formula, DATA)
    shuffled = DATA.sample(frac=1, random_state=0).set_axis([7] * len(DATA))
    assert_same(fit, quiet_fit(f"y ~ z + b + u | {METHODS[method]}", shuffled), terms=fit.coef.index)
    assert_same(fit, quiet_fit(formula, DATA.assign(u=DATA["u"] + 1e6, z=DATA["z"] - 1e6, y=DATA["y"] + 1e6)))
    scaled = quiet_fit(formula, DATA.assign(u=DATA["u"] * 1e6, z=DATA["z"] / 1e6, y=DATA["y"] * 1e3))
    assert_same(fit, scaled, np.array([1, 1e6, 1, 1e-6]) / 1e3, fit.coef.index)


@pytest.mark.parametrize("method", METHODS)
def test_counts_equal_repeated_rows(method):
    counts = np.random.default_rng(0).integers(1, 4, len(BINARY))
    formula = f"y ~ u + b + z | {METHODS[method]}"
    repeated = quiet_fit(formula, BINARY.loc[BINARY.index.repeat(counts)])
    counted = quiet_fit(f"{formula} | counts(n)", BINARY.assign(n=counts))
    assert_same(repeated, counted, terms=counted.coef.index)
    assert counted.rows == repeated.rows


def test_counts_and_weights_share_an_estimate_but_not_a_variance():
    data = DATA.assign(n=4)
    plain, counted, weighted = (
        ms.fit(f"y ~ u + z | shadow(z) | method(et){more}", data, vcov="robust")
        for more in ("", "|counts(n)", "|weights(n)")
    )
    np.testing.assert_allclose(counted.coef, weighted.coef)
    np.testing.assert_allclose(weighted.se, plain.se)
    np.testing.assert_allclose(counted.se, plain.se / 2)


@pytest.mark.parametrize(
    ("coding", "event"), [({0: False, 1: True}, "True"), ({0: 1, 1: 2}, "2"), ({0: "no", 1: "yes"}, "yes")]
)
@pytest.mark.parametrize("method", ["ipw", "et", "pseudo", "selection"])
def test_every_coding_of_a_binary_outcome(method, coding, event):
    formula = f"y ~ u + b + z | {METHODS.get(method, 'shadow(z)')}"
    fit = quiet_fit(formula, BINARY.assign(y=BINARY["y"].map(coding)))
    pd.testing.assert_frame_equal(fit.params, quiet_fit(formula, BINARY).params)
    assert fit.event == event


def test_nullable_arrow_and_polars_columns_and_the_callers_frame():
    formula = "y ~ u + b + g + z | shadow(z)"
    expected = quiet_fit(formula, BINARY).params
    levels = pd.CategoricalDtype(["a", "b", "c", "unused"])
    frames = [
        BINARY.astype({"y": "Int64", "b": "boolean", "g": "string", "u": "Float64"}),
        BINARY.astype({"y": "boolean", "g": levels}),
        BINARY.convert_dtypes(dtype_backend="pyarrow"),
    ]
    for frame in frames:
        before = frame.copy()
        np.testing.assert_allclose(quiet_fit(formula, frame).params["estimate"], expected["estimate"])
        pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(quiet_fit(formula, pl.from_pandas(BINARY)).params, expected)


@pytest.mark.parametrize("method", ["pseudo", "et", "auxiliary"])
def test_a_row_that_lacks_a_covariate_leaves_every_part_alike(method):
    formula = f"y ~ u + b + z | {METHODS[method]}"
    holed = DATA.assign(u=DATA["u"].mask(DATA.index < 7))
    with pytest.warns(ms.ModelspecWarning, match=r"Dropped 7 of 400 rows for missing values in u \(7\)"):
        fit = ms.fit(formula, holed)
    pd.testing.assert_frame_equal(fit.params, ms.fit(formula, DATA[7:]).params)
    assert (fit.rows.total, fit.rows.missing, fit.rows.dropped) == (393, DATA["y"][7:].isna().sum(), {"u": 7})


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_pickles_and_cannot_be_changed(method):
    fit = quiet_fit(f"y ~ u + b + z | {METHODS[method]}", BINARY)
    expected, coef, params = fit.params, fit.coef, fit.params
    coef.iloc[:] = 0
    params.iloc[:, 0] = 0
    with pytest.raises(AttributeError):
        fit.model = None
    copy = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(copy.params, expected)
    assert copy.test("z = 1", kind="ratio") == fit.test("z = 1", kind="ratio")


def test_an_accent_is_one_level_however_it_is_stored():
    spelt = DATA["g"].map({"a": "\u00e9", "b": "e\u0301", "c": "a"})
    assert list(ms.fit("y ~ g", DATA.assign(g=spelt)).coef.index) == ["Intercept", "g[T.\u00e9]"]
