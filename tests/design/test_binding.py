from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from spec.small_vocabulary import CUSTOM, VOCABULARY, bound, encoded
from spec.stored_output import assert_stored

from modelspec.design import Column, bind, cell_codes
from modelspec.errors import DataError, ModelspecWarning
from modelspec.spec import parse


def sample(rows=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.integers(2, size=rows) for name in ("y", "u", "z")})
    data = data.assign(x=rng.normal(size=rows), g=rng.choice(["a", "b", "None"], rows), k=rng.poisson(9, rows))
    lost = rng.random(rows) < 0.3
    return data.assign(y=data.y.mask(lost), t=rng.lognormal(size=rows) + np.where(lost, np.nan, 0))


DATA = sample()


def assert_same_arrays(design, other):
    assert_array_equal(design.counts, other.counts)
    assert_array_equal(design.observed, other.observed)
    assert_array_equal(design.response(design.spec.outcome).values, other.response(other.spec.outcome).values)
    for terms, others in zip(design.spec.term_lists, other.spec.term_lists, strict=True):
        assert design.encoder(terms).labels == other.encoder(others).labels
        assert_array_equal(design.encoder(terms).matrix(design.table), other.encoder(others).matrix(other.table))


@pytest.mark.parametrize(
    ("formula", "written"),
    [
        ("t ~ u", "family(gaussian, link=identity) | method(complete_case)"),
        ("y ~ u | family(link=probit)", "family(binomial, link=probit, event=1) | method(complete_case)"),
        ("y ~ u + z | shadow(z)", "nuisance(cells) | method(pseudo)"),
        ("y ~ z | shadow(z)", "nuisance(cells) | method(pseudo)"),
        ("y ~ 1 | shadow(z)", "shadow(z) | method(ipw)"),
        ("t ~ u + z | shadow(z)", "shadow(z) | method(ipw)"),
        ("y ~ u + z | shadow(z) | family(binomial, link=log)", "shadow(z) | method(ipw)"),
        ("y ~ u | method(ipw)", "propensity(u, link=logit) | method(ipw)"),
        ("t ~ u | shadow(z) | penalty(scad)", "method(et)"),
        ("t ~ u | propensity(u + x) | method(heckman)", "propensity(u + x, link=probit) | method(heckman)"),
        ("y ~ 1 | shadow(z) | method(et)", "propensity(y, link=logit) | calibrate(z) | method(et)"),
        ("y ~ x * z | shadow(z) | method(et)", "propensity(y + x, link=logit) | calibrate(x + z + x:z) | method(et)"),
        (
            "log(t) ~ u + C(z) + offset(x) | shadow(z) | method(et)",
            "propensity(log(t) + u + x, link=logit) | calibrate(u + C(z) + x)",
        ),
        ("y ~ u + z | shadow(z) | calibrate(z + x)", "propensity(y + u, link=logit) | calibrate(z + x) | method(et)"),
        ("y ~ 0 + u | method(el)", "propensity(u, link=logit) | calibrate(u) | method(el)"),
        ("y ~ u | shadow(z) | propensity(y * x) | instruments(g)", "calibrate(u + x + g + z)"),
        ("y ~ u + z | shadow(z) | method(selection)", "propensity(y + u, link=logit) | method(selection)"),
        ("y ~ x + z | shadow(z) | method(pseudo)", "nuisance(auto)"),
        ("y ~ x | shadow(x) | method(conditional)", "nuisance(auto)"),
        ("y ~ C(k) + g + u + z | shadow(z) | method(pseudo)", "nuisance(auto)"),
        ("y ~ g + z | shadow(z) | nuisance(g ~ z)", "nuisance(g ~ z, family=multinomial, link=logit) | method(pseudo)"),
        ("y ~ C(k) + z | shadow(z) | nuisance(k ~ z)", "family=multinomial"),
        ("y ~ u | auxiliary(x ~ y)", "auxiliary(x ~ y, family=gaussian, link=identity) | method(auxiliary)"),
    ],
)
def test_defaults_are_written_out_and_stay_put(formula, written):
    design = bound(formula, DATA)
    assert written in str(design.spec)
    assert parse(str(design.spec), VOCABULARY) == design.spec
    assert_same_arrays(design, bind(design.spec, design.frame, VOCABULARY))


