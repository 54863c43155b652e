import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import modelspec as ms
from modelspec.cli import main

FORMULA = "y ~ u1 + u2 + z | shadow(z)"
STUDY = '[data]\nexample = "shadow"\n[models]\nnaive = "y ~ z"\n'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_fit_prints_what_python_does():
    result = invoke("fit", FORMULA, "example:shadow")
    assert (result.exit_code, result.stdout) == (0, f"{ms.fit(FORMULA, ms.example_data('shadow'))}\n")


def test_json_holds_the_bootstrap():
    result = invoke("fit", "y ~ z", "example:shadow", "--bootstrap", "50", "--seed", "3", "--format", "json")
    content, boot = json.loads(result.stdout), ms.fit("y ~ z", ms.example_data("shadow")).bootstrap(50, seed=3)
    assert content["bootstrap"] == {"replicates": 50, "seed": 3, "status": {"ok": 50}}
    assert [row["bootstrap_lower"] for row in content["params"]] == list(boot.interval()["lower"])


def test_reading_options_apply_and_warnings_stay_off_standard_output():
    data = ms.example_data("continuous").rename(columns={"u1": "\xe2ge"})
    data.loc[:2, "z"] = np.nan
    data.to_csv("data.txt", index=False, sep="\t", decimal=",", na_rep="refused", encoding="cp1252")
    options = ["--separator", r"\t", "--decimal", ",", "--missing", "refused", "--encoding", "cp1252"]
    result = invoke("fit", "y ~ \xe2ge + z", "data.txt", "--format", "csv", *options)
    assert "Warning: " in result.stderr
    table = pd.read_csv(io.StringIO(result.stdout)).query("block == 'outcome'")
    np.testing.assert_allclose(table["estimate"], ms.fit("y ~ \xe2ge + z", data[3:]).coef)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "y ~ z +", "example:shadow"], "^"),
        (["fit", "y ~ zz", "example:shadow"], "zz"),
        (["fit", "y ~ z", "absent.csv"], "absent.csv"),
        (["fit", "y ~ z", "example:shade"], "shadow"),
        (["fit", "y ~ z", "example:shadow", "--seed", "1"], "Add --bootstrap"),
        (["fit", "y ~ z", "example:shadow", "--bootstrap", "9", "--workers", "2", "--scheduler", "x"], "not both"),
        (["run", "absent.toml"], "Cannot read the model file absent.toml"),
        (["check", "."], "Cannot read the model file"),
    ],
)
def test_a_mistake_is_a_message(arguments, message):
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_check_prints_the_resolved_formulas_and_writes_nothing():
    Path("study.toml").write_text(STUDY)
    result = invoke("check", "study.toml")
    assert result.stdout == f"naive: {ms.Model('y ~ z', ms.example_data('shadow')).formula}\n"
    assert list(Path().iterdir()) == [Path("study.toml")]


def test_one_models_mistake_loses_no_other_but_fails_the_command():
    Path("study.toml").write_text(STUDY + 'typo = "y ~ zz"')
    result = invoke("run", "study.toml", "--out", "out")
    assert result.exit_code == 1
    assert "study.toml, line 5, key models.typo" in result.stderr
    assert result.stdout == f"{ms.load('out')}\n"


def test_a_scheduler_gives_the_serial_results():
    distributed = pytest.importorskip("distributed")
    arguments = ["fit", "y ~ z", "example:shadow", "--bootstrap", "40", "--seed", "1"]
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        assert invoke(*arguments, "--scheduler", cluster.scheduler_address).stdout == invoke(*arguments).stdout


def test_a_plain_fit_imports_nothing_slow():
    slow = {"arviz_base", "matplotlib", "numba", "xarray", "scipy.stats", "pydantic", "jinja2", "joblib"}
    code = "import sys; from modelspec.cli import main; main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, "fit", FORMULA, "example:shadow", "--bootstrap", "20"]
    assert not slow & set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_a_fit_to_a_file_imports_no_simulation_or_comparison(tmp_path):
    ms.example_data().to_csv(path := tmp_path / "data.csv", index=False)
    code = "import sys; from modelspec.cli import main; main(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "fit", FORMULA, path], capture_output=True, text=True, check=True
    )
    assert not {"modelspec.study.designs", "modelspec.api.comparison"} & set(done.stdout.split())


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_leaves_no_traceback_and_no_output():
    Path("study.toml").write_text(STUDY.replace('"shadow"', '"continuous"') + "[bootstrap]\nreplicates = 1_000_000")
    # A test runner in the background passes on an ignored SIGINT; a terminal does not.
    code = "import signal; signal.signal(2, signal.default_int_handler); from modelspec.cli import main; main()"
    command = [sys.executable, "-c", code, "run", "study.toml", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.read(1)  # the progress bar has appeared
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read().decode()
    assert process.returncode == 130
    assert "Traceback" not in rest
    assert list(Path().iterdir()) == [Path("study.toml")]
