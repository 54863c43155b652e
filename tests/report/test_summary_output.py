import io
import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import modelspec as ms
from modelspec.report.document import number
from modelspec.report.summary import export


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (0.54094, 0.16, "0.5409"),
        (-0.00001, 0.16, "0.0000"),
        (0.00123, 0.00012, "0.00123"),
        (5.4e-7, 1.6e-7, "5.400e-07"),
        (33.2178, 8.2, "33.218"),
        (33.2178, 12.0, "33.22"),
        (540940.3, 160000.0, "540940"),
        (-math.inf, 1.0, "-inf"),
        (math.nan, 1.0, ""),
    ],
)
def test_numbers_keep_their_digits_in_any_units(value, scale, text):
    assert number(value, scale) == text


def test_the_summary_says_what_was_assumed_and_used():
    data = ms.example_data("shadow").astype(float)
    data.loc[:6, "u1"] = np.nan
    data["y"] = data["y"].map({0: "no", 1: "yes"})
    with pytest.warns(ms.ModelspecWarning, match="u1"):
        fit = ms.fit("y ~ u1 + u2 + z | shadow(z)", data)
    text, observed = words(str(fit)), data["y"][7:].notna().sum()
    for expected in (fit.formula, fit.assumption, "binomial, logit link; the event is y = yes", "(u1: 7)"):
        assert words(expected) in text
    assert f"1,993, of which {observed:,} have the outcome and {1993 - observed:,} (" in text
    assert f"z {fit.coef['z']:.4f} {fit.se['z']:.4f}" in text
    assert all(words(check.message) in text for check in fit.check())
    assert f">{fit.coef['z']:.4f}</td>" in fit._repr_html_()


@pytest.mark.parametrize("style", ["text", "markdown", "latex", "csv", "json"])
def test_every_format_says_why_a_coefficient_has_no_number(trial, style):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        fit = ms.fit("y ~ x + noise + twin", trial.assign(twin=trial["noise"]))
    text = words(export(fit, style))
    assert "not identified" in text
    assert fit.params.loc[("outcome", "twin"), "reason"][1:25] in text


def test_csv_and_json_hold_statsmodels_intervals_at_any_level(trial):
    fit = ms.fit("y ~ x + noise", trial)
    expected = smf.ols("y ~ x + noise", trial).fit(cov_type="HC0").conf_int(0.1)
    from_json = pd.DataFrame(json.loads(export(fit, "json", level=0.9))["params"])
    for table in (pd.read_csv(io.StringIO(export(fit, "csv", level=0.9))), from_json):
        np.testing.assert_allclose(table.query("block == 'outcome'")[["lower", "upper"]], expected, atol=1e-7)


def test_the_summary_shows_weights_selection_and_the_design(rich, trial):
    assert f"count as {rich.fits['weighted'].weighting.effective_size:.0f}" in words(rich.summary("weighted"))
    assert "zeroed" in rich.summary("selected")
    clustered = ms.fit("y ~ x | cluster(id) | strata(s)", trial.assign(id=trial.index // 10, s=trial.index // 200))
    assert "40 clusters, 2 strata; t with 38 degrees of freedom" in words(str(clustered))