def test_sparse_cells_send_a_shadow_to_weighting():
    assert bound("y ~ g + u + z | shadow(z)", DATA).spec.method == "pseudo"
    assert bound("y ~ g + u + z | shadow(z)", DATA.head(60)).spec.method == "ipw"


@pytest.mark.parametrize(
    ("other", "event", "option"),
    [(False, True, ""), (1, 2, ""), ("no", "yes", ""), ("no", "Yes", ""), ("well", "ill", "ill"), (1, 0, "0")],
)
def test_every_coding_of_a_binary_outcome_gives_the_same_arrays(other, event, option):
    formula = "y ~ x + z | shadow(z) | propensity(y * x)"
    data = DATA.assign(y=DATA.y.map({0: other, 1: event}))
    design = bound(formula + (f" | family(binomial, event={option})" if option else ""), data)
    assert design.spec.outcome.event == str(event)
    assert design.response(design.spec.outcome).levels == (str(other), str(event))
    assert_same_arrays(design, bound(formula, DATA))
    assert_same_arrays(design, bind(design.spec, design.frame, VOCABULARY))
    assert design.new_table(data[DATA.y == 1].head(1), ["y"])["y"].values.tolist() == [1]


def test_a_multinomial_response_is_codes():
    design = bound("y ~ C(m) + z | shadow(z) | nuisance(m ~ z)", DATA.assign(m=DATA.k % 3 * 10))
    response = design.response(design.spec.nuisance.links[0])
    assert response.levels == ("0", "10", "20")
    assert_array_equal(response.values[design.source_rows], DATA.k % 3)


@pytest.mark.parametrize(
    "retype",
    [
        lambda data: data.astype({"y": "Int64", "u": "UInt8", "x": "Float64", "g": "string"}),
        lambda data: data.astype({"y": "boolean", "u": bool, "g": object}),
        lambda data: data.assign(g=pd.Categorical(data.g, ["unused", "a", "b", "c", "None"])),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.assign(y=data.y.astype(object).fillna(pd.NA), x=data.x.map(Decimal), u=data.u.astype(str)),
        lambda data: data.set_axis([7] * len(data)),
        lambda data: data.sample(frac=1, random_state=1).iloc[:, ::-1],
        pl.from_pandas,
        lambda data: pl.from_pandas(data).with_columns(
            pl.col("y").cast(pl.Boolean), pl.col("g").cast(pl.Enum(["a", "b", "None"]))
        ),
    ],
)
def test_types_indexes_and_row_order_change_nothing(retype):
    data = retype(DATA.copy())
    before = data.clone() if isinstance(data, pl.DataFrame) else data.copy()
    assert_same_arrays(bound("y ~ u + x + g", data), bound("y ~ u + x + g", DATA))
    assert data.equals(before)


def test_the_design_shares_no_memory_with_the_callers_frame():
    data = DATA.assign(n=2.0)
    design = bound("y ~ x | counts(n)", data)
    data.loc[:, ["x", "n"]] = 0.0
    assert design.source_counts.min() == 2
    assert_array_equal(design.frame.x, DATA.x)


def test_counts_equal_repeated_rows():
    cells = DATA.groupby(["y", "u", "g"], dropna=False).size().rename("n").reset_index()
    design = bound("y ~ u + g | counts(n)", cells)
    assert_same_arrays(design, bound("y ~ u + g", DATA))
    assert design.frame.n.tolist() == cells.n.tolist()


def test_term_order_and_units_leave_the_rows_in_one_order():
    rows = bound("y ~ u + x", DATA).source_rows
    assert_array_equal(bound("y ~ x + u", DATA.assign(x=DATA.x * 1e6, u=DATA.u + 1e6)).source_rows, rows)


def test_rows_are_dropped_for_any_submodel_and_never_for_the_outcome():
    data = DATA.assign(w=1.0, site=DATA.k.astype(str), n=2)
    data.loc[:2, "x"], data.loc[2:3, "w"], data.loc[4, "site"], data.loc[5, "n"], data.loc[6, "w"] = (
        None,
        None,
        "",
        0,
        0,
    )
    with pytest.warns(ModelspecWarning) as caught:
        design = bound("y ~ u | propensity(x) | weights(w) | cluster(site) | counts(n)", data)
    assert [str(w.message) for w in caught] == ["Dropped 10 of 796 rows for missing values in site (2), w (4), x (6)."]
    assert (design.dropped, design.dropped_total) == ({"site": 2, "w": 4, "x": 6}, 10)
    assert_array_equal(design.source_rows < 0, np.arange(400) < 7)
    assert design.counts[~design.observed].sum() == 2 * data.y[7:].isna().sum()
    assert_array_equal(np.isfinite(design.response(design.spec.outcome).values), design.observed)


