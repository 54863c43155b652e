import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from spec.small_vocabulary import bound
from spec.stored_output import assert_stored

from modelspec.design import read_table
from modelspec.errors import DataError

TRUTH = pd.DataFrame({"y": [2.5, np.nan, -0.75], "x": [1200.0, 3.0, 4.0], "g": ["None", "Zürich, ZH", "None"]})
PLAIN = 'y,x,g\n2.5,1200,None\n,3,"Zürich, ZH"\n-0.75,4,None\n'
GERMAN = "y;x;g\n2,5;1200;None\n;3;Zürich, ZH\n-0,75;4;None\n"
TEXTS = {
    "plain": PLAIN,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands commas": PLAIN.replace("1200", '"1,200"'),
    "quoted decimal commas": PLAIN.replace("2.5", '"2,5"').replace("-0.75", '"-0,75"'),
    "tabs": GERMAN.replace(";", "\t"),
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "title": "Study of y, by x and g\n\n" + PLAIN,
    "title that is a name": "y;;\nExported 1.2.2020;;\n;;\n" + GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": PLAIN.replace("None\n", "None\n\n,,\n  \n"),
    "spaces": 'y , x , g\n2.5 , 1200, None \n NA , 3, "Zürich, ZH"\n\u22120.75, 4, None',
    "NA": PLAIN.replace("\n,", "\nNA,"),
    "full stop": GERMAN.replace("\n;", "\n.;"),
    "row numbers": '"",y,x,g\n1,2.5,1200,None\n2,,3,"Zürich, ZH"\n3,-0.75,4,None\n',
    "trailing separators": PLAIN.replace("None\n", "None,\n"),
}


def assert_true(frame):
    assert_frame_equal(frame.astype({"x": float, "g": object}), TRUTH.astype({"g": object}))


@pytest.mark.parametrize("columns", [("y", "x", "g"), ("y",), ()])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_ways_of_saving_text(tmp_path, text, columns):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert_true(read_table(tmp_path / "a.csv", columns=columns))


def test_spaces_separate_only_where_nothing_else_finds_the_columns(tmp_path):
    (tmp_path / "a.txt").write_text(
        '"y" "x" "g"\n  2.5 1200 None\n   NA    3 "Zürich, ZH"\n-0.75    4 None \n', "utf-8"
    )
    assert_true(read_table(tmp_path / "a.txt", columns=["y", "x"]))
    (tmp_path / "a.txt").write_text("Study of y\ny\n1\n2\n")
    assert read_table(tmp_path / "a.txt", columns=["y"])["y"].tolist() == [1, 2]


def test_options_settle_what_is_not_guessed(tmp_path):
    text = GERMAN.replace("\n;", "\n-99,0;").replace("1200", "1.200").replace(";", "!")
    (tmp_path / "a.txt").write_bytes(text.encode("cp1252"))
    assert_true(read_table(tmp_path / "a.txt", missing=["-99"], separator="!", decimal=",", encoding="cp1252"))


def test_utf16_and_gzip(tmp_path):
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(TEXTS["tabs"].encode("utf-16")))
    assert_true(read_table(str(tmp_path / "a.tsv.gz"), encoding="utf-16", separator="tab"))


def test_one_column_keeps_its_missing_rows_and_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("y\n2,5\n\n-0,75\n")
    assert_frame_equal(read_table(tmp_path / "a.csv", columns=["y"]), TRUTH[["y"]])


def test_missing_codes_leave_the_callers_frame_alone():
    frame = TRUTH.assign(y=TRUTH.y.fillna(-99), n=[1, -99, 2], c=pd.Categorical(["?", "a", "a"]), b=True)
    before = frame.copy()
    assert read_table(frame, missing=["-99", "?", 1]).isna().sum().tolist() == [1, 0, 0, 2, 1, 0]
    assert_frame_equal(frame, before)


@pytest.mark.parametrize("code", ["-99.9", "99999999"])
def test_missing_codes_in_single_precision(tmp_path, code):
    frame = pd.DataFrame({"y": [2.5, float(code), 0.1]}, dtype="float32")
    frame.to_stata(tmp_path / "a.dta")
    frame.to_parquet(tmp_path / "a.parquet")
    typed = [frame.astype(dtype) for dtype in ("float32", "Float32", "float32[pyarrow]")]
    for source in (tmp_path / "a.dta", tmp_path / "a.parquet", *typed):
        assert read_table(source, missing=[code, "1e99"]).y.isna().tolist() == [False, True, False]


def test_in_double_precision_only_a_fractional_code_is_rounded():
    frame = pd.DataFrame({"y": [float(np.float32(-99.9)), -99.9, 1e8, 99999999]})
    assert read_table(frame, missing=[-99.9, 99999999]).y.isna().tolist() == [True, True, False, True]


