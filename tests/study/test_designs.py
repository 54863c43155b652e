from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from modelspec.errors import UsageError
from modelspec.study.designs import (
    ContinuousShadow,
    FactorExperiment,
    ShadowTable3,
    ShadowTable4,
    TiltingExperiment,
    coefficients_of,
    example_data,
)

LAWS = {"binomial": sm.families.Binomial(), "gaussian": sm.families.Gaussian()}


def draw(study, **changes):
    return replace(study, **changes)(np.random.default_rng(5))


def assert_recovers(fit, truth):
    assert set(fit.params.index) == set(truth)
    assert (abs(fit.params - pd.Series(truth)) < 4 * fit.bse).all()


@pytest.mark.parametrize(
    "study",
    [
        ShadowTable3(),
        ShadowTable4(),
        ContinuousShadow(family="binomial", extra=2),
        *(ContinuousShadow(family=family, skewed=True) for family in ("gaussian", "poisson", "negbinomial", "gamma")),
        TiltingExperiment(columns=7, signal=0.5),
        TiltingExperiment(columns=5, family="binomial", mechanism="M2"),
    ],
    ids=repr,
)
def test_complete_data_give_back_the_stated_truth(study):
    law = LAWS.get(getattr(study, "family", "binomial"), sm.families.Poisson())
    fit = smf.glm(study.regression, draw(study, rows=20_000, complete=True), family=law).fit(cov_type="HC0")
    assert_recovers(fit, coefficients_of(study))
    assert 0.2 < draw(study)["y"].isna().mean() < 0.4


@pytest.mark.parametrize(("mechanism", "model"), [("M1", smf.logit), ("M3", smf.probit)])
def test_response_follows_the_stated_propensity(mechanism, model):
    study = TiltingExperiment(rows=20_000, columns=7, mechanism=mechanism)
    data = draw(study).assign(seen=lambda frame: 1 * frame["y"].notna())
    assert_recovers(model("seen ~ u1 + u2 + u3", data).fit(disp=False), coefficients_of(study, "propensity"))


def test_a_weighted_sample_needs_its_weights_and_a_clustered_one_its_clusters():
    study = ContinuousShadow(rows=20_000, clusters=400, weighted=True, complete=True)
    data = draw(study)
    weighted = smf.wls(study.regression, data, weights=data["w"])
    clustered = weighted.fit(cov_type="cluster", cov_kwds={"groups": data["cluster"]})
    assert_recovers(clustered, coefficients_of(study))
    assert (clustered.bse / weighted.fit(cov_type="HC0").bse)["z"] > 1.5
    assert smf.ols(study.regression, data).fit().params["Intercept"] > 0.3 + 0.15


def test_the_factor_design_has_the_stated_covariance():
    study = FactorExperiment(rows=50_000, factors=2)
    expected = study.loadings @ study.loadings.T + study.noise * np.eye(4)
    np.testing.assert_allclose(draw(study, complete=True)[study.outcomes].cov(), expected, atol=0.05)
    assert set(draw(study)[study.outcomes].isna().sum(axis=1)) == {0, 4}


def test_complete_samples_are_the_same_samples():
    partial, complete = draw(ShadowTable4()), draw(ShadowTable4(), complete=True)
    pd.testing.assert_frame_equal(partial, complete.assign(y=complete["y"].where(partial["y"].notna())))


def test_example_data_is_fixed():
    pd.testing.assert_frame_equal(example_data("tilting"), example_data("tilting"))
    assert list(example_data()) == ["y", "u1", "u2", "z"]


def test_refusals():
    with pytest.raises(UsageError) as error:
        example_data("shadows")
    assert str(error.value) == (
        "There is no example data called 'shadows'. Choose from: shadow, shadow_simple, continuous, tilting, "
        "health, trial."
    )
    with pytest.raises(UsageError) as error:
        TiltingExperiment(columns=6)
    assert str(error.value) == "columns counts the intercept and pairs of u and z: use 5, 7, 9, ..., not 6."
    with pytest.raises(UsageError, match="correlation must be between -1 and 1, not 2"):
        TiltingExperiment(correlation=2)
