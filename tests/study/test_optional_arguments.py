import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import modelspec as ms
from modelspec.cli import main

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["y", "x"])


@pytest.mark.parametrize("argument", ["effects", "sensitivity", "profiles"])
def test_a_question_may_be_none_but_not_a_number(argument):
    assert not ms.compare({"a": "y ~ x"}, DATA, workers=1, **{argument: None}).errors
    with pytest.raises(ms.UsageError, match="not 3"):
        ms.compare({"a": "y ~ x"}, DATA, workers=1, **{argument: 3})


@pytest.mark.parametrize(("sheet", "position"), [("1", 1), ("0", 2)])
def test_a_sheet_on_the_command_line_is_a_name_or_else_a_position(tmp_path, sheet, position):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for shift, name in enumerate(["first", "second", "0"]):
            (DATA + shift).to_excel(book, sheet_name=name)
    result = CliRunner().invoke(main, ["fit", "y ~ 1", str(tmp_path / "a.xlsx"), "--sheet", sheet, "--format", "json"])
    assert json.loads(result.stdout)["params"][0]["estimate"] == pytest.approx(DATA.y.mean() + position)