def test_a_level_only_in_dropped_rows_is_gone():
    with pytest.warns(ModelspecWarning):
        design = bound("y ~ g + x", DATA.assign(x=DATA.x.mask(DATA.g == "a")))
    assert encoded(design)[0] == ("Intercept", "g[T.None]", "x")


def test_rows_never_merge_across_weights_clusters_or_strata():
    data = DATA.assign(w=DATA.z + 1.5, id=2**60 + DATA.k % 4)
    design = bound("y ~ 1 | weights(w) | cluster(id) | strata(g)", data)
    assert len(design.counts) == len(data[["y", "w", "id", "g"]].drop_duplicates())
    assert_array_equal(design.unit_weights[design.source_rows], data.w)
    assert (design.clusters.max(), design.strata.max()) == (11, 2)


def test_text_that_looks_numeric_may_be_categories_under_c():
    data = DATA.assign(
        m=DATA.g.map({"a": "2", "b": "10", "None": "11+"}), n=DATA.g.map({"a": "2", "b": "10", "None": "3"})
    )
    assert encoded(bound("y ~ 0 + C(m)", data))[0] == ("C(m)[10]", "C(m)[11+]", "C(m)[2]")
    assert encoded(bound("y ~ 0 + C(n)", data))[0] == ("C(n)[2]", "C(n)[3]", "C(n)[10]")


def test_names_match_across_accent_forms_and_types():
    data = DATA.rename(columns={"x": "a\u0302ge", "u": 2020})
    assert encoded(bound("y ~ âge + `2020`", data))[0] == ("Intercept", "âge", "2020")


def test_an_unused_duplicate_column_does_no_harm():
    assert_same_arrays(bound("y ~ u", DATA[["y", "u", "x", "x"]]), bound("y ~ u", DATA))


def test_several_outcomes_are_observed_together():
    data = DATA.assign(s=DATA.x.mask(DATA.index < 50))
    whole = data[["t", "s"]].notna().all(axis=1)
    partial = (data.t.isna() != data.s.isna()).sum()
    with pytest.warns(ModelspecWarning, match=f"{partial} rows have only some of s, t"):
        design = bound("t + s ~ u", data, CUSTOM)
    assert (design.spec.method, design.spec.outcome.family, (~design.observed).sum()) == ("et", None, 2)
    assert_allclose(design.responses()[design.source_rows], data[["t", "s"]].where(whole, axis=0))


