"""Columns that are far from 0, tiny or nearly collinear give the right numbers or a refusal."""

import warnings

import numpy as np
import pandas as pd
import pytest

import modelspec as ms

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"year": RANDOM.integers(2005, 2016, 1500), "x": RANDOM.normal(size=1500)}).assign(
    y=lambda d: 0.003 * (d.year - 2010.0) ** 4 + d.x + RANDOM.normal(size=1500),
    **{f"year{power}": lambda d, power=power: d.year**power for power in (2, 3, 4)},
    **dict(zip("abc", RANDOM.dirichlet([2, 2, 2], 1500).astype("float32").T, strict=True)),
    age=RANDOM.integers(20, 70, 1500),
    born=lambda d: d.year - d.age,
    day=20210300 + RANDOM.integers(1, 29, 1500),
    start=1.7e9 + RANDOM.integers(0, 10**7, 1500),
    duration=RANDOM.integers(1, 60, 1500),
    end=lambda d: d.start + d.duration,
    tiny=lambda d: d.x * 1e-200,
    small=lambda d: d.x * 1e-80,
)


@pytest.mark.parametrize("powers", ["poly(year, 4, raw=true)", "year + year2 + year3 + year4"])
def test_raw_powers_give_the_model_that_poly_does(powers):
    raw, right = (ms.fit(f"y ~ {terms} + x", DATA) for terms in (powers, "poly(year, 4)"))
    np.testing.assert_allclose([raw.coef["x"], raw.se["x"]], [right.coef["x"], right.se["x"]], rtol=1e-5)
    assert raw.coef.iloc[4] / raw.se.iloc[4] == pytest.approx(right.coef.iloc[4] / right.se.iloc[4], rel=1e-3)
    assert raw.coef.iloc[4] == pytest.approx(
        np.polyfit(DATA.year - 2010, DATA.y - right.coef["x"] * DATA.x, 4)[0], 1e-3
    )


def test_raw_powers_give_the_effects_of_poly():
    raw, right = (ms.fit(f"y ~ poly(year, 4{more})", DATA) for more in (", raw=true", ""))
    effects = [np.ravel(fit.effect("year", values=(2010, 2014))[["estimate", "se"]]).tolist() for fit in (raw, right)]
    np.testing.assert_allclose(*effects, rtol=5e-3)


@pytest.mark.parametrize("terms", ["poly(year, 5, raw=true)", "day + I(day^2)", "day * I(x + 1e8)"])
def test_powers_that_rounding_hides_are_refused(terms):
    with pytest.raises(ms.DataError, match=r"poly\(\).*center\(\)"):
        ms.fit(f"y ~ {terms}", DATA)


@pytest.mark.parametrize(
    "terms",
    [
        "year + age + born",
        "a + b + c",
        "year + year2 + C(year)",
        "day + I(day + 1)",
        "start + end + duration",
        "duration + start + end",
        "start + end + I(duration / 60)",
    ],
)
def test_true_collinearity_leaves_the_other_coefficients(terms):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        status = ms.fit(f"y ~ x + {terms}", DATA).params.loc["outcome", "status"]
    assert (status["x"], status.iloc[-1]) == ("ok", "not identified")


@pytest.mark.parametrize("formula", ["y ~ tiny", "tiny ~ age", "y ~ poly(tiny, 2)", "y ~ I(small^2)"])
def test_tiny_columns_are_refused(formula):
    with pytest.raises(ms.DataError, match="Rescale it"):
        ms.fit(formula, DATA)


@pytest.mark.parametrize("value", [1.2e12, -1e7])
def test_one_huge_value_is_refused_until_it_is_transformed(value):
    data = DATA.assign(x=DATA.x.mask(DATA.index == 7, value), b=DATA.y > 0)
    with pytest.raises(ms.DataError, match=r"`x` is .* in row 8 \(index 7\), while its other values"):
        ms.Model("b ~ x + age", data)
    ms.Model("b ~ log1p(abs(x)) + I(x > 0) + I(exp(4 * scale(age))) + I((age > 68) * start)", data)


def test_a_small_column_is_fitted():
    assert ms.fit("y ~ small", DATA).se["small"] == pytest.approx(1e80 * ms.fit("y ~ x", DATA).se["x"])


def test_slopes_are_exact():
    formula = "y ~ I(year^4) + x:log(year) + abs(2010.5 - year) + sqrt(year - 2005) + offset(year / 2)"
    design = ms.Model(formula, DATA).design
    year, x = (design.table[name].values for name in ("year", "x"))
    root = 0.5 / np.sqrt(np.where(year > 2005, year - 2005, np.nan))
    expected = [0 * x, 4 * year**3, np.sign(year - 2010.5), root, x / year, 0 * x + 0.5]
    np.testing.assert_allclose(
        design.encoder(design.spec.outcome.terms).slopes(design.table, "year").T, expected, 1e-14
    )


def test_slopes_of_curves_match_differences():
    design = ms.Model(
        "y ~ bs(x, df=5) + poly(x, 3):age + I(x^3) + exp(scale(x)) + ns(x, 4) + log10(log2(3 + log1p(x^2)))",
        DATA,
    ).design
    encoder, x = design.encoder(design.spec.outcome.terms), design.table["x"]
    above, below = (encoder.matrix(design.table | {"x": type(x)(x.values + step)}) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(encoder.slopes(design.table, "x")[:, :-1], (above - below) / 2e-5, atol=1e-6)
