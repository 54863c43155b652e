import numpy as np
import pytest

import modelspec as ms


def points(axes):
    return [tuple(line.get_xydata()[0]) for line in axes.lines if line.get_marker() == "o"]


def test_the_forest_has_each_estimate_or_its_verdict(rich):
    x, noise = rich.plot(terms=["x", "noise"]).axes
    assert [label.get_text() for label in x.get_yticklabels()] == rich.names
    assert points(x) == [(value, row) for row, value in enumerate(rich.coef.loc["x"].dropna())]
    assert [text.get_text() for text in noise.texts] == ["not identified", "failed"]


def test_a_crowded_forest_keeps_the_shared_term_and_says_when_scales_differ(trial):
    data = trial.assign(k=trial.index % 15, count=trial["y"].abs().round())
    figure = ms.compare({"a": "y ~ C(k) + x", "b": "count ~ x | family(poisson)"}, data).plot()
    assert figure.axes[-1].get_title() == "x"
    assert "12 of 16 terms are shown. The models differ" in " ".join(figure.get_supxlabel().split())


def test_one_fits_forest(rich):
    fit = rich.fits["naive"]
    assert [x for x, _ in points(fit.plot().axes[0])] == list(fit.coef)


def test_a_coefficient_in_small_units_does_not_look_like_zero(trial):
    fit = ms.fit("y ~ x", trial.assign(x=1000 * trial["x"]))
    (axes,) = fit.plot().axes
    assert [x for x, _ in points(axes)] == pytest.approx(list(fit.coef / fit.interval()["upper"]))
    assert list(axes.get_xticks()) == [0]
    assert axes.child_axes[0].get_yticklabels()[1].get_text().startswith(f"{fit.coef['x']:.6f} (")


def test_convergence_ends_at_the_bootstraps_standard_error(rich):
    boot = rich.bootstraps["naive"]
    (line,) = boot.plot("convergence", ["x"]).axes[0].lines
    assert tuple(line.get_xydata()[-1]) == pytest.approx((30, boot.draws["x"].std()))


def test_the_distribution_spans_the_draws_and_marks_the_estimate(rich):
    boot = rich.bootstraps["naive"]
    (axes,) = boot.plot(terms=["x"]).axes
    assert axes.dataLim.intervalx == pytest.approx([boot.draws["x"].min(), boot.draws["x"].max()])
    assert points(axes)[0][0] == rich.coef.loc["x", "naive"]


def test_the_path_names_the_selected_terms(rich):
    legend = rich.fits["selected"].plot("path").axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == list(
        rich.fits["selected"].coef[1:].loc[lambda c: c != 0].index
    )


def test_balance_and_weights(rich):
    fit = rich.fits["weighted"]
    before = next(line for line in fit.plot("balance").axes[0].lines if line.get_label() == "before weighting")
    assert before.get_xdata()[0] == fit.weighting.balance.loc["x", "before"]
    for axes in fit.plot("weights").axes:
        assert sum(bar.get_height() for bar in axes.patches) == fit.rows.observed


def test_the_profile_crosses_its_line_at_the_ratio_interval(rich):
    fit = rich.fits["naive"]
    curve, line = fit.plot("profile", "x").axes[0].lines
    ends = fit.interval(kind="ratio", terms=["x"]).loc["x"]
    assert np.interp(ends, *curve.get_xydata().T) == pytest.approx(line.get_ydata(), rel=0.05)


def test_the_region_holds_the_estimate(rich):
    fit = rich.fits["naive"]
    (region,) = fit.plot("region", ("x", "noise")).axes[0].patches
    assert region.get_path().contains_point(fit.coef[["x", "noise"]].to_numpy())


def test_a_sensitivity_plot_draws_its_curve(rich):
    sensitivity = rich.fits["weighted"].sensitivity("x", values=[-0.2, 0, 0.2])
    np.testing.assert_allclose(sensitivity.plot().axes[0].lines[0].get_ydata(), sensitivity.curve["estimate"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rich: rich.fits["naive"].plot("path"), r"penalty\(scad\)"),
        (lambda rich: rich.fits["naive"].plot("weights"), "Only a fit by a weighting"),
        (lambda rich: rich.fits["naive"].plot("profile"), "Name the terms"),
        (lambda rich: rich.fits["naive"].plot("pie"), "Use forest, path"),
        (lambda rich: rich.bootstraps["naive"].plot("pie"), "be 'distribution' or 'convergence'"),
        (lambda rich: rich.plot(terms=["z"]), "no term 'z' to plot. The terms are Intercept, x"),
        (lambda rich: rich.plot("balance"), "pass model="),
        (lambda rich: rich.plot("balance", model="naive"), "It has: distribution"),
        (lambda rich: rich.plot("balance", model="other"), "no model 'other'"),
    ],
)
def test_a_plot_that_does_not_apply_says_so(rich, call, message):
    with pytest.raises(ms.ModelspecError, match=message):
        call(rich)
