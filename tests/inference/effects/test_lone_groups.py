"""A group whose outcomes lie in one cluster or one row has a mean, and no standard error."""

import numpy as np
import pandas as pd
import pytest

import modelspec as ms

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RANDOM.normal(size=600), "z": RANDOM.normal(size=600), "k": np.arange(600) % 20}).assign(
    y=lambda d: (d.x + d.z + RANDOM.normal(size=600)).where((RANDOM.random(600) < 0.7) | (d.index == 0)),
    region=lambda d: np.where(d.k == 0, "lone", "rest"),
    person=lambda d: np.where(d.index == 0, "lone", "rest"),
)


@pytest.mark.parametrize("method", ["method(ipw)", "method(aipw)", "method(et)", "shadow(z)", "method(complete_case)"])
@pytest.mark.parametrize(("design", "by"), [("| cluster(k)", "region"), ("", "person")])
def test_the_fitted_models_variance_does_not_stand_for_the_groups(method, design, by):
    fit = ms.fit(f"y ~ x + z | {method} {design}", DATA)
    means = fit.mean(by=by, over="all")
    assert means["estimate"].notna().all()
    assert means["se"].isna().to_dict() == {"lone": True, "rest": False}
    assert fit.mean(by=by, over="all", differences=True)["pvalue"].isna().all()
    assert fit.effect("x", by=by)["se"].notna().all()