@pytest.mark.parametrize(
    ("rows", "columns", "values"), [(50, 3, 2), (2_000, 70, 2), (500, 4, 30), (9, 3, 10**6), (1, 2, 2)]
)
def test_cell_codes_equal_sorting_the_rows(rows, columns, values):
    matrix = np.random.default_rng(rows).integers(values, size=(rows, columns)).astype(float)
    matrix = np.vstack([matrix, matrix[: rows // 9]])
    table = {f"c{at}": Column(matrix[:, at]) for at in range(columns)}
    assert_array_equal(cell_codes(table, list(table)), np.unique(matrix, axis=0, return_inverse=True)[1].ravel())
    assert not cell_codes(table, []).any()


def with_cell(name, value):
    data = DATA.astype({name: object if isinstance(value, str) else float})
    data.loc[17, name] = value
    return data


FAULTS = {
    "misspelt column": ("y ~ u + log(weigth)", DATA.assign(weight=1)),
    "unknown column": ("y ~ u | cluster(school)", DATA),
    "misspelt after a minus": ("y ~ u * x - u:xx", DATA),
    "no match": ('y ~ cols("v*")', DATA),
    "duplicate names": ("y ~ x", DATA[["y", "x", "x"]]),
    "not a frame": ("y ~ x", [1, 2]),
    "no rows": ("y ~ x", DATA.head(0)),
    "all dropped": ("y ~ x", DATA.assign(x=np.nan)),
    "all counts zero": ("y ~ x | counts(k)", DATA.assign(k=0)),
    "text among numbers": ("y ~ x", with_cell("x", "n.d.")),
    "text in the outcome": ("y ~ x", with_cell("y", "?")),
    "decimal commas": ("y ~ x", DATA.assign(x="1,5")),
    "infinity": ("y ~ x", with_cell("x", np.inf)),
    "huge value": ("y ~ x", with_cell("x", 8.9e307)),
    "huge term": ("y ~ I(u + 1e308)", DATA),
    "dates": ("y ~ x", DATA.assign(x=pd.Timestamp("2020-01-01"))),
    "lists": ("y ~ x", DATA.assign(x=[[1]] * 400)),
    "negative count": ("y ~ x | counts(k)", with_cell("k", -1)),
    "fractional count": ("y ~ x | counts(k)", with_cell("k", 1.5)),
    "huge count": ("y ~ x | counts(k)", with_cell("k", 1e13)),
    "negative weight": ("y ~ x | weights(k)", with_cell("k", -1)),
    "text weights": ("y ~ x | weights(g)", DATA),
    "outcome all missing": ("y ~ x", DATA.assign(y=None)),
    "outcome never missing": ("u ~ x | propensity(x)", DATA),
    "outcome of one value": ("y ~ x", DATA.assign(y=DATA.y * 0)),
    "three text levels": ("g ~ x", DATA),
    "not binary": ("k ~ x | family(binomial)", DATA),
    "text for gaussian": ("y ~ x | family(gaussian)", DATA.assign(y=DATA.y.map({0: "no", 1: "yes"}))),
    "negative poisson": ("k ~ x | family(poisson)", with_cell("k", -99)),
    "zero gamma": ("t ~ x | family(gamma)", with_cell("t", 0)),
    "link without its family": ("t ~ x | family(link=probit)", DATA),
    "unknown event": ("y ~ x | family(event=yes)", DATA),
    "event of a continuous outcome": ("t ~ x | family(event=1)", DATA),
    "function of a recoded outcome": ("y ~ x | shadow(x) | propensity(I(y == 2))", DATA.assign(y=DATA.y + 1)),
    "constant shadow": ("y ~ x | shadow(z)", DATA.assign(z=1)),
    "cells of a continuous column": ("y ~ x + z | shadow(z) | nuisance(cells)", DATA),
    "log of zero": ("y ~ log(u)", DATA),
    "undefined comparison": ("y ~ I(log(u - 2) > 0)", DATA),
    "arithmetic on text": ("y ~ log(g)", DATA),
    "text offset": ("y ~ offset(g)", DATA),
    "number against text": ('y ~ I(u == "1")', DATA),
    "unknown level": ('y ~ I(g == "none")', DATA),
    "unknown reference": ("y ~ C(g, ref=c)", DATA),
    "one level": ("y ~ g", DATA.assign(g="a")),
    "scaled constant": ("y ~ scale(x)", DATA.assign(x=0.1)),
    "too few values": ("y ~ poly(u, 2)", DATA),
    "knot at the edge": ("y ~ bs(x * (x > 0), 8)", DATA),
    "identifier": ("y ~ id", DATA.assign(id=[f"p{k}" for k in range(400)])),
    "identifier in a small table": ("y ~ C(x)", DATA.head(50)),
    "too many columns": ("y ~ bs(x, 150) * C(k)", DATA),
}
NEW_FAULTS = {
    "unseen level": DATA.assign(g="c"),
    "unseen number under C": DATA.assign(u=5),
    "missing column": DATA.drop(columns="x"),
    "missing value": with_cell("x", np.nan),
    "text for a number": DATA.assign(x="high"),
    "overflow": DATA.assign(x=1e60, k=1e60),
    "no rows": DATA.head(0),
}


def message(function, *arguments):
    with pytest.raises(DataError) as caught:
        function(*arguments)
    return str(caught.value)


def test_data_messages():
    messages = [(name, message(bound, *case)) for name, case in FAULTS.items()]
    messages += [("text for custom moments", message(bound, "g ~ x", DATA, CUSTOM))]
    design = bound("y ~ x:k + g + C(u)", DATA)
    terms = design.spec.outcome.terms

    def matrix(new):
        return design.encoder(terms).matrix(design.new_table(new, terms.columns))

    messages += [(f"new data: {name}", message(matrix, new)) for name, new in NEW_FAULTS.items()]
    assert_stored(Path(__file__).parent / "data_messages.txt", messages)
