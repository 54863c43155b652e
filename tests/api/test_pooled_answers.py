import numpy as np
import pytest

import modelspec as ms
from modelspec.api.fit import Fit


@pytest.fixture(scope="module")
def pooled():
    data = ms.example_data("continuous").head(300)
    data.loc[::7, "u1"] = np.nan
    return ms.fit("I(y > 0) ~ u1 + z | incomplete(impute, m=3)", data)


@pytest.mark.parametrize(("name", "arguments"), [("test", ["z"]), ("test", ["z", "ratio"]), ("predict", [])])
def test_each_imputation_is_asked_once(pooled, name, arguments, monkeypatch):
    method, asked = getattr(Fit, name), []
    monkeypatch.setattr(Fit, name, lambda fit, *given: asked.append(fit) or method(fit, *given))
    getattr(pooled, name)(*arguments)
    assert len(asked) == 3


@pytest.mark.parametrize("scale", ["response", "link"])
def test_predictions_are_headed_as_those_of_one_fit(pooled, scale):
    found, alone = (fit.predict(scale=scale) for fit in (pooled, ms.fit("I(y > 0) ~ u1 + z", pooled.imputations[0])))
    assert (found.attrs, found.columns.name) == (alone.attrs, alone.columns.name)


def test_intervals_follow_the_terms_asked_for(pooled):
    assert pooled.interval(terms=["z", "u1"]).equals(pooled.params.loc["outcome"].loc[["z", "u1"], ["lower", "upper"]])
    with pytest.raises(ms.UsageError, match="`v` is not a coefficient"):
        pooled.interval(terms="v")
    with pytest.raises(ms.UsageError, match="kind must be"):
        pooled.interval(kind="score")
