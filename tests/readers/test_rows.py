"""No row appears or vanishes."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from spec.small_vocabulary import bound

from modelspec import DataError, read_table

DATA = pd.DataFrame(np.random.default_rng(0).normal(5, 2, size=(40, 2)), columns=["y", "x"])
ROWS = [["y", "x"], *DATA.to_numpy().tolist()]


def workbook(folder, rows, edit=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    edit(book)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(path.with_stem("b"), "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)))
    return path.with_stem("b")


@pytest.mark.parametrize("marks", [('"so', '"so'), ('"so', 'so"'), ('"', '"')])
@pytest.mark.parametrize("line", ["{y}\t{x}\t{note}", "{note},{y},{x}", "{y};{note};{x}"])
def test_stray_quotes(tmp_path, line, marks):
    notes = dict(zip((5, 30), marks, strict=True))
    lines = [line.format(y=y, x=x, note=notes.get(at, "ok")) for at, (y, x) in enumerate(ROWS)]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(DataError, match=r"Line 6 of a\.csv opens a quote.*line 31"):
        read_table(tmp_path / "a.csv", columns=["y", "x"])


def test_a_note_may_have_several_lines_and_inches(tmp_path):
    (tmp_path / "a.csv").write_text('y,note\n1,"Well,\nyes, it is"\n2,5" wide\n3,6" wide\n')
    assert read_table(tmp_path / "a.csv").note.tolist() == ["Well,\nyes, it is", '5" wide', '6" wide']


@pytest.mark.parametrize(
    "summaries",
    [
        {"Total": DATA.sum()},
        {"Total (n = 40)": DATA.sum().round(1)},
        {"Mean": DATA.mean().round(2), "SD": DATA.std().round(2)},
        {"N": DATA.count(), "Std. Dev.": DATA.std()},
        {"Min": DATA.min(), "Max": DATA.max()},
    ],
)
def test_summary_rows(tmp_path, summaries):
    frame = pd.concat([DATA, pd.DataFrame(summaries).T])
    frame.to_csv(tmp_path / "a.csv")
    frame.to_excel(tmp_path / "a.xlsx")
    named = frame.reset_index(names="id").astype({"id": str})
    named.to_parquet(tmp_path / "a.parquet")
    named.to_stata(tmp_path / "a.dta", write_index=False)
    for source in (frame, named, *tmp_path.iterdir()):
        with pytest.raises(DataError, match="seems to sum up the others"):
            bound("y ~ x", source)


def test_subtotals_and_totals_on_top_or_with_no_word():
    def total(rows, word):
        return rows.sum().to_frame(word).T

    halves = [DATA[:20], total(DATA[:20], "Subtotal"), DATA[20:], total(DATA[20:], "Subtotal")]
    for parts, message in ((halves, "Row 21 "), ([total(DATA, "All"), DATA], "Row 1 ")):
        with pytest.raises(DataError, match=message):
            bound("y ~ x", pd.concat(parts))
    with pytest.raises(DataError, match="the sum of all the values above"):
        bound("y ~ x", pd.concat([DATA, total(DATA, 40)]))


@pytest.mark.parametrize("word", ["SD", "Max", "N", "Total", "Average", "All"])
def test_such_words_are_also_levels(tmp_path, word):
    for names in (["a"] * 35 + [word] + ["b"] * 4, ["a", word] * 20):
        DATA.assign(name=names, id=range(40), b=1).to_csv(tmp_path / "a.csv")
        assert len(read_table(tmp_path / "a.csv")) == 40


def test_a_merged_cell_fills_its_rows_and_a_merged_title_does_not(tmp_path):
    def merge(book):
        for cells in ("A1:C1", "C3:C22", "C23:C42"):
            book.active.merge_cells(cells)

    frame = DATA.assign(site=["a"] * 20 + ["b"] * 20)
    path = workbook(tmp_path, [["Title"], list(frame), *frame.to_numpy().tolist()], merge)
    assert_frame_equal(read_table(path), frame, check_dtype=False)


def test_merged_rows_in_opendocument_are_refused(tmp_path):
    cell = '<table:table-cell {} office:value-type="string"><text:p>y</text:p></table:table-cell>'.format
    rows = "".join(f"<table:table-row>{cell(span)}</table:table-row>" for span in ("", 'table:number-rows-spanned="2"'))
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
        )
    with pytest.raises(DataError, match="merged across rows"):
        read_table(tmp_path / "a.ods")


def test_formulas_with_no_stored_value(tmp_path):
    rows = [["y", "x", "z"], *([y, x, "=B2*2" if at in (3, 4) else x * y] for at, (y, x) in enumerate(ROWS[1:]))]
    path = workbook(tmp_path, rows)
    assert bound("y ~ x", path).counts.sum() == 40
    empty = rb"</f><v ?(/>|></v>)"
    with pytest.raises(DataError, match="`z` has a formula with no stored value in row 4"):
        bound("z ~ x", path)
    with pytest.raises(DataError, match="no stored value"):
        bound("z ~ x", rewritten(path, empty, b"</f><v>0</v>"))
    assert read_table(rewritten(path, empty, b"</f><v>7</v>")).z[3] == 7
    assert np.isnan(read_table(rewritten(path, rb'"><f>', b'" t="str"><f>')).z[3])


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    def add(book):
        old = book.create_sheet("old", 0)
        old.sheet_state = "hidden"
        book.active = 1
        for row in ROWS[:6]:
            old.append(row)

    path = workbook(tmp_path, ROWS, add)
    assert [len(read_table(path, columns=["y"], sheet=sheet)) for sheet in (None, 0, "old")] == [40, 40, 5]
