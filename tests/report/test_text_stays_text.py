import csv
import html
import io
import json
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest
from markdown_it import MarkdownIt

import modelspec as ms

COLUMNS = ["<script>", "=1+1", "a_b%", "$x^$ | \\y"]
NAMES = ["../../escape", "[a]/b *β* & #1", "@<img src=x onerror=alert(1)>"]


@pytest.fixture(scope="module")
def awkward(trial):
    values = [trial["x"], trial["noise"], trial["x"] ** 2, trial["noise"] ** 2]
    formula = "y ~ " + " + ".join(f"`{column}`" for column in COLUMNS)
    return ms.compare(dict.fromkeys(NAMES, formula), trial.assign(**dict(zip(COLUMNS, values, strict=True))), workers=1)


@pytest.fixture(scope="module")
def folder(awkward, tmp_path_factory):
    return awkward.save(tmp_path_factory.mktemp("awkward") / "a" / "b").parent


def cells(page):
    return [html.unescape(cell) for cell in re.findall(r"<t[dh][^<>]*>([^<>]*)</t[dh]>", page)]


def test_html(awkward, folder):
    for page in ((folder / "report.html").read_text("utf-8"), awkward._repr_html_()):
        assert "<script" not in page
        assert "<img src=x" not in page
        assert {*awkward.coef.index, *NAMES} <= set(cells(page))
    assert "<script" not in awkward.fits[NAMES[0]]._repr_html_()


def test_markdown_renders_back_to_the_same_text(awkward):
    page = MarkdownIt("commonmark").enable("table").render(awkward.to_markdown())
    assert {*awkward.coef.index, *NAMES} <= set(cells(page))


def test_no_csv_cell_is_a_formula_and_json_is_exact(awkward):
    rows = list(csv.DictReader(io.StringIO(awkward.to_csv())))
    assert not [row for row in rows if row["term"][0] in "=+-@" or row["model"][0] in "=+-@"]
    assert {row["model"].removeprefix("'") for row in rows} == set(NAMES)
    assert min(float(row["statistic"] or 0) for row in rows) < 0
    assert {row["model"] for row in json.loads(awkward.to_json())} == set(NAMES)


def test_latex_is_escaped(awkward):
    latex = awkward.to_latex()
    for escaped in (
        r"a\_b\%",
        r"\textless{}script\textgreater{}",
        r"{[}a{]}/b {*}$\beta${*} \& \#1",
        r"\textbackslash{}y",
    ):
        assert escaped in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is absent")
def test_latex_compiles(folder, written, tmp_path):
    tables = "".join(path.read_text("utf-8") for root in (folder, written) for path in root.glob("tables/*.tex"))
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + f"\n{tables}" + r"\end{document}"
    (tmp_path / "paper.tex").write_text(paper, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-800:]


def test_plots_show_the_names_as_written(awkward, folder):
    shown = set(ET.parse(folder / "plots/forest.svg").getroot().itertext())
    assert {*awkward.coef.index, *NAMES} <= shown


def test_a_model_name_never_becomes_a_path(trial, tmp_path):
    comparison = ms.compare(dict.fromkeys(["../../up", "..\\..\\UP"], "y ~ x"), trial, bootstrap=5, seed=1)
    comparison.save(tmp_path / "a" / "b")
    assert all(path.is_relative_to(tmp_path / "a" / "b") for path in tmp_path.rglob("*.*"))
    assert sorted(path.name for path in tmp_path.rglob("*.nc")) == ["01-up.nc", "02-up.nc"]
