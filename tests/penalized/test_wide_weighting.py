"""`ipw` and `aipw` select no terms of the propensity, so with more columns than rows it must be a short one."""

import numpy as np
import pandas as pd
import pytest

import modelspec as ms

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.normal(size=(120, 130))).add_prefix("v")
DATA["y"] = (2 * DATA.v0 + RANDOM.normal(size=120)).where(RANDOM.random(120) < 0.7)


@pytest.mark.parametrize("clauses", ["method(ipw)", "method(aipw) | propensity(v2)", "method(ipw) | shadow(v0)"])
def test_a_model_that_would_keep_every_candidate_is_refused(clauses):
    with pytest.raises(ms.FitError, match="selects only the regression's terms"):
        ms.fit(f"y ~ . | {clauses} | penalty(scad)", DATA)


def test_a_short_propensity_is_kept_whole():
    selected = ms.fit("y ~ . | method(ipw) | propensity(v2) | penalty(scad, keep=v1)", DATA).selection.selected
    assert {"v0", "v1"} <= set(selected["outcome"])
    assert selected["propensity"] == ("v2",)