def test_excel_finds_the_sheet_and_the_header(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"variable": ["y", "x", "g"], "meaning": "text"}).to_excel(book, sheet_name="Notes")
        typed = TRUTH.assign(y=["2,5", "NA", -0.75])
        typed.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
    for sheet in (None, "Data", 1):
        assert_true(read_table(tmp_path / "a.xlsx", columns=["y", "x"], sheet=sheet))


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".parquet", lambda frame, path: frame.set_axis([4, 2, 2]).to_parquet(path)),
        (".dta", lambda frame, path: frame.to_stata(path, write_index=False, version=118)),
        (".SAV", pyreadstat.write_sav),
        (".zsav", lambda frame, path: pyreadstat.write_sav(frame, path, compress=True)),
        (".xpt", pyreadstat.write_xport),
        (".xpt", lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5)),
        (".pq", lambda frame, path: frame.to_parquet(path)),
        (".xlsm", lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl")),
    ],
)
def test_binary_formats(tmp_path, suffix, write):
    write(TRUTH, str(tmp_path / f"a{suffix}"))
    assert_true(read_table(tmp_path / f"a{suffix}"))


def test_opendocument_repeats_equal_rows_and_cells(tmp_path):
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    content = f"""<office:document-content><office:body><office:spreadsheet><table:table table:name="Data">
        <table:table-row>{text("y")}{text("x")}</table:table-row>
        <table:table-row><table:table-cell/>{text("0,5")}</table:table-row>
        <table:table-row table:number-rows-repeated="2"><table:table-cell
            table:number-columns-repeated="2" office:value-type="float" office:value="2.5"/></table:table-row>
        </table:table></office:spreadsheet></office:body></office:document-content>"""
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", content)
    assert_frame_equal(read_table(tmp_path / "a.ods"), pd.DataFrame({"y": [np.nan, 2.5, 2.5], "x": [0.5, 2.5, 2.5]}))


def test_spss_missing_codes_and_value_labels(tmp_path):
    frame = pd.DataFrame({"y": [2, 1, 9, 8, 2], "age": [30, 99, 41, 52, 18]}, dtype=float)
    labels = {"y": {1: "well", 2: "ill", 8: "unsure", 9: "refused"}, "age": {99: "99 or more"}}
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels, missing_ranges={"y": [9]})
    design = bound("y ~ age", read_table(tmp_path / "a.sav", missing=["unsure"]))
    assert design.spec.outcome.event == "ill"
    assert design.observed[design.source_rows].tolist() == [True, True, False, False, True]
    assert design.frame.age.tolist() == frame.age.tolist()


def test_blank_text_needs_no_label(tmp_path):
    labels = {"sex": {"m": "male", "f": "female"}}
    pyreadstat.write_sav(pd.DataFrame({"sex": ["m", "", "f"]}), str(tmp_path / "a.sav"), variable_value_labels=labels)
    assert_frame_equal(read_table(tmp_path / "a.sav"), pd.DataFrame({"sex": pd.Categorical(["male", None, "female"])}))


def test_spss_portable_names_are_capitals_and_it_takes_no_encoding(tmp_path):
    frame = TRUTH.assign(g=["None", "Zurich, ZH", "None"])
    pyreadstat.write_por(frame, str(tmp_path / "a.por"))
    assert_frame_equal(read_table(tmp_path / "a.por"), frame.rename(columns=str.upper))
    with pytest.raises(DataError, match=r"encoding.* does not apply to a\.por"):
        read_table(tmp_path / "a.por", encoding="cp1252")


def test_spss_portable_levels_do_not_merge_in_silence(tmp_path):
    path = tmp_path / "a.por"
    pyreadstat.write_por(TRUTH.assign(g=["Baer", "Boer", "Baer"]), str(path))
    path.write_bytes(path.read_bytes().replace(b"Baer", "Bär".encode()).replace(b"Boer", "Bör".encode()))
    for columns in ([], ["Y", "G"]):
        with pytest.raises(DataError, match="`G` has letters that cannot be read"):
            read_table(path, columns=columns)
    assert read_table(path, columns=["Y", "X"])["X"].tolist() == TRUTH.x.tolist()


@pytest.mark.parametrize("version", [5, 8])
def test_sas_transport_neither_gains_nor_loses_rows_in_silence(tmp_path, version):
    path = tmp_path / "a.xpt"
    pyreadstat.write_xport(TRUTH[["y", "x"]], str(path), file_format_version=version)
    whole = path.read_bytes()
    path.write_bytes(whole + whole[240:])  # the library's header is three records
    with pytest.raises(DataError, match="holds 2 data sets"):
        read_table(path)
    path.write_bytes(whole[:-48])
    with pytest.raises(DataError, match="ends in the middle of a record"):
        read_table(path)


