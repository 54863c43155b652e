import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import modelspec as ms

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["y", "u", "t"])
BINARY = DATA.assign(y=DATA.y > 0).sort_values(["y", "u"])


@pytest.mark.parametrize(
    ("data", "other"),
    [
        (DATA, DATA[::-1]),
        (DATA, DATA[::-1].reset_index(drop=True)),
        (DATA, DATA.assign(y=DATA.y.mask(DATA.u > 1))),
        (DATA[:40], DATA[40:]),
        (BINARY, BINARY.sort_values(["y", "t"])),
    ],
)
def test_other_rows_are_refused_when_no_covariate_is_shared(data, other):
    with pytest.raises(ms.UsageError, match="same rows in the same order"):
        ms.fit("y ~ u", data).difference(ms.fit("y ~ t", other))


@pytest.mark.parametrize(("data", "formula"), [(DATA, "y ~ t"), (BINARY, "y ~ 1")])
def test_labels_do_not_matter_where_the_values_settle_the_order(data, formula):
    fit = ms.fit("y ~ u", data)
    relabelled = ms.fit(formula, data.set_axis([7] * len(data)))
    assert_frame_equal(fit.difference(relabelled), fit.difference(ms.fit(formula, data)))


def test_text_may_be_numbers_in_one_fit_and_categories_in_the_other():
    data = DATA.assign(k=["5", "7"] * 40)
    assert ms.fit("y ~ k", data).difference(ms.fit("y ~ C(k)", data)).index.tolist() == ["Intercept"]
