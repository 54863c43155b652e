"""Every python and sh block of the README and the manual runs, in order, and so does every example."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import pyplot as plt

import modelspec as ms
from modelspec.errors import collected_warnings
from modelspec.study.model_file import read_model_file

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SETUP = re.compile(r"-m venv|pip install|pytest|git clone|\.ci/run|bin/activate")
SMALL_STUDIES = ["table3", "table4", "small", "experiment1-200x17-M2", "experiment2-200x17", "experiment3-117x2"]

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")


@pytest.fixture(autouse=True)
def _as_a_user(tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    yield
    plt.close("all")


def without_setup(script):
    """Leave out the steps that install the package or start these tests, and use this environment's programs."""
    lines = [" && ".join(step for step in line.split(" && ") if not SETUP.search(step)) for line in script.splitlines()]
    return "\n".join(lines).replace(".venv/bin/", "")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page):
    shutil.copytree(CHECKOUT / "examples", "examples")
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # Padding makes a traceback point at the page's own lines.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, page, "exec"), names)
        else:
            ran = subprocess.run(["bash", "-ec", without_setup(code)], capture_output=True, text=True, check=False)
            assert ran.returncode == 0, f"{code}\n{ran.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_first_example_recovers_the_truth_as_the_pages_say():
    file = read_model_file(CHECKOUT / "examples/study.toml")
    with collected_warnings() as warned:
        comparison = ms.compare(file.formulas, ms.example_data(file.content.data.example), mean=True, workers=1)
    assert (warned, set(comparison.estimates["objections"])) == ([], {""})
    slopes = comparison.estimates.query("block == 'outcome'").set_index(["model", "term"])
    for term, truth in {"Intercept": 5, "age": -0.1, "smoker": -2, "waist_cm": 0.85}.items():
        assert slopes.loc[("Not at random", term), "lower"] < truth < slopes.loc[("Not at random", term), "upper"]
    for mean in comparison.effects.itertuples():
        slope = slopes.loc[(mean.model, "waist_cm"), :]
        line = f"| {mean.estimate:.1f} ({mean.lower:.1f}, {mean.upper:.1f}) "
        line += f"| {slope.estimate:.2f} ({slope.lower:.2f}, {slope.upper:.2f}) |"
        assert all(line in (CHECKOUT / page).read_text("utf-8") for page in ("README.md", "docs/simulation.md")), line


def run_example(name, monkeypatch, *arguments):
    monkeypatch.syspath_prepend(CHECKOUT / "examples")
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(CHECKOUT / "examples" / name), run_name="__main__")


@pytest.mark.parametrize("name", sorted({path.name for path in CHECKOUT.glob("examples/*.py")} - {"studies.py"}))
def test_example(name, monkeypatch):
    run_example(name, monkeypatch)


def test_the_studies_rewrite_their_page(tmp_path, monkeypatch):
    page = Path(shutil.copy(CHECKOUT / "docs" / "studies.md", tmp_path))
    run_example("studies.py", monkeypatch, "--samples", "2", "--workers", "1", "--docs", ".", "--only", *SMALL_STUDIES)
    tables = re.findall(r"<!-- table: \w+ -->(.*?)<!-- end -->", page.read_text("utf-8"), flags=re.DOTALL)
    assert len(tables) == len(SMALL_STUDIES)
    assert all(re.search(r"\| 2 \|", table) for table in tables)


def test_the_page_of_studies_shows_the_stored_figures(tmp_path, monkeypatch):
    for stored in CHECKOUT.glob("docs/studies.*"):
        shutil.copy(stored, tmp_path)
    run_example("studies.py", monkeypatch, "--docs", ".", "--only")
    assert (tmp_path / "studies.md").read_text("utf-8") == (CHECKOUT / "docs" / "studies.md").read_text("utf-8")
