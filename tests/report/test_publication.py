import html
import re
import warnings

import docx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt

import modelspec as ms

AWKWARD = "=SUM(A1) <b>R&D</b> 50% a_b_c $x$ \\input{z} #1 *a* | ~"


def compared(models, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        return ms.compare(models, data, workers=1, **options)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"age": rng.normal(size=600), "region": rng.choice([1, 2, 3], 600), "t": rng.uniform(1, 2, 600)}
    )
    chance = 1 / (1 + np.exp(1 - 0.5 * frame["age"] - 0.7 * (frame["region"] == 3)))
    frame = frame.assign(y=1.0 * (rng.random(600) < chance), visits=rng.poisson(2, 600), pay=rng.gamma(4, size=600))
    return frame.assign(y=frame["y"].where(rng.random(600) < 0.8))


@pytest.fixture(scope="module")
def pair(data):
    models = {"plain": "y ~ age + C(region)", "other": "y ~ age + I(2 * age) + C(region, ref=2)", "broken": "y ~ ag"}
    return compared(models, data)


def word_rows(table, folder):
    document = docx.Document(table.to_docx(folder / "table.docx"))
    rows = [[cell.text for cell in row.cells] for grid in document.tables for row in grid.rows]
    return rows, [paragraph.text for paragraph in document.paragraphs]


def test_odds_ratios_equal_statsmodels(pair, data, tmp_path):
    theirs = smf.logit("y ~ age + C(region)", data).fit(disp=0, cov_type="HC0")
    table = pair.table(True, {"region": "Region", "region[3]": "West"}, 3, models="plain")
    (low, high), term = np.exp(theirs.conf_int().loc["C(region)[T.3]"]), "C(region)[T.3]"
    rows, _ = word_rows(table, tmp_path)
    assert [row[0] for row in rows[2:8]] == ["Intercept (baseline odds)", "age", "Region", "1", "2", "West"]
    assert rows[1][1:] == ["Odds ratio (95% CI)", "p"]
    assert rows[5][1] == "Reference"
    shown = [float(number) for number in re.findall(r"[\d.]+", " ".join(rows[7][1:]))]
    assert shown == pytest.approx([np.exp(theirs.params[term]), low, high, theirs.pvalues[term]], rel=3e-3, abs=1e-3)
    for text in (table.to_latex(), table.to_markdown(), table.to_html(), str(table)):
        assert rows[7][1] in text


def test_each_model_has_its_own_reference_and_footnotes(pair):
    table = pair.table(True, pvalues=False)
    references = table.to_frame().query("status == 'reference'")
    assert references[["model", "level"]].to_numpy().tolist() == [["plain", "1"], ["other", "2"]]
    text = table.to_markdown()
    for word, note in (("not identified", "Not identified, because"), ("broken", "No fit")):
        assert f"{re.search(word + '([ᵃᵇᶜᵈ])', text)[1]} {note}" in text
    assert "Not identified" not in pair.table(models="plain").to_markdown()
    assert "(outcome model): not identified" in pair.table(terms="region").to_markdown()


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("y ~ age | family(binomial, link=cloglog)", "hazard ratio"),
        ("y ~ age | family(binomial, link=log)", "risk ratio"),
        ("y ~ age | family(poisson)", "risk ratio"),
        ("y ~ age + offset(log(t)) | family(poisson)", "rate ratio"),
        ("visits ~ age | family(poisson)", "rate ratio"),
        ("pay ~ age | family(gamma)", "ratio of means"),
        ("log(pay) ~ age", "ratio of geometric means"),
        ("pay ~ age", None),
        ("log10(pay) ~ age", None),
        ("y ~ age | family(binomial, link=probit)", None),
    ],
)
def test_ratios_are_named_or_refused(formula, name, data):
    from modelspec.results.coding import Coding

    assert Coding.of(ms.Model(formula, data).design).ratio == name


def test_an_exponential_with_no_meaning_is_refused(rich):
    with pytest.raises(ms.UsageError, match="no meaning in naive, a gaussian model of y with the identity link"):
        rich.table(exponentiate=True)


def test_labels_and_captions_stay_text(pair, tmp_path):
    table = pair.table(
        labels={"age": AWKWARD, "region[1]": AWKWARD}, caption=AWKWARD + "\x00", models={"plain": AWKWARD}
    )
    rows, paragraphs = word_rows(table, tmp_path)
    assert [rows[0][1], rows[3][0], rows[5][0], paragraphs[0].strip()] == [AWKWARD] * 4
    for page in (table.to_html(), MarkdownIt().enable("table").render(table.to_markdown())):
        assert html.unescape(re.sub("<[^>]*>", "", page)).count(AWKWARD) == 4
    latex = table.to_latex()
    assert latex.count(r"\textless{}b\textgreater{}R\&D") == 4
    assert r"\input" not in latex
    assert not re.search(r"(?<!\\)[%_#]", latex.partition("\n")[2])


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_a_files_own_labels_are_used_and_saved(kind, data, tmp_path):
    from modelspec.report.folder import saved

    path, names = tmp_path / f"data.{kind}", {"age": "Age, centred", "region": "Region of residence"}
    write = getattr(pyreadstat, f"write_{kind}")
    write(data, str(path), column_labels=names, variable_value_labels={"region": {1: "North", 2: "South"}})
    comparison = compared({"m": "y ~ age + C(region) + I(age^2)"}, path)
    (tmp_path / "results.json").write_bytes(saved.files(comparison, {})["results.json"])
    lines = ms.load(tmp_path).table().to_frame()
    assert set(lines["variable"]) == {"Intercept", "Age, centred", "Region of residence", "Age, centred^2"}
    assert list(lines["level"][2:5]) == ["North", "South", "3"]


def test_small_coefficients_keep_their_digits(data):
    table = compared({"m": "y ~ I(1000 * age)"}, data).table
    assert re.search(r"0\.000\d \(0\.000\d, 0\.000\d\)", str(table()))
    assert "0.00 (0.00, 0.00)" in str(table(digits=2))


def test_ratios_are_plotted_on_a_log_axis(pair):
    for models in ("plain", None):
        assert pair.table(True, models=models).plot().axes[0].get_xscale() == "log"
    assert pair.table(models="plain").plot().axes[0].get_xscale() == "linear"


def test_bootstrap_intervals(rich):
    lines = rich.table(models="naive", intervals="bootstrap").to_frame().set_index("term")
    assert lines.loc["x", "lower"] == pytest.approx(rich.bootstraps["naive"].interval().loc["x", "lower"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"digits": -1}, "digits must be"),
        ({"labels": ["a"]}, "labels must map"),
        ({"caption": 1}, "caption must be text"),
        ({"exponentiate": "no"}, "True or False"),
        ({"terms": "regio"}, "Did you mean `region`"),
        ({"models": "broken"}, "has a fit"),
        ({"models": "none"}, "no model"),
        ({"intervals": "bootstrap"}, "no bootstrap"),
    ],
)
def test_wrong_options_are_named(pair, options, message):
    with pytest.raises(ms.UsageError, match=message):
        pair.table(**options)
