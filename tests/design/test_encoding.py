import json
import pickle
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from spec.small_vocabulary import bound, encoded

from modelspec.design import Column
from modelspec.errors import DataError

FROM_R = json.loads((Path(__file__).parent / "model_matrices.json").read_text())
DATA = pd.DataFrame(FROM_R["data"])


@pytest.mark.parametrize("answer", FROM_R["answers"], ids=lambda answer: answer["formula"])
def test_matrices_equal_those_of_r(answer):
    design = bound(f"y ~ {answer['formula']}", DATA)
    terms = design.spec.outcome.terms
    encoder = design.encoder(terms)
    assert_allclose(encoded(design)[1], answer["matrix"], atol=1e-8)
    assert [[None, *terms.terms].index(term) for term in encoder.terms] == answer["assign"]
    offset = encoder.offset(design.table)
    assert_allclose([] if offset is None else offset[design.source_rows], answer["offset"], atol=1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        "x * g",
        "0 + g + h",
        "g * h + x:h",
        "u + x + x:u",
        "g / x",
        "C(m) + C(flag) + flag",
        "center(x) + scale(u) + log(x) + I(x * u)",
        "poly(x, 3) + bs(u, df=5)",
        "`body mass`:h",
    ],
)
def test_labels_and_matrices_equal_those_of_formulaic(terms):
    data = DATA.assign(g=DATA.g.str.lower(), m=np.arange(14) % 3 * 5, flag=DATA.u > 0, **{"body mass": DATA.v})
    expected = formulaic.model_matrix(terms, data.astype({"g": object, "h": object}))
    labels, matrix = encoded(bound(f"y ~ {terms}", data))
    assert list(labels) == list(expected.columns)
    assert_allclose(matrix, expected.to_numpy(float), atol=1e-10)


def test_a_natural_spline_is_a_straight_line_beyond_the_data():
    design = bound("y ~ ns(x, 3)", DATA)
    encoder, end = design.encoder(design.spec.outcome.terms), DATA.x.max()
    table = design.new_table(pd.DataFrame({"x": [end, end + 1, end + 10]}), ["x"])
    matrix, slopes = encoder.matrix(table), encoder.slopes(table, "x")[:, :-1]
    assert_allclose(matrix, matrix[0] + np.outer([0, 1, 10], slopes[0]), atol=1e-12)
    assert_allclose(slopes, slopes[[0, 0, 0]], atol=1e-12)


def test_a_reference_level():
    labels, matrix = encoded(bound("y ~ C(g, ref=c)", DATA))
    assert labels == ("Intercept", "C(g, ref=c)[T.a]", "C(g, ref=c)[T.B]")
    assert_array_equal(matrix[:, 1:], np.column_stack([DATA.g == "a", DATA.g == "B"]))


def test_labels_that_would_clash_keep_their_backticks():
    data = DATA.assign(Intercept=DATA.v, **{"x:u": DATA.v**2})
    assert encoded(bound("y ~ Intercept + `x:u` + x:u", data))[0] == ("Intercept", "`Intercept`", "`x:u`", "x:u")


def test_what_is_learned_respects_counts():
    formula = "y ~ scale(x) + center(u) + poly(v, 3) + bs(x, df=6)"
    counted = DATA.assign(n=np.arange(14) % 4 + 1)
    repeated = counted.loc[counted.index.repeat(counted.n)]
    expected = formulaic.model_matrix(formula.removeprefix("y ~"), repeated.reset_index())
    matrix = encoded(bound(f"{formula} | counts(n)", counted))[1]
    assert_allclose(np.repeat(matrix, counted.n, axis=0), expected, atol=1e-10)


def test_the_outcomes_factors_learn_on_observed_rows_and_are_nan_elsewhere():
    data = DATA.assign(y=np.exp(DATA.y).mask(DATA.h == "no"))
    design = bound("y ~ x | shadow(x) | propensity(scale(log(y)) * u + I(y < 1) + poly(y, 2) + C(y > 1))", data)
    encoder = design.encoder(design.spec.propensity)
    matrix = pd.DataFrame(encoder.matrix(design.table)[design.source_rows], columns=encoder.labels)
    logs = np.log(data.y)
    assert_allclose(matrix["scale(log(y))"], (logs - logs.mean()) / logs.std())
    assert matrix.drop(columns=["Intercept", "u"])[data.y.isna()].isna().all(axis=None)


