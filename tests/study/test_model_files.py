import hashlib
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from spec.stored_output import assert_stored

import modelspec as ms

GOOD = """\
base = "y ~ u1 + z"
effects = ["u1"]

[data]
path = "data.csv"

[models]
naive = ""
shadow = "shadow(z) | nuisance(cells)"
"""
TOP, MODELS = 'effects = ["u1"]', 'naive = ""'
MISTAKES = {
    "unknown key": (TOP, 'efects = ["u1"]'),
    "unknown key in a section": ("[models]", "[bootstrap]\nreplicate = 10\n[models]"),
    "unknown section": ("[models]", "[model]"),
    "key outside its section": (TOP, "seed = 1"),
    "top key inside a section": ("[models]", "mean = true\n[models]"),
    "top key among the models": (MODELS, 'sensitivity = ["u1"]'),
    "base among the models": (GOOD, '[models]\nbase = "y ~ z"\nshadow = "shadow(z)"'),
    "several wrong values": (TOP, 'level = 95\nmean = "yes"\nbootstrap = 1000'),
    "too many replicates": ("[models]", "[bootstrap]\nreplicates = 1_000_000_000\n[models]"),
    "wrong kind": (TOP, '[[effects]]\ncolumn = "z"\n\n[[effects]]\ncolumn = "u1"\nkind = "odds"'),
    "effect without a column": (TOP, 'effects = [{ kind = "ratio" }]'),
    "effect of no column": (TOP, 'effects = ["u11"]\nsensitivity = "Z"'),
    "unknown reference": (TOP, 'reference = "naiv"'),
    "no data": ('path = "data.csv"', ""),
    "two sources": ("[data]", '[data]\nexample = "shadow"'),
    "reading option for an example": ('path = "data.csv"', 'example = "shadow"\ndecimal = ","'),
    "windows path": ("data.csv", r"C:\Users\me\data.csv"),
    "windows path with valid escapes": ("data.csv", r"raw\trial.csv"),
    "curly quotes": (MODELS, "naive = \u201cy ~ z\u201d"),
    "non-breaking space": (MODELS, 'naive\xa0= ""'),
    "no quotes": (MODELS, "naive = y ~ z"),
    "open quote": (MODELS, 'naive = "y ~ z'),
    "quotes in quotes": (MODELS, 'naive = "y ~ cols("u*")"'),
    "python's True": (TOP, "mean = True"),
    "copied fence": ("base =", "```toml\nbase ="),
    "decimal comma": (TOP, "level = 0,9"),
    "name with a space": (MODELS, 'complete case = ""'),
    "name with a dot": (MODELS, 'model.1 = ""'),
    "name used twice": (MODELS, 'shadow = ""'),
    "blank name": (MODELS, '" " = ""'),
    "no regression": ('base = "y ~ u1 + z"', ""),
    "base without a regression": ('"y ~ u1 + z"', '"shadow(z)"'),
    "deep nesting": (TOP, "effects = " + "[" * 5000),
    "long dotted key": (TOP, "a." * 50_000 + "a = 1"),
    "long number": (TOP, "level = " + "9" * 5000),
    "too long": (TOP, "#" * 200_000),
    "empty": (GOOD, ""),
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ms.example_data("shadow").to_csv("data.csv", index=False)
    Path("study.toml").write_text(GOOD)
    return Path("study.toml")


def refusal(study, text):
    study.write_text(text, "utf-8")
    with pytest.raises(ms.ModelspecError) as raised:
        ms.check(study)
    return str(raised.value)


def test_messages_are_as_stored(study):
    messages = [(name, refusal(study, GOOD.replace(*edit))) for name, edit in MISTAKES.items()]
    assert_stored(Path(__file__).with_name("model_file_messages.txt"), messages)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('u1 + z"', 'u1 +"', ["line 1, key base"]),
        ("shadow(z)", "shadw(z)", ["line 9, key models.shadow", "^"]),
        (MODELS, 'a = """\ny ~ u1 # [\n+ z\n"""\nb = "y ~ u3"\nc = "yy ~ z"', ["line 12, key models.b", "line 13"]),
        ("data.csv", "dta.csv", ["line 5, key data.path", "dta.csv"]),
    ],
)
def test_mistakes_in_formulas_and_data_are_placed(study, old, new, expected):
    message = refusal(study, GOOD.replace(old, new))
    assert [part for part in expected if part not in message] == []


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.replace("\n", "\r").encode(),
        GOOD.replace("\n", "  # caf\xe9 = [\n\t").encode(),
        GOOD.replace('"', "'").rstrip().encode(),
        GOOD.replace('["u1"]', '"u1"')
        .replace('"shadow(z) ', '"""\n  | shadow(z)  # ~\n')
        .replace(')"', ')"""')
        .encode(),
        GOOD.replace('+ z"', '+ z # the regression"').encode(),
    ],
)
def test_files_as_people_save_them(study, content):
    expected = ms.check(study)
    study.write_bytes(content)
    assert ms.check(study) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(study, encoding):
    study.write_text("# caf\xe9\n" + GOOD, encoding)
    with pytest.raises(ms.ModelspecError, match="encoded as UTF-8"):
        ms.check(study)


