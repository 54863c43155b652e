import threading
import warnings

import pytest

import modelspec as ms
from modelspec.report.plots import forest


def test_a_warning_of_another_thread_survives_a_save(trial, tmp_path, monkeypatch):
    draw = forest.across_models

    def interrupted(*arguments):
        thread = threading.Thread(target=warnings.warn, args=["from another model"])
        thread.start()
        thread.join()
        return draw(*arguments)

    monkeypatch.setattr(forest, "across_models", interrupted)
    with pytest.warns(UserWarning, match="from another model"):
        ms.compare({"a": "y ~ x"}, trial, workers=1).save(tmp_path)


def test_letters_that_the_font_lacks_give_one_warning(trial, tmp_path):
    with pytest.warns(ms.ModelspecWarning, match="font lacks some letters") as caught:
        ms.compare({"模型": "y ~ x"}, trial, workers=1).save(tmp_path)
    assert len(caught) == 1
