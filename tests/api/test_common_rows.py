from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelspec as ms
from modelspec.graphs.registry import Registry

CLUSTERS = np.arange(200) % 20
DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["y", "u", "t"]).assign(
    c=CLUSTERS, s=CLUSTERS // 2, w=1.0 * (CLUSTERS < 4)
)


def test_a_subpopulation_has_the_standard_errors_that_it_has_alone():
    models = {"part": "y ~ u | weights(w) | cluster(c)", "all": "y ~ u | cluster(c)"}
    with pytest.warns(ms.ModelspecWarning, match=r"same 40 of 200 rows, because some of them have weights .* \(w\)\."):
        comparison = ms.compare(models, DATA, workers=1)
    for name in models:
        assert_allclose(comparison.se[name], ms.fit(models["part"], DATA).se)


@pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
def test_a_cluster_that_lacks_a_covariate_still_counts():
    data, design = DATA.assign(t=DATA.t.mask(DATA.c == 0)), " | cluster(c) | strata(s)"
    comparison = ms.compare({"large": "y ~ u + t" + design, "small": "y ~ u" + design}, data, workers=1)
    assert not comparison.errors
    assert_allclose(comparison.se["large"], ms.fit("y ~ u + t" + design, data).se)
    alone = ms.fit("y ~ u" + design, data.assign(u=data.u.mask(data.c == 0)))
    assert_allclose(comparison.se["small"].dropna(), alone.se)
    assert (comparison.differences["se"] > 0).tolist() == [True, True]


def test_models_with_no_row_in_common_say_so():
    data = DATA.assign(t=DATA.t.mask(DATA.c < 10), u=DATA.u.mask(DATA.c >= 10))
    with pytest.warns(ms.ModelspecWarning):
        comparison = ms.compare({"a": "y ~ u", "b": "y ~ t"}, data, workers=1)
    assert "none in common" in comparison.errors["a"]


def test_a_formula_with_an_extension_keeps_the_codes_of_a_file_apart(tmp_path):
    path, mine = tmp_path / "data.csv", replace(Registry.extended().families["gaussian"], name="mine")
    DATA.assign(c=[f"1.{code + 1}" for code in CLUSTERS]).to_csv(path, index=False)  # 1.1 and 1.10 are two clusters
    with pytest.warns(ms.ModelspecWarning, match="kept apart"):
        comparison = ms.compare({"a": "y ~ u | family(mine) | cluster(c)"}, path, extensions=[mine])
    assert comparison.fits["a"].rows.clusters == 20
