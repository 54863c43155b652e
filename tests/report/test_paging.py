import pytest

from modelspec.report.paging import Grid
from modelspec.report.render import WIDTH, render


def grid(models, terms, **options):
    cells = {f"model {m}": {f"term {t}": (f"{m}.{t}00", f"({m}.{t})") for t in range(terms)} for m in range(models)}
    return Grid(cells, facts={name: {"Rows": ("9",), "Method": (name[-1],)} for name in cells}, **options)


@pytest.mark.parametrize(("models", "terms", "tables"), [(3, 30, 1), (12, 3, 1), (12, 30, 2), (40, 12, 2), (1, 1, 1)])
def test_every_cell_and_note_appears_once_within_the_page(models, terms, tables):
    laid = grid(models, terms)
    blocks = laid.tables("text", "Title", lambda names: [f"<{name}>" for name in names], ["The end."])
    text = render(blocks, "text")
    assert len(blocks) == tables
    assert max(map(len, text.splitlines())) <= WIDTH
    assert all(text.count(cell[1]) == 1 for column in laid.cells.values() for cell in column.values())
    assert all(text.count(note) == 1 for note in [*(f"<{name}>" for name in laid.cells), "The end."])


def test_many_models_go_down_the_side_and_shared_facts_become_a_note():
    (table,) = grid(12, 2).tables("text", "")
    assert table.header == ("", "term 0", "term 1", "Method")
    assert table.rows[3] == ("model 3", "3.000 (3.0)", "3.100 (3.1)", "3")
    assert table.notes == ("Rows: 9.",)


def test_each_regression_gets_its_own_table_when_they_do_not_fit_in_one():
    first, second = grid(10, 2, kinds={f"model {m}": m < 3 for m in range(10) if m != 1}).tables("text", "")
    assert first.header[1:] == ("model 0", "model 1", "model 2")
    assert len(second.header) == 8


def test_a_name_wider_than_the_page_is_still_shown():
    assert "x" * 200 in render(Grid({"x" * 200: {"a": ("1",)}, "failed": {}}).tables("text", ""), "text")
