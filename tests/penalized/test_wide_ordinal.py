"""An ordinal outcome with more columns than rows."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import modelspec as ms


def test_the_fit_is_that_of_the_selected_terms():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(100, 120))).add_prefix("v")
    data["y"] = np.digitize(2 * data.v0 + random.logistic(size=100), [-1, 1])
    fit = ms.fit("y ~ . | family(ordinal) | penalty(scad, keep=v1)", data)
    terms = list(fit.selection.selected["outcome"])
    short = ms.fit(f"y ~ {' + '.join(terms)} | family(ordinal)", data)
    assert {"v0", "v1"} <= set(terms)
    assert list(fit.coef.index) == list(data.columns[:-1])
    assert_allclose([fit.coef[terms], fit.se[terms]], [short.coef[terms], short.se[terms]], rtol=1e-4)