def test_a_run_reads_beside_the_file_with_its_options_and_records_it(study):
    data, folder = ms.example_data("shadow"), Path("project")
    folder.mkdir()
    data.astype(float).to_csv(folder / "data.csv", index=False, sep=";", decimal=",", na_rep="-99")
    text = 'level = 0.9\nprofiles = "z"\n' + GOOD.replace("[data]", '[data]\nmissing = [-99]\ndecimal = ","')
    (folder / study).write_text(text)
    comparison = ms.run(folder / study)
    alone = ms.fit("y ~ u1 + z | shadow(z)", data)
    rows = comparison.estimates.query("model == 'shadow' and block == 'outcome'")
    np.testing.assert_allclose(rows[["lower", "upper"]], alone.interval(0.9))
    loaded = ms.load("study-results")
    assert loaded.provenance.sha256 == hashlib.sha256((folder / "data.csv").read_bytes()).hexdigest()
    assert loaded.provenance.model_file == text


def test_results_never_replace_the_data(study):
    Path("tables").mkdir()
    before = Path("data.csv").rename("tables/estimates.csv").read_bytes()
    with pytest.raises(ms.ModelspecError, match="is an input"):
        ms.run(study, ".", data="tables/estimates.csv")
    assert Path("tables/estimates.csv").read_bytes() == before
    assert not Path("report.html").exists()


def test_the_built_in_example_has_no_mistakes(checkout):
    assert len(ms.check(checkout / "examples/study.toml")) == 3


def test_the_shadow_papers_tables(checkout, shared, study):
    text = (checkout / "examples/connecticut.toml").read_text()
    study.write_text(text.replace("[bootstrap]\nreplicates = 300\nseed = 1\n", ""))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        comparison = ms.run(study, data=shared / "data/connecticut.csv", workers=1)
    coef = comparison.coef
    assert not comparison.errors
    assert (coef.filter(like="T1").shape[1], coef.filter(like="T2").shape[1]) == (5, 11)
    printed = {
        "T1 CC": [-1.7372, 0.2465, 0.5419],
        "T1 AUX": [-1.703, 0.181, 0.512],
        "T1 M2": [-0.7243, 0.2848, 0.5424],
        "T2 CC": [-1.9307, -0.0516, 0.3652, 1.4621],
    }
    for name, values in printed.items():
        np.testing.assert_allclose(coef[name].dropna(), values, atol=0.002)
    assert coef["T1 M1"].dropna().to_dict() == pytest.approx({"father": 0.5409}, abs=1e-4)
    for name in coef.filter(like="T2 M1"):
        assert coef[name].dropna().to_dict() == pytest.approx({"parent": 1.406}, abs=1e-3)
    assert "not identified" in comparison.to_latex()


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
def test_a_short_fuzz_finds_nothing(checkout):
    subprocess.run([sys.executable, checkout / "benchmarks/fuzz/model_file.py", "1"], check=True)
