import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal

import modelspec as ms

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["y", "x", "t"]).sort_values("x")
INDEXES = {
    "sorted": DATA.index,
    "repeated": pd.Index(["a", "b", "c"] * 20, name="site"),
    "nested": pd.MultiIndex.from_product([range(20), range(3)]),
}


def test_predictions_are_assigned_to_their_own_rows():
    fit = ms.fit("y ~ x", DATA)
    assert_allclose(DATA.assign(fitted=fit.predict()["estimate"]).fitted, fit.coef["Intercept"] + fit.coef.x * DATA.x)


@pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_labels_survive_dropped_rows_and_comparisons(index):
    data = DATA.assign(t=DATA.t.mask(DATA.t > 1)).set_axis(index)
    models = {"small": "y ~ x", "large": "y ~ x + t"}
    comparison, kept = ms.compare(models, data, workers=1), data.dropna()
    for fit in (ms.fit(models["large"], data), *comparison.fits.values()):
        assert_frame_equal(fit.predict(), fit.predict(kept))
        assert_index_equal(fit.influence().index, kept.index)
    plain = ms.compare(models, kept.reset_index(drop=True), workers=1)
    assert len(plain.differences) == 2
    assert_frame_equal(comparison.differences, plain.differences)


@pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_weights_are_those_of_their_own_rows(index):
    rng = np.random.default_rng(1)
    data = DATA.round().assign(n=rng.integers(0, 3, 60), w=rng.integers(1, 3, 60)).sample(frac=1, random_state=0)
    data = data.assign(y=data.y.where(rng.random(60) < 0.7), x=data.x.mask(data.t > 1)).set_axis(index)
    fit, seen = ms.fit("y ~ 1 | propensity(x) | counts(n) | weights(w)", data), data.dropna().query("n > 0")
    weighting, (intercept, slope) = fit.weighting, fit.params.loc["propensity", "estimate"]
    assert_index_equal(weighting.weights.index, seen.index)
    assert_allclose(weighting.propensities, 1 / (1 + np.exp(-intercept - slope * seen.x)))
    assert_allclose(weighting.counts, seen.n)
    assert_allclose(np.average(seen.y, weights=weighting.weights * weighting.counts), fit.coef["Intercept"])
