"""A wrong argument gives one of our errors, and a vast one gives it at once."""

import contextlib
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import modelspec as ms
from modelspec.study import designs

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
FORMULA = "y ~ x + noise"
WRONG = [None, 3.5, -1, "a\0b", b"x", [[1]], {"a": 1}, object(), np.zeros((2, 2)), range(10**12)]


@pytest.fixture(scope="module")
def fit(trial):
    return ms.fit(FORMULA, trial[:60])


def test_no_argument_gives_a_raw_error(fit, trial, rich, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, boot = trial[:60], rich.bootstraps["naive"]
    calls = [
        (ms.fit, {"formula": FORMULA, "data": data}),
        (ms.compare, {"models": {"a": FORMULA}, "data": data, "workers": 1}),
        (ms.simulate, {"generator": lambda _: data, "models": FORMULA, "truth": {"x": 0}, "samples": 2, "workers": 1}),
        *((call, {"path": "absent"}) for call in (ms.load, ms.check, ms.run)),
        (fit.test, {"hypothesis": "x = 0"}),
        (fit.profile, {"term": "x", "points": 3}),
        (fit.region, {"first": "x", "second": "noise"}),
        (fit.difference, {"other": fit}),
        (fit.bootstrap, {"replicates": 4, "workers": 1}),
        (fit.effect, {"column": "x"}),
        (fit.sensitivity, {"term": "x", "values": [0]}),
        (boot.plot, {"kind": "convergence"}),
        (rich.summary, {"name": "naive"}),
        (rich.save, {}),
        *((call, {}) for call in (fit.interval, fit.predict, fit.mean, fit.plot, boot.interval, boot.summary)),
        *((call, {}) for call in (rich.to_text, rich.to_csv, rich.plot, ms.example_data)),
    ]
    for call, arguments in calls:
        for name in inspect.signature(call).parameters:
            for value in WRONG:
                with contextlib.suppress(ms.ModelspecError):
                    call(**arguments | {name: value})


@pytest.mark.parametrize("design", [designs.ContinuousShadow, designs.TiltingExperiment, designs.FactorExperiment])
def test_a_design_names_its_wrong_argument(design):
    for name in inspect.signature(design).parameters:
        with pytest.raises(ms.UsageError, match=name):
            design(**{name: "many"})


def test_the_messages_name_the_argument(fit, rich, trial, tmp_path):
    (model_file := tmp_path / "m.toml").write_text('[data]\nexample = "shadow"\n[models]\na = "y ~ u1"')
    (long := tmp_path / "long.toml").write_text(
        f'sensitivity = [{{term = "u1", values = {list(range(5000))}}}]\n{model_file.read_text()}'
    )
    models, vast = {"a": FORMULA}, range(10**12)
    refusals = {
        "terms takes a coefficient's name, or a list of them; not 3": lambda: fit.interval(terms=3),
        "folder must be a path, not None": lambda: rich.save(None),
        "out must be a path": lambda: ms.run(model_file, "a\0b"),
        "values can hold at most 1,000 items": lambda: fit.sensitivity("x", values=vast),
        "sensitivity can hold at most": lambda: ms.compare(models, trial, sensitivity=vast),
        "values can hold at most 10,000": lambda: ms.compare(models, trial, effects={"column": "x", "values": vast}),
        "2 to 200 numbers": lambda: ms.check(long),
        "mean must be True or False": lambda: ms.compare(models, trial, mean="no"),
    }
    for message, call in refusals.items():
        with pytest.raises(ms.UsageError, match=message):
            call()


def test_no_extensions_may_be_none(fit, trial):
    assert ms.fit(FORMULA, trial[:60], extensions=None).coef.equals(fit.coef)


def test_results_are_of_the_public_classes_and_can_be_pickled(fit, rich):
    loaded = ms.load(Path(__file__).parents[1] / "report/folder/saved_version_1")
    results = [fit, rich, loaded, rich.bootstraps["naive"], loaded.bootstraps["naive"]]
    for result, kind in zip(results, [ms.Fit, ms.Comparison, ms.Comparison, ms.Bootstrap, ms.Bootstrap], strict=True):
        again = pickle.loads(pickle.dumps(result))
        assert type(again) is kind
        assert str(again) == str(result)
    assert b"Design" not in pickle.dumps(rich.bootstraps["naive"])  # it holds no data
    assert pickle.loads(pickle.dumps(rich.fits["weighted"].sensitivity("x", [0, 1]))).plot().axes