def test_sas_transport_in_another_encoding(tmp_path):
    path = tmp_path / "a.xpt"
    pyreadstat.write_xport(TRUTH, str(path))
    path.write_bytes(path.read_bytes().replace("Zürich, ZH".encode(), "Zürich, ZH ".encode("cp1252")))
    with pytest.raises(DataError, match="set encoding"):
        read_table(path)
    assert_true(read_table(path, encoding="cp1252"))


def test_stata_extended_missing_values(tmp_path):
    frame = TRUTH.assign(y=[2.5, "a", -0.75])
    pyreadstat.write_dta(frame, str(tmp_path / "a.dta"), missing_user_values={"y": ["a"]})
    assert_true(read_table(tmp_path / "a.dta"))


FAULTS = [
    ("empty.csv", "\n \n", {}),
    ("header.csv", "y,x\n", {}),
    ("windows.csv", PLAIN.encode("cp1252"), {}),
    ("wide.csv", "y,x\n1,2\n".encode("utf-16-le"), {}),
    ("long.csv", "y,x\n1,2\n2,5,3\n", {}),
    ("gap.txt", "y x g\n1 2 3\n1  3\n", {}),
    ("numbered.txt", '"y" "x"\n"1" 5 6\n"2" 7 8\n', {}),
    ("short.csv", PLAIN + "Source: a survey\n", {}),
    ("doubtful.csv", "y;x\n1;1.200\n2;980\n", {}),
    ("doubtful.tsv", "y\tx\n1\t1,200\n2\t980\n", {}),
    ("stray.csv", "y;x\n1;0,5\n2;1,5\n3;?\n", {}),
    ("total.csv", "id,y,x\n1,1,2\n2,2,5\nTotal,3,7\n", {}),
    ("twice.csv", "y,x,x\n1,2,3\n", {}),
    ("case.csv", "A title\nyy;X\n1;2\n", {}),
    ("cut.csv.gz", gzip.compress(PLAIN.encode())[:-9], {}),
    ("a.rds", "", {}),
    ("a.csv", PLAIN, {"sheet": "Data"}),
    ("a.csv", PLAIN, {"separator": "::"}),
    ("a.csv", PLAIN, {"decimal": "comma"}),
    ("a.csv", PLAIN, {"encoding": "ansi!"}),
    ("absent.csv", None, {}),
    ("waves.xlsx", None, {}),
    ("waves.xlsx", None, {"sheet": "wave3"}),
]


def test_file_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pd.ExcelWriter("waves.xlsx") as book:
        TRUTH.to_excel(book, sheet_name="wave 1")
        TRUTH.to_excel(book, sheet_name="wave 2")
    messages = []
    for name, content, options in FAULTS:
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(DataError) as caught:
            bound("y ~ x", read_table(name, columns=["y", "x"], **options))
        messages.append((f"{name} {options or ''}".strip(), str(caught.value)))
    assert_stored(Path(__file__).parent / "file_messages.txt", messages)


def test_an_unclosed_quote_loses_no_rows_in_silence(tmp_path):
    (tmp_path / "a.csv").write_text('y,g\n1,"a\n2,b\n3,c\n')
    with pytest.raises(DataError, match="never closed"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "suffix", [".xlsx", ".xlsb", ".xls", ".ods", ".parquet", ".dta", ".sav", ".por", ".sas7bdat", ".xpt"]
)
def test_a_file_in_another_format_than_its_name_says(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_text(PLAIN, encoding="utf-8")
    with pytest.raises(DataError, match=f"cannot be read as a {suffix} file"):
        read_table(tmp_path / f"a{suffix}")


def test_a_very_wide_file(tmp_path):
    (tmp_path / "a.csv").write_text("y," + ",".join(f"{'x' * 200}{k}" for k in range(700)) + "\n1" + ",2" * 700)
    assert read_table(tmp_path / "a.csv", columns=["y"]).shape == (1, 701)


def test_a_doubtful_number_stops_only_a_model_that_uses_it(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("y;x;cost\n" + "".join(f"{row % 7};{row % 5};1.{200 + row}\n" for row in range(30)))
    assert read_table(path, columns=["y", "x"]).y.sum() == 85
    bound("y ~ x", path)
    for formula in ("y ~ cost", "y ~ ."):
        with pytest.raises(DataError, match=r"1\.200 may have a decimal mark"):
            bound(formula, path)


@pytest.mark.parametrize(("proof", "value"), [("0,5", 1200), ("0.5", 1.2)])
def test_the_decimal_mark_may_show_only_in_the_last_row(tmp_path, proof, value):
    path = tmp_path / "data.csv"
    path.write_text("y;x\n1;1.200\n" + "1;2\n" * 11_000 + f"{proof};3\n")
    assert read_table(path).x[0] == value