def test_new_data_one_row_in_another_order_keeps_what_was_learned():
    design = pickle.loads(pickle.dumps(bound("y ~ scale(x) + bs(u, 5) + poly(v, 2) * g", DATA)))
    terms = design.spec.outcome.terms
    table = design.new_table(DATA.iloc[[5], ::-1].drop(columns="y"), terms.columns)
    assert_allclose(design.encoder(terms).matrix(table), encoded(design)[1][[5]])


def test_new_data_for_an_intercept_alone_keeps_its_length():
    design = bound("y ~ 1", DATA)
    assert design.encoder(design.spec.outcome.terms).matrix(design.new_table(DATA, ())).shape == (14, 1)


def test_new_numbers_match_categories_that_are_numbers():
    design = bound("y ~ m", DATA.assign(m=pd.Categorical(np.arange(14) % 3)))
    assert design.new_table(pd.DataFrame({"m": [2.0, 0.0]}), ["m"])["m"].values.tolist() == [2, 0]


def test_a_long_matrix_is_filled_in_every_block():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)), columns=["y", "a", "b"])
    assert_array_equal(encoded(bound("y ~ 0 + a * b", data))[1], np.column_stack([data.a, data.b, data.a * data.b]))


def wide_sample(rows):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.lognormal(size=(rows, 4)), columns=["y", "u", "v", "z"])
    return data.assign(g=rng.choice(list("abc"), rows), d=rng.integers(5, size=rows), big=1e6 + data.v)


@pytest.mark.parametrize(
    ("terms", "swapped"),
    [
        ("u * z * g + offset(log(z)) + offset(v)", ["z"]),
        ("0 + bs(z, 5) * u + poly(z, 2):v", ["z"]),
        ("ns(z, 3) * u + ns(u, 2):log10(z) + log1p(u * z) + factor(d):log2(z)", ["z"]),
        ("I(u * z) + I(big + z):g + log(u + z) + offset(log(v * z))", ["z"]),
        ("I((u > 5) * (z > 5)) + I(0 * u * z) + I(u - z):I(v + z)", ["z"]),
        ("abs(u - d) + poly(u * d, 2) + C(u > d)", ["d"]),
        ('u * g * z + I((g == "a") * z * v)', ["g", "z"]),
    ],
)
@pytest.mark.parametrize("rows", [40, 900])
def test_a_split_equals_substituting_each_node(terms, swapped, rows):
    design = bound(f"y ~ {terms}", wide_sample(rows))
    encoder, table = design.encoder(design.spec.outcome.terms), design.table
    split = encoder.split(table, {name: table[name] for name in swapped})
    for node in range(0, rows, 13):
        substituted = table | {name: table[name].take(np.full(rows, node)) for name in swapped}
        offset = encoder.offset(substituted)
        expected = np.column_stack([encoder.matrix(substituted), np.zeros(rows) if offset is None else offset])
        actual = np.zeros_like(expected)
        np.add.at(actual.T, split.column, (split.left[:, split.left_index] * split.right[node, split.right_index]).T)
        assert_allclose(actual, expected, atol=1e-7, rtol=1e-12)
    for side in (split.left, split.right):
        assert (side[:, 0] == 1).all()
        assert np.unique(side, axis=1).shape == side.shape
    paired = set(split.left_index[split.right_index > 0]) | {0}
    assert paired == set(range(len(paired)))


def test_the_outcome_can_be_swapped_in_where_it_is_missing():
    data = DATA.assign(y=DATA.y.mask(DATA.h == "no"))
    design = bound("y ~ x | propensity(I(y * u) - 1) | method(selection)", data)
    split = design.encoder(design.spec.propensity).split(design.table, {"y": Column(np.array([-1.0, 3.0]))})
    pairs = split.left[:, split.left_index] @ split.right[:, split.right_index].T
    assert_allclose(pairs[design.source_rows], np.outer(DATA.u, [-1, 3]))


@pytest.mark.parametrize(("term", "cause"), [("abs(u - z)", "too tightly"), ("log(z / z0 - 0.5)", "not a finite")])
def test_a_term_that_does_not_split_is_named(term, cause):
    data = wide_sample(300)
    design = bound(f"y ~ {term}", data.assign(z0=data.z))
    with pytest.raises(DataError, match=cause) as caught:
        design.encoder(design.spec.outcome.terms).split(design.table, {"z": design.table["z"]})
    assert term.replace(" / ", "/") in str(caught.value)
