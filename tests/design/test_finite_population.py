"""fpc() under nonresponse: it may not remove the variance that comes from who responds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelspec as ms

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RANDOM.normal(size=300), "s": np.arange(300) % 2, "large": 0.3, "small": 0.05}).assign(
    full=lambda d: d.x + RANDOM.normal(size=300),
    y=lambda d: d.full.where(RANDOM.random(300) < 0.7),
    mixed=lambda d: np.where(d.s == 0, 0.05, 0.5),
)


@pytest.mark.parametrize("clauses", ["method(ipw)", "method(aipw)", "propensity(x)", "shadow(x)"])
@pytest.mark.parametrize("design", ["fpc(large)", "strata(s) | fpc(mixed)"])
def test_a_large_fraction_is_refused_where_responding_is_modelled(clauses, design):
    with pytest.raises(ms.DataError, match=r"fpc\(\) cannot go with method.*who responds"):
        ms.Model(f"y ~ {'1' if 'shadow' in clauses else 'x'} | {clauses} | {design}", DATA)


def test_complete_cases_are_corrected_as_in_survey():
    plain = ms.fit("y ~ x | strata(s)", DATA).se
    assert_allclose(ms.fit("y ~ x | strata(s) | fpc(large)", DATA).se, plain * np.sqrt(0.7))


def test_a_small_fraction_is_corrected_for():
    plain = ms.fit("y ~ x | method(ipw) | strata(s)", DATA).se
    assert_allclose(ms.fit("y ~ x | method(ipw) | strata(s) | fpc(small)", DATA).se, plain * np.sqrt(0.95))


def test_a_stratum_where_all_respond_may_have_any_fraction():
    data = DATA.assign(y=DATA.y.where(DATA.s == 0, DATA.full))
    assert (ms.fit("y ~ x | method(ipw) | strata(s) | fpc(mixed)", data).se > 0).all()
